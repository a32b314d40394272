"""The folds of the cross-validation."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import check_random_state

from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, Fold, PerRow, Splits
from spinn_keras.search.copies import with_copies

Folds = list[Fold]
Cv: TypeAlias = int | BaseCrossValidator | Splits | None
Seed: TypeAlias = int | np.random.RandomState | None

USUAL_FOLDS = 5
# With many rows a model hardly gains from the last few, so fewer and smaller outer fits do.
_OUTER_FOLDS_OF_MANY_ROWS, _MANY_ROWS = 3, 2000


def usual_outer_folds(n_rows: int) -> int:
    return USUAL_FOLDS if n_rows < _MANY_ROWS else _OUTER_FOLDS_OF_MANY_ROWS


def draw_seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def make_folds(
    cv: Cv, X: Features, y: np.ndarray, groups: PerRow | None, *, stratify: bool, seed: int
) -> Folds:
    """The row numbers of each split.

    A number means shuffled folds that part neither `groups` nor rows that are copies. With fewer
    groups than that, each is a fold.
    """
    if cv is None or isinstance(cv, Integral):
        n_splits = arguments.count("cv", USUAL_FOLDS if cv is None else cv, least=2)
        groups = with_copies(X, groups)
        cv = _splitter(n_splits, y, groups, stratify, seed)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        arguments.refuse("cv", "a number of folds, a splitter or a list of splits", cv)
    rows = np.arange(len(y))
    return [(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y, groups)]


def _splitter(
    n_splits: int, y: np.ndarray, groups: PerRow | None, stratify: bool, seed: int
) -> BaseCrossValidator:
    if len(y) < n_splits:
        raise ValueError(
            f"Too few rows: {n_splits}-fold cross-validation needs at least {n_splits}, "
            f"and the data has n_samples={len(y)}."
        )
    if groups is not None and (n_splits := min(n_splits, len(set(groups)))) < 2:
        raise ValueError("Too few groups of rows: cross-validation needs two, and the data has 1.")
    stratify = stratify and np.unique(y, return_counts=True)[1].max() >= n_splits
    if groups is None:
        kind = StratifiedKFold if stratify else KFold
    else:
        kind = StratifiedGroupKFold if stratify else GroupKFold
    return kind(n_splits, shuffle=True, random_state=seed)
