"""The folds of a user's own splitter, which may know nothing of the groups."""

import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from spinn_keras._utils.types import Features, PerRow
from spinn_keras.search.copies import with_copies
from spinn_keras.search.folds import Folds, make_folds


def own_folds(
    cv: BaseCrossValidator,
    X: Features,
    y: np.ndarray,
    groups: PerRow | None,
    *,
    stratify: bool,
    seed: int,
) -> Folds:
    """Where `cv` would part a group or copies of a row, it splits the groups in place of the rows.

    Fixed splits stay as they are, and so do splits in time that the groups' order would break.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        folds = make_folds(cv, X, y, groups, stratify=stratify, seed=seed)
        units = with_copies(X, groups)
        if units is None or keep_apart(folds, units):
            return folds
        members = pd.factorize(np.ravel(units))[0]
        firsts = np.unique(members, return_index=True)[1]
        labels = np.ravel(units)[firsts]
        try:
            of_units = make_folds(cv, firsts[:, None], y[firsts], labels, stratify=False, seed=seed)
        except (IndexError, KeyError, AttributeError):
            # It holds row numbers of its own, or reads the columns of X.
            return folds
        except ValueError:
            # The groups are too few for it.
            of_units = []
    whole = [(_rows_of(members, train), _rows_of(members, test)) for train, test in of_units]
    if _run_forward(folds):
        return whole if whole and _run_forward(whole) else folds
    return whole or make_folds(max(len(folds), 2), X, y, units, stratify=stratify, seed=seed)


def keep_apart(folds: Folds, groups: PerRow | None) -> bool:
    if groups is None:
        return True
    labels = pd.factorize(np.ravel(groups))[0]
    return not any(np.isin(labels[test], labels[train]).any() for train, test in folds)


def _rows_of(members: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isin(members, units))


def _run_forward(folds: Folds) -> bool:
    return all(train.max(initial=-1) < test.min() for train, test in folds)
