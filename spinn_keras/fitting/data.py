"""The arguments of `fit` that have a value for each row."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from spinn_keras._utils.types import Features, PerRow
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes, check_not_times
from spinn_keras.fitting.containers import index_of, paired, plain
from spinn_keras.fitting.own_splits import own_folds
from spinn_keras.search.folds import Cv, Folds, make_folds
from spinn_keras.search.preparation import check_weights

_FEWEST_SETS, _LARGEST_SET = 10, 10


class Data(NamedTuple):
    """As the user gave them. `side` is the family's own: the exposure or the strata."""

    X: Features
    y: PerRow
    weights: PerRow | None = None
    groups: PerRow | None = None
    side: PerRow | None = None

    @property
    def row_labels(self) -> pd.Index | None:
        """The index of `X`, or else that of `y`."""
        return next((own for own in map(index_of, (self.X, self.y)) if own is not None), None)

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
        is_open = self.groups is None and isinstance(cv, Integral | None)
        groups = self._matched_sets(family) if is_open else self.groups
        split = own_folds if hasattr(cv, "split") and not isinstance(cv, str) else make_folds
        return split(cv, self.X, y, groups, stratify=labels is not None, seed=seed)

    def _matched_sets(self, family: Family) -> np.ndarray | None:
        """The strata, if they are so many and so small that parted ones would leave few pairs."""
        if self.side is None or not (family.side and family.side.holds_labels):
            return None
        sets = pd.factorize(family.side.checked(self.side, len(self.y)))[0]
        sizes = np.bincount(sets)
        return sets if len(sizes) >= _FEWEST_SETS and np.median(sizes) <= _LARGEST_SET else None


def aligned(data: Data, side_name: str = "side") -> Data:
    """`data` in NumPy's and pandas' containers, with NaN for gaps and every part in X's row order.

    A second call changes nothing. Messages call `data.side` by `side_name`.
    """
    names = ("X", "y", "sample_weight", "groups", side_name)
    parts = dict(zip(names, map(plain, data), strict=True))
    for name in ("y", "sample_weight"):
        check_not_times(name, parts[name])
    if data.groups is not None and (gaps := pd.isna(np.ravel(parts["groups"]))).any():
        raise ValueError(f"`groups` needs a label in each row, and row {gaps.argmax()} has none.")
    indexes = {name: index_of(part) for name, part in zip(names, data, strict=True)}
    labelled = {name: index for name, index in indexes.items() if index is not None}
    if labelled:
        owner, index = next(iter(labelled.items()))
        for name, part in parts.items():
            if name in labelled:
                parts[name] = paired(part, name, index, owner)
            elif isinstance(part, pd.Series | pd.DataFrame) and len(part) == len(index):
                # It came without an index, so it goes by position.
                parts[name] = part.set_axis(index)
    return Data._make(parts.values())


def in_order_of(names: Iterable[Hashable], y: PerRow) -> PerRow:
    """`y` with its columns in the order of `names`, if those are all among them."""
    if not isinstance(y, pd.DataFrame) or not set(y.columns) <= set(names := list(names)):
        return y
    return y.loc[:, [name for name in dict.fromkeys(names) if name in y.columns]]


def side_argument(family: Family, given: Mapping[str, PerRow | None]) -> PerRow | None:
    """The family's side column among the keyword arguments `given`, which may hold nothing else."""
    known = family.side.name if family.side else ""
    if unknown := [name for name in given if name != known]:
        raise TypeError(f"Unexpected argument {unknown[0]!r} for a {family.task} model.")
    return given.get(known)


def side_keywords(family: Family, side: PerRow | None) -> dict[str, Any]:
    """The inverse of `side_argument`."""
    return {family.side.name: side} if family.side and side is not None else {}
