"""The arguments of `fit` that have a value for each row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from spinn_keras._utils.types import Features, PerRow
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.search.folds import Cv, Folds, make_folds
from spinn_keras.search.preparation import check_weights


class Data(NamedTuple):
    """As the user gave them. `side` is the family's own: the exposure or the strata."""

    X: Features
    y: PerRow
    weights: PerRow | None = None
    groups: PerRow | None = None
    side: PerRow | None = None

    def take(self, rows: np.ndarray) -> "Data":
        X = self.X.tocsr() if issparse(self.X) else self.X  # type: ignore[union-attr]
        parts = (X, *self[1:])
        return Data._make(None if part is None else _safe_indexing(part, rows) for part in parts)

    def outcomes(self, family: Family) -> Outcomes:
        y = np.asarray(family.arranged(self.y))
        y = y[:, 0] if y.shape[1:] == (1,) and not family.takes_several_columns else y
        side = (
            family.side.checked(self.side, len(y))
            if family.side and self.side is not None
            else None
        )
        return Outcomes(y, check_weights(self.weights, len(y)), side)

    def folds(self, family: Family, cv: Cv, seed: int) -> Folds:
        labels = family.fold_labels(self.y)
        y = np.asarray(self.y) if labels is None else labels
        return make_folds(cv, self.X, y, self.groups, stratify=labels is not None, seed=seed)


def side_argument(family: Family, given: Mapping[str, PerRow | None]) -> PerRow | None:
    """The family's side column among the keyword arguments `given`, which may hold nothing else."""
    known = family.side.name if family.side else ""
    if unknown := [name for name in given if name != known]:
        raise TypeError(f"Unexpected argument {unknown[0]!r} for a {family.task} model.")
    return given.get(known)


def side_keywords(family: Family, side: PerRow | None) -> dict[str, Any]:
    """The inverse of `side_argument`."""
    return {family.side.name: side} if family.side and side is not None else {}
