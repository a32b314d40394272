"""Models on lists of given lengths: the job that fits them in one fold, and their scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import tensorflow as tf
from scipy.optimize import minimize

from spinn_keras._utils.executor import Executor, MapFunction
from spinn_keras.families.family import Family, PerFold
from spinn_keras.search.policy import POLICY
from spinn_keras.search.study import Study
from spinn_keras.search.validation import Validated, kept_rows, validate_kept
from spinn_keras.solver.heads import Head, HeadFit
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.ranking import Ranking
from spinn_keras.solver.sample import Sample

# For each size: the inputs of its list, and the outputs of its linear and of its wide head.
FoldLists = tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...]


@dataclass(frozen=True)
class ListFits:
    """The job that fits the heads of each of `sizes` in fold `number`, after the inputs `given`."""

    sizes: tuple[int, ...]
    scales: tuple[str, ...]
    given: tuple[int, ...]
    number: int

    def run(self, study: Study, map_parts: MapFunction) -> Iterator[FoldLists]:
        yield from map_parts(partial(fit_lists, study.problem), [self])


@dataclass(frozen=True)
class ListScore(Validated):
    """The sum of `heads`, the constant model and `shift`, scored as a `Score` is.

    Attributes:
        follows_network: Whether its list begins with the features of the best network.
    """

    heads: tuple[Head, ...]
    shift: np.ndarray = field(compare=False)
    losses: PerFold
    accuracies: PerFold
    n_features: tuple[int, ...]
    supports: tuple[np.ndarray, ...] = field(compare=False, repr=False)
    outputs: tuple[np.ndarray, ...] = field(compare=False, repr=False)
    follows_network: bool = False

    @property
    def length(self) -> int:
        """The number of features that was asked for, beside the unpenalised ones."""
        return max(head.size for head in self.heads)


def fit_lists(problem: Problem, job: ListFits) -> FoldLists:
    ranking = Ranking(Sample.of(problem, job.number), job.scales, job.given)
    rows, fits = kept_rows(problem, job.number), []
    for size in job.sizes:
        heads = [HeadFit(ranking, size, wide) for wide in (False, True)]
        linear, wide = (each.outputs(POLICY.head_ridges, rows) for each in heads)
        fits.append((ranking.inputs[heads[0].list.places], linear, wide))
    return tuple(fits)


class Lists:
    """The out-of-fold outputs of the heads of some sizes, each at its best ridge."""

    def __init__(
        self,
        study: Study,
        executor: Executor,
        sizes: Sequence[int],
        given: Sequence[np.ndarray] = (),
    ) -> None:
        """`given` has the first inputs of each fold's lists."""
        assert study.space is not None
        problem = self._problem = study.problem
        self._follows_network = bool(given)
        firsts = [tuple(each.tolist()) for each in given] or [()] * len(problem.folds)
        jobs = [
            ListFits(tuple(sizes), study.space.scales, first, fold)
            for fold, first in enumerate(firsts)
        ]
        by_size = zip(*(each.result() for each in executor.map(study, jobs)), strict=True)

        self._sample = Sample.of(problem)
        self._tests = np.sum([np.isin(range(problem.n_rows), t) for _, t in problem.folds], axis=0)
        shares = self._sample.shares * (self._tests > 0)
        self._shares = shares / shares.sum()
        self._supports, self._heads = {}, {}
        for size, folds in zip(sizes, by_size, strict=True):
            self._supports[size], *outputs = zip(*folds, strict=True)
            kinds = (False, True) if study.space.hidden_units != ((),) else (False,)
            self._heads[size] = [self._at_best_ridge(size, wide, outputs[wide]) for wide in kinds]

    def score(self, *sizes: int) -> ListScore:
        """The blend of the heads of `sizes`, scaled and shifted to suit the family's loss."""
        problem = self._problem
        heads, errors, outputs = zip(*(h for size in sizes for h in self._heads[size]), strict=True)
        shares = blend_shares(errors)
        # The longest list's linear head stays, so that the model reads all of that list.
        minor = (shares < POLICY.least_share) & [h.wide or h.size < max(sizes) for h in heads]
        factors = np.where(minor, 0, shares) * [head.factor for head in heads]
        blended = [np.tensordot(factors, each, 1) for each in zip(*outputs, strict=True)]
        slope, shift = self._calibrate(self._pooled(blended))
        kept = tuple(
            slope * each + (Sample.of(problem, fold).null_outputs() + shift)[:, None]
            for fold, each in enumerate(blended)
        )
        used = zip(heads, slope * factors, strict=True)
        supports = self._supports[max(sizes)]
        return ListScore(
            tuple(head._replace(factor=float(factor)) for head, factor in used if factor),
            shift,
            *validate_kept(problem, kept),
            tuple(map(problem.n_features, supports)),
            supports,
            kept,
            self._follows_network,
        )

    def _at_best_ridge(
        self, size: int, wide: bool, outputs: Sequence[np.ndarray]
    ) -> tuple[Head, float, list[np.ndarray]]:
        """Judged by least squares, each ridge with the factor that suits it."""
        responses = self._sample.once(Sample.working_responses)
        pooled = self._pooled(outputs)
        prior = POLICY.slope_prior * np.mean(responses**2 @ self._shares)
        prior = prior / self._sample.n_observations + 1e-30
        products, squares = (
            np.mean(pooled * each @ self._shares, 1) for each in (responses, pooled)
        )
        factors = np.maximum((products + prior) / (squares + prior), POLICY.least_slope)
        errors = np.mean((responses - factors[:, None, None] * pooled) ** 2 @ self._shares, 1)
        slack = 1 + POLICY.ridge_slack / self._sample.n_observations
        best = int(np.flatnonzero(~(errors > slack * errors.min()))[-1])
        head = Head(size, wide, POLICY.head_ridges[best], factors[best])
        return head, errors[best], [each[best] for each in outputs]

    def _pooled(self, kept: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's mean output over the folds that did not see it, in the units of all rows."""
        problem = self._problem
        sums = np.zeros((*kept[0].shape[:-1], problem.n_rows))
        for fold, (each, (_, test)) in enumerate(zip(kept, problem.folds, strict=True)):
            unit = Sample.of(problem, fold).target_scale / self._sample.target_scale
            own = each[..., test] if problem.family.couples_rows else each
            sums[..., test] += own * unit[:, None]
        return sums / np.maximum(self._tests, 1)

    def _calibrate(self, pooled: np.ndarray) -> tuple[float, np.ndarray]:
        sample, gradient = self._sample, _loss_and_slopes(self._problem.family)
        null, start = sample.null_outputs(), np.append(1.0, np.zeros(len(pooled)))
        prior = POLICY.slope_prior / 2 / sample.n_observations

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            outputs = point[0] * pooled + (null + point[1:])[:, None]
            loss, slopes = (
                each.numpy() for each in gradient(outputs, sample.targets, self._shares)
            )
            slopes = np.append(np.vdot(slopes, pooled), slopes.sum(axis=1)) / sample.loss_unit
            moved = point - start
            return loss / sample.loss_unit + prior * moved @ moved, slopes + 2 * prior * moved

        bounds = [(POLICY.least_slope, None)] + [(None, None)] * len(pooled)
        point = minimize(objective, start, jac=True, bounds=bounds, tol=1e-6).x
        return float(point[0]), point[1:]


def blend_shares(losses: Sequence[float]) -> np.ndarray:
    """Nearly equal for losses within noise of each other: a winner on few rows is mostly luck."""
    ratios = np.add(losses, 1e-300) / (min(losses) + 1e-300)
    weights = ratios**-POLICY.blend_sharpness
    return weights / weights.sum()


@cache
def _loss_and_slopes(family: Family) -> Callable[..., tuple[tf.Tensor, tf.Tensor]]:
    def gradient(
        outputs: tf.Tensor, targets: tf.Tensor, shares: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        loss = tf.reduce_sum(shares * family.row_losses(outputs, targets, shares))
        return loss, tf.convert_to_tensor(tf.gradients(loss, outputs)[0])

    signature = [tf.TensorSpec([None] * rank, tf.float64) for rank in (2, 2, 1)]
    return tf.function(gradient, input_signature=signature, autograph=False)
