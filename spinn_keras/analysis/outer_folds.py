"""The outer folds: which rows they hold, and the tuning of every model without each."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from spinn_keras._utils import arguments
from spinn_keras._utils.types import Fold
from spinn_keras.analysis import comparison
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.fitting.own_splits import keep_apart
from spinn_keras.search.folds import Folds, usual_outer_folds
from spinn_keras.search.stages import Runner

_MOST_OWN_SPLITS = 10

Attempts = Mapping[str, comparison.Fitted | ValueError]


class OuterFolds(NamedTuple):
    """The `folds` of all repeats. With none, `obstacle` may say why."""

    folds: Folds
    obstacle: str = ""


def plan(estimator: Estimator, data: Data, nested: int | None, repeats: int) -> OuterFolds:
    """Folds that were asked for must be possible. By default the data may allow none."""
    if nested != 0 and nested is not None:
        arguments.count("nested", nested, least=2)
    if arguments.count("repeats", repeats) > 1 and nested == 0:
        raise ValueError("`repeats` draws the outer folds anew, and there are none.")
    if nested == 0:
        return OuterFolds([])
    try:
        return _drawn(estimator, data, nested, repeats)
    except ValueError as error:
        if nested or repeats > 1:
            raise
        return OuterFolds([], obstacle=str(error))


def tasks(
    estimator: Estimator, data: Data, folds: Folds, runner: Runner
) -> list[Callable[[], comparison.Fitted | ValueError]]:
    """For each fold in turn, the tuning of a network and of each baseline on its training rows.

    A fold whose rows allow no fit gives its error, so that the main fit goes on.
    """

    def fit_on(fold: Fold, kind: str, number: int) -> comparison.Fitted | ValueError:
        plain = kind != "network"
        name = f"outer-{number}/{kind}" if plain else f"outer-{number}"
        try:
            training = _training(data, fold)
            return comparison.fit(rivals[number - 1][kind], training, runner, name, plain)
        except ValueError as error:
            return ValueError(f"In the fold outer-{number}: {error}")

    trainings = (_training(data, fold) for fold in folds)
    rivals = [comparison.rivals_for(_for_classes_in(estimator, each), each) for each in trainings]
    return [
        partial(fit_on, fold, kind, number)
        for number, fold in enumerate(folds, start=1)
        for kind in rivals[number - 1]
    ]


def completed(attempts: list[Attempts]) -> list[comparison.Rivals]:
    """The fits of `tasks`, by fold. Raises the first error among them."""

    def fitted(attempt: comparison.Fitted | ValueError) -> comparison.Fitted:
        if isinstance(attempt, ValueError):
            raise attempt
        return attempt

    return [{name: fitted(each) for name, each in fold.items()} for fold in attempts]


def _drawn(estimator: Estimator, data: Data, nested: int | None, repeats: int) -> OuterFolds:
    cv: Any = estimator.cv
    if pd.api.types.is_list_like(cv):
        raise ValueError("`cv` lists fixed splits, which cannot be made again within outer folds.")
    n_units = len(data.y) if data.groups is None else len(pd.unique(np.ravel(data.groups)))
    if nested and nested > n_units:
        what = "rows" if data.groups is None else "groups of rows"
        raise ValueError(f"Too few {what}: {nested} outer folds need {nested}, not {n_units}.")
    count = nested or min(usual_outer_folds(len(data.y)), n_units)
    folds = [f for n in range(repeats) for f in comparison.folds_of(estimator, count, data, n)]
    if not hasattr(cv, "split"):
        return OuterFolds(folds)
    # A splitter may know what shuffled folds do not, such as the order of time.
    own = comparison.folds_of(estimator, cv, data)
    is_fit_for_it = len(own) <= _MOST_OWN_SPLITS and keep_apart(own, data.groups)
    if is_fit_for_it and not nested and repeats == 1:
        folds = own
    for fold in folds:
        try:
            comparison.folds_of(estimator, cv, _training(data, fold))
        except (ValueError, IndexError) as error:
            raise ValueError(f"`cv` cannot split the rows of an outer fold: {error}") from error
    return OuterFolds(folds)


def _training(data: Data, fold: Fold) -> Data:
    """A lone group is split for the tuning. The fold that scores it is another group still."""
    training = data.take(fold[0])
    is_lone = training.groups is not None and len(pd.unique(np.ravel(training.groups))) == 1
    return training._replace(groups=None) if is_lone else training


def _for_classes_in(estimator: Estimator, training: Data) -> Estimator:
    """All the rows of a rare class can lie in one fold, and then the others lack its label."""
    if not isinstance(weights := getattr(estimator, "class_weight", None), Mapping):
        return estimator
    present = np.ravel(training.y).tolist()
    known = {label: weights[label] for label in weights if label in present}
    return clone(estimator).set_params(class_weight=known)
