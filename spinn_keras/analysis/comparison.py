"""The three ways to score a network beside its baselines: tuning folds, test rows, outer folds."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pandas.api.types import is_list_like
from sklearn.base import clone

from spinn_keras._utils.types import Features
from spinn_keras.analysis import block_scores, metrics
from spinn_keras.analysis.held_out import MODELS, Block, HeldOut
from spinn_keras.analysis.lasso import covariates_like, lasso_like
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.measures.terms import Scored
from spinn_keras.analysis.results import Evaluation, Method, Metric
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.estimator import Assignment, Estimator
from spinn_keras.fitting.out_of_fold import FoldPredictions, pooled
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.folds import Cv, Folds
from spinn_keras.search.stages import Runner

E = TypeVar("E", bound=Estimator)


class Fitted(NamedTuple):
    """A fitted estimator, with the outcomes that it was trained on and what its search chose."""

    estimator: Estimator
    training: Outcomes
    choice: Score
    folds: list[FoldPredictions]

    @property
    def size(self) -> float:
        return float(self.estimator.get_support().sum())

    def predictions(self, X: Features) -> np.ndarray:
        return self.estimator.predictor_.on_selected(self.estimator.selected_values(X))

    def unseen(self, X: Features) -> np.ndarray:
        """For its training rows `X`, the predictions of the tuning folds, where it has them."""
        own = self.predictions(X)
        return np.where(np.isnan(each := pooled(self.folds)), own, each) if self.folds else own


# By the names of `MODELS`, and then the models without each block.
Rivals = Mapping[str, Fitted]


def folds_of(estimator: Estimator, cv: Cv, data: Data, repeat: int = 0) -> Folds:
    """`estimator` has a whole number as its `random_state`."""
    assert isinstance(estimator.random_state, int | np.integer)
    return data.folds(estimator.family, cv, (estimator.random_state + repeat) % 2**32)


def rivals_for(estimator: E, data: Data) -> dict[str, E]:
    """An unfitted network and its baselines, which will split `data` into the same folds."""
    network = clone(estimator)
    if hasattr(network.cv, "split") and not isinstance(network.cv, str):
        # A splitter with no seed would give each of them other folds.
        network.cv = folds_of(network, network.cv, data)
    rivals = {"network": network, "lasso": lasso_like(network)}
    keep: Any = network.keep
    if len(keep) if is_list_like(keep) else keep is not None:
        rivals["covariates"] = covariates_like(network)
    return rivals | block_scores.without_each(network, data.X)


def fit(estimator: Estimator, data: Data, runner: Runner, name: str, plain: bool) -> Fitted:
    job = Assignment(runner, name, plain)
    estimator.fit_as(job, data)
    if job.outcomes is None or job.choice is None:
        raise TypeError(f"{type(estimator).__name__}.fit must call that of its base class.")
    return Fitted(estimator, job.outcomes, job.choice, job.folds)


def blocks_of(
    main: Rivals, data: Data, test: Data | None, outer: Sequence[Rivals], folds: Folds
) -> tuple[Method, list[Block]]:
    """The held-out predictions: of the `outer` fits on their `folds`, or else of `main`."""
    if test is not None:
        return "test", [_block(main, data, test, np.arange(len(test.y)), 1, 1)]
    blocks = [
        _block(rivals, data.take(train), data.take(rows), rows, *numbers)
        for rivals, (train, rows), numbers in zip(outer, folds, _numbered(folds), strict=True)
    ]
    return ("nested", blocks) if blocks else ("tuning", _tuning_blocks(main))


def _numbered(folds: Folds) -> Iterator[tuple[int, int]]:
    """Each fold's repeat and its number in it. A repeat begins where a row comes back."""
    repeat, number, scored = 1, 0, np.empty(0, np.intp)
    for _, rows in folds:
        if np.isin(rows, scored).any():
            repeat, number, scored = repeat + 1, 0, scored[:0]
        number, scored = number + 1, np.append(scored, rows)
        yield repeat, number


def _tuning_blocks(rivals: Rivals) -> list[Block]:
    if not all(each.folds for each in rivals.values()):
        return []
    outcomes, family = rivals["network"].training, rivals["network"].estimator.family
    unseen = {name: pooled(each.folds) for name, each in rivals.items()}
    blocks, folds = [], [fold[:2] for fold in rivals["network"].folds]
    for number, ((train, test), numbers) in enumerate(zip(folds, _numbered(folds), strict=True)):
        own = {name: each.folds[number].predictions for name, each in rivals.items()}
        references = own if family.couples_rows else unseen
        models = {name: Scored(own[name][test], references[name]) for name in rivals}
        tested = outcomes.take(test)._replace(reweighted=None)
        # A tuning fold predicts every class, even one that it has no row of.
        blocks.append(Block(*numbers, test, outcomes.only(train), tested, models))
    return blocks


def _block(
    rivals: Rivals, training: Data, tested: Data, rows: np.ndarray, repeat: int, fold: int
) -> Block:
    network = rivals["network"]
    family = network.estimator.family
    # A baseline hazard comes from the model's own risks, and a threshold from unseen rows.
    reference = Fitted.predictions if family.couples_rows else Fitted.unseen
    models = {
        name: Scored(each.predictions(tested.X), reference(each, training.X))
        for name, each in rivals.items()
    }
    trained = network.training._replace(side=training.outcomes(family).side)
    return Block(repeat, fold, rows, trained, tested.outcomes(family), models)


def evaluate(held_out: HeldOut, fits: Sequence[Rivals], headlines: Sequence[str]) -> Evaluation:
    """`fits` are those behind the blocks. The first of `headlines` that has a value leads."""
    found = metrics.over_rows(held_out) if held_out.blocks else ()
    main = fits[0]["network"]
    n_rows, n_folds = len(main.training.y), len(main.choice.losses)
    if held_out.blocks:
        n_rows, n_folds = len(np.unique(held_out.rows)), max(b.fold for b in held_out.blocks)
    if held_out.method == "tuning":
        tuned = _over_tuning_folds(fits[0])
        found = (*tuned, *(m for m in found if m.name not in [each.name for each in tuned]))
    headline = next((name for name in headlines if name in [m.name for m in found]), None)
    if headline is None:
        raise ValueError("The held-out rows cannot be scored: no two of them can be compared.")
    if headline != headlines[0]:
        message = f"{headlines[0]} cannot be measured on the held-out rows, so {headline} leads."
        warnings.warn(message, stacklevel=3)
    network, lasso = (np.mean([each[name].size for each in fits]) for name in ("network", "lasso"))
    ordered = tuple(sorted(found, key=lambda metric: metric.name != headline))
    return Evaluation(
        held_out.method,
        n_rows,
        n_folds,
        ordered,
        float(network),
        float(lasso),
        n_repeats=held_out.blocks[-1].repeat if held_out.blocks else 1,
        n_covariates=float(np.mean([len(f["network"].estimator.kept_features_) for f in fits])),
        by_group=metrics.by_group(held_out, headline),
    )


def _over_tuning_folds(rivals: Rivals) -> list[Metric]:
    """The figures that the searches went by."""
    network = rivals["network"]
    choices = [rivals[name].choice for name in MODELS if name in rivals]
    losses = np.array([each.losses for each in choices])
    accuracies = np.array([each.accuracies for each in choices])
    measures, null_loss = MEASURES[network.estimator.task_], -network.estimator.null_score_
    found = measures.fold_measures(losses, accuracies, null_loss, network.training)
    return [metrics.over_folds(*each) for each in found]
