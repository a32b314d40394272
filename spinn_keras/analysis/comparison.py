"""The three ways to score a network beside the lasso: tuning folds, test rows, outer folds."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from spinn_keras._utils.types import Features, Fold
from spinn_keras.analysis import metrics
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.analysis.results import Evaluation
from spinn_keras.estimators.base import Assignment, SpinnEstimator
from spinn_keras.estimators.data import Data
from spinn_keras.families.family import Terms
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.search.choice import Choice
from spinn_keras.search.folds import Folds
from spinn_keras.search.stages import Runner


class Fitted(NamedTuple):
    """A fitted estimator, with the outcomes that it was trained on and what its search chose."""

    estimator: SpinnEstimator
    training: Outcomes
    choice: Choice

    @property
    def size(self) -> float:
        return float(self.estimator.get_support().sum())

    def predictions(self, X: Features) -> np.ndarray:
        return self.estimator.predictor_.on_selected(self.estimator.selected_values(X))


def folds_of(estimator: SpinnEstimator, cv: int, data: Data) -> Folds:
    """`estimator` has a whole number as its `random_state`."""
    assert isinstance(estimator.random_state, int | np.integer)
    return data.folds(estimator.family, cv, estimator.random_state)


def pair_for(estimator: SpinnEstimator, data: Data) -> tuple[SpinnEstimator, SpinnEstimator]:
    """An unfitted network and its lasso, which will split `data` into the same folds."""
    network = clone(estimator)
    if hasattr(network.cv, "split") and not isinstance(network.cv, str):
        # A splitter with no seed would give each of them other folds.
        network.cv = folds_of(network, network.cv, data)
    return network, lasso_like(network)


def fit(estimator: SpinnEstimator, data: Data, runner: Runner, name: str, plain: bool) -> Fitted:
    job = Assignment(runner, name, plain)
    estimator.fit_as(job, data)
    if job.outcomes is None or job.choice is None:
        raise TypeError(f"{type(estimator).__name__}.fit must call that of its base class.")
    return Fitted(estimator, job.outcomes, job.choice)


def outer_tasks(
    estimator: SpinnEstimator, data: Data, folds: Folds, runner: Runner
) -> list[Callable[[], Fitted]]:
    """For each fold in turn, the tuning of a network and of a lasso on its training rows."""

    def fit_on(each: SpinnEstimator, fold: Fold, name: str, plain: bool) -> Fitted:
        try:
            return fit(each, data.take(fold[0]), runner, name, plain)
        except ValueError as error:
            raise ValueError(f"In the fold {name.partition('/')[0]}: {error}") from error

    tasks: list[Callable[[], Fitted]] = []
    for number, fold in enumerate(folds, start=1):
        training = data.take(fold[0])
        network, lasso = pair_for(_for_classes_in(estimator, training), training)
        tasks.append(partial(fit_on, network, fold, f"outer-{number}", False))
        tasks.append(partial(fit_on, lasso, fold, f"outer-{number}/lasso", True))
    return tasks


def on_tuning_folds(network: Fitted, lasso: Fitted) -> Evaluation:
    losses = np.array([network.choice.losses, lasso.choice.losses])
    accuracies = np.array([network.choice.accuracies, lasso.choice.accuracies])
    family, null_loss = network.estimator.family, -network.estimator.null_score_
    measures = family.fold_measures(losses, accuracies, null_loss, network.training)
    found = tuple(metrics.over_folds(*each) for each in measures)
    n_rows = len(network.training.y)
    return Evaluation("tuning", n_rows, losses.shape[1], found, network.size, lasso.size)


def on_test_rows(network: Fitted, lasso: Fitted, test: Data) -> Evaluation:
    found = metrics.over_rows([_terms(network, lasso, test)], test.groups)
    return Evaluation("test", len(test.y), 1, found, network.size, lasso.size)


def on_outer_folds(fits: Sequence[Fitted], data: Data, folds: Folds) -> Evaluation:
    """`fits` are the results of `outer_tasks`."""
    networks, lassos = fits[::2], fits[1::2]
    terms = [
        _terms(network, lasso, data.take(test))
        for network, lasso, (_, test) in zip(networks, lassos, folds, strict=True)
    ]
    scored = np.concatenate([test for _, test in folds])
    found = metrics.over_rows(
        terms, None if data.groups is None else np.asarray(data.groups)[scored]
    )
    sizes = (float(np.mean([each.size for each in kind])) for kind in (networks, lassos))
    return Evaluation("nested", len(scored), len(folds), found, *sizes)


def _terms(network: Fitted, lasso: Fitted, tested: Data) -> list[Terms]:
    """The measures on the `tested` rows: of the network, the lasso and the constant model."""
    family = network.estimator.family
    predictions = (network.predictions(tested.X), lasso.predictions(tested.X), None)
    outcomes = tested.outcomes(family)
    return [family.held_out_terms(each, network.training, outcomes) for each in predictions]


def _for_classes_in(estimator: SpinnEstimator, training: Data) -> SpinnEstimator:
    """All the rows of a rare class can lie in one fold, and then the others lack its label."""
    if not isinstance(weights := getattr(estimator, "class_weight", None), Mapping):
        return estimator
    present = np.ravel(training.y).tolist()
    known = {label: weights[label] for label in weights if label in present}
    return clone(estimator).set_params(class_weight=known)
