"""The function that scores a candidate: one path for each fold, all in step."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import FitFailedWarning

from spinn_keras._utils.executor import Finished
from spinn_keras.search.study import Study
from spinn_keras.search.validation import fold_samples, kept_rows, mean_null_loss, validate
from spinn_keras.solver import policy
from spinn_keras.solver.limits import within_limit
from spinn_keras.solver.network import Network
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample, most_held
from spinn_keras.solver.screening import Norms, slowness
from spinn_keras.solver.strengths import schedule

_MOST_TRACED = 200


@dataclass(frozen=True)
class Score:
    """A candidate at one strength, in plain numbers. Each tuple has an entry for each fold.

    Attributes:
        losses: The validation loss, as the family defines it.
        accuracies: The validation accuracy or concordance: NaN in a fold that cannot be scored,
            and empty if the family has none.
        n_features: The number of features in use.
        agreement: The chance that an input of one fold's model is in another's too.
        norms: The strongest features, each with its ‖θ_j ⊙ β‖ as a mean over the folds.
        outputs: The out-of-fold outputs, of shape `(outputs, rows)`, for `validation.kept_rows`.
            `Sample.in_target_units` undoes their fold's scaling. A search folder of format 1
            has none.
    """

    candidate: Candidate
    strength: float
    losses: tuple[float, ...]
    accuracies: tuple[float, ...]
    n_features: tuple[int, ...]
    agreement: float
    converged: tuple[bool, ...]
    iterations: int
    norms: Norms = ()
    outputs: tuple[np.ndarray, ...] = field(default=(), compare=False, repr=False)

    @property
    def loss(self) -> float:
        return sum(self.losses) / len(self.losses)

    @property
    def accuracy(self) -> float:
        """The mean over the folds that can be scored, or else that of chance for a concordance."""
        scored = [each for each in self.accuracies if not np.isnan(each)]
        return float(np.mean(scored or [0.5]))

    @property
    def size(self) -> float:
        return sum(self.n_features) / len(self.n_features)


@dataclass(frozen=True)
class CrossValidation:
    """The job that scores `candidate`. Each strength is a step."""

    candidate: Candidate

    def run(self, study: Study) -> Iterator[Score]:
        return score_candidate(study.problem, self.candidate)


def gather_scores(finished: Sequence[Finished[Score]]) -> list[Score]:
    scores = [score for each in finished if not each.error for score in each.steps]
    report_failures([each.error for each in finished if each.error], scores)
    return scores


def report_failures(errors: Sequence[BaseException], scores: Sequence[Score]) -> None:
    """Warns of the candidates that failed, or raises the first error if none gave a score."""
    if errors and not scores:
        raise errors[0]
    if errors:
        message = f"{len(errors)} of the candidates failed. The first error: {errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=2)


def score_candidate(problem: Problem, candidate: Candidate) -> Iterator[Score]:
    """Yields the score at each strength of the path, until validation stops improving.

    The scores depend on `problem` and `candidate` alone, and not on what ran before.

    Raises:
        FloatingPointError: If a fit diverges.
    """
    samples = fold_samples(problem)
    path = Path(samples, candidate, np.random.default_rng([problem.seed, 0]))
    scores: list[Score] = []
    sizes: list[float] = []
    n_free, null_loss = problem.nearly_free.sum(), mean_null_loss(problem)
    for strength, scored in schedule(Sample.of(problem), candidate):
        solutions = path.advance(strength)
        if not scored:
            continue
        # The path goes on from the whole solutions, and may grow while the scored models do not.
        sizes.append(np.mean([len(each.network.inputs) for each in solutions]) - n_free)
        solutions = within_limit(samples, candidate, solutions, strength)
        losses, accuracies = validate(problem, [each.outputs for each in solutions])
        if not np.isfinite(losses).all():
            raise FloatingPointError(f"{candidate} diverged at strength {strength:.3g}.")
        networks = [each.network for each in solutions]
        scores.append(
            Score(
                candidate,
                strength,
                losses,
                accuracies,
                tuple(problem.n_features(network.inputs) for network in networks),
                _agreement([network.inputs for network in networks]),
                tuple(each.converged for each in solutions),
                solutions[0].iterations,
                _mean_norms(problem, networks),
                tuple(s.outputs[:, kept_rows(problem, fold)] for fold, s in enumerate(solutions)),
            )
        )
        yield scores[-1]
        if candidate.strengths is None and _is_past_its_best(scores, sizes, null_loss, problem):
            return


def _mean_norms(problem: Problem, networks: list[Network]) -> Norms:
    features, norms = [], []
    for network in networks:
        used, owners = np.unique(problem.features_of(network.inputs), return_inverse=True)
        features.append(used)
        norms.append(np.sqrt(np.bincount(owners, network.input_reach() ** 2)))
    used, owners = np.unique(np.concatenate(features), return_inverse=True)
    means = np.bincount(owners, np.concatenate(norms)) / len(networks)
    largest = np.argsort(-means, kind="stable")[:_MOST_TRACED]
    return tuple(zip(used[largest].tolist(), means[largest].round(6).tolist(), strict=True))


def _agreement(supports: list[np.ndarray]) -> float:
    _, votes = np.unique(np.concatenate(supports), return_counts=True)
    pairs = votes.sum() * (len(supports) - 1)
    return float(votes @ (votes - 1) / pairs) if pairs else 1.0


def _is_past_its_best(
    scores: list[Score], sizes: list[float], null_loss: float, problem: Problem
) -> bool:
    """Whether the rest of the path would only overfit (going down) or underfit (going up).

    `sizes` are the mean numbers of penalised inputs, before any limit.
    """
    last, goes_up = scores[-1], scores[-1].candidate.start == "dense"
    if sizes[-1] <= 0:
        return goes_up
    best = 0
    for position, score in enumerate(scores):
        # A gain within the solver's tolerance is none, and waiting begins with the first input.
        if score.loss < (1 - 2 * problem.tol) * scores[best].loss or sizes[best] < 1:
            best = position
    waited, is_worse = len(scores) - 1 - best, last.loss > policy.CLEARLY_WORSE * scores[best].loss
    if goes_up:
        # While a fit overfits, or a concave one sheds its noise, its losses swing.
        is_crowded = 2 * sizes[-1] > policy.CONCAVE_INPUTS
        if (last.candidate.starts_from_few and is_crowded) or scores[best].loss > null_loss:
            return False
        return waited >= policy.PATIENCE or (is_worse and sizes[-1] < sizes[best])
    # So large a model takes too long to wait for.
    if waited and sizes[-1] > most_held(problem.n_rows):
        return True
    if problem.family.is_censored and last.candidate.is_convex:
        # A lasso often orders the rows best well after its likelihood has turned.
        waited = min(waited, len(scores) - 1 - int(np.argmax([each.accuracy for each in scores])))
    if not is_worse:
        # The differences between near copies enter at strengths that are lower by this factor.
        factor = slowness(Sample.of(problem), last.candidate)
        waited -= round(math.log(factor, 1 / policy.STRENGTH_RATIO))
    is_level = not is_worse and sizes[-1] <= sizes[best] + policy.FEW_INPUTS
    return waited >= (policy.LEVEL_PATIENCE if is_level else policy.PATIENCE)
