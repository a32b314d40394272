"""Rows that are copies of each other, which no split may part.

Among coarse features, rows are often equal by chance. The two halves of the columns tell how often:
chance makes a pair equal on both at about the product of the rates at which it is equal on each.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.sparse import coo_array, csr_array, issparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_array

from spinn_keras._utils.frames import Frame, matrix_if_sparse
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.core.matrices import Matrix, blocks

# Equal rows are copies if there are this many times as many as chance gives.
BEYOND_CHANCE = 5


class EqualRows(NamedTuple):
    """Labels that rows share where they are equal: on the `first` half, the `second`, or `both`."""

    first: np.ndarray
    second: np.ndarray
    both: np.ndarray

    @classmethod
    def of(cls, X: Matrix, *further: np.ndarray) -> "EqualRows":
        """The `further` columns count toward the second half."""
        first, second = _digests(X).T
        second = _labels(second, *further)
        return cls(_labels(first), second, _labels(first, second))

    def among(self, rows: slice) -> "EqualRows":
        return EqualRows._make(labels[rows] for labels in self)

    @property
    def n_pairs(self) -> list[int]:
        """Of equal rows, for each of the three."""
        return [int(counts @ (counts - 1)) // 2 for counts in map(np.bincount, self)]

    @property
    def chance(self) -> float:
        """That two unrelated rows are equal."""
        first, second, _ = self.n_pairs
        return first * second / max(len(self.both) * (len(self.both) - 1) / 2, 1) ** 2

    @property
    def are_copies(self) -> bool:
        n_rows = len(self.both)
        return self.n_pairs[-1] > BEYOND_CHANCE * self.chance * n_rows * (n_rows - 1) / 2


def with_copies(X: Features, groups: PerRow | None) -> PerRow | None:
    """`groups`, joined wherever rows are copies."""
    equal = EqualRows.of(as_numbers(X))
    return joined(groups, equal.both) if equal.are_copies else groups


def joined(groups: PerRow | None, ties: np.ndarray) -> PerRow | None:
    """Groups that also keep together the rows with one label of `ties`.

    Each has the label of its first row, or without `groups` that row's position.
    """
    labels = np.arange(len(ties)) if groups is None else np.ravel(groups)
    own, tied = _labels(labels), _labels(ties)
    links = coo_array((np.ones(len(own)), (own, len(own) + tied)), shape=(2 * len(own),) * 2)
    units = connected_components(links, directed=False)[1][own]
    _, firsts, members = np.unique(units, return_index=True, return_inverse=True)
    return groups if len(firsts) == own.max() + 1 else labels[firsts[members]]


def as_numbers(X: Features) -> Matrix:
    """`X` with a code for each label, and NaN for gaps."""
    if isinstance(X, Frame):
        texts = [place for place, dtype in enumerate(X.dtypes) if not is_numeric_dtype(dtype)]
        X = X.set_axis(range(X.shape[1]), axis=1)
        for place in texts:
            X[place] = np.where(X[place].isna(), np.nan, pd.factorize(X[place])[0])
        X = matrix_if_sparse(X)
    floats = [np.float64, np.float32]
    matrix = check_array(X, "csr", dtype=floats, ensure_all_finite=False, input_name="X")
    return csr_array(matrix) if issparse(matrix) else matrix


def _labels(*columns: np.ndarray) -> np.ndarray:
    codes = [pd.factorize(column, use_na_sentinel=False)[0] for column in columns]
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()


def _digests(X: Matrix) -> np.ndarray:
    """A hash of each half of each row: a sum of whole numbers, which has no rounding error."""
    n_rows, n_columns = X.shape
    keys = np.random.default_rng(0).integers(2**64, size=(n_columns, 2), dtype=np.uint64) | 1
    keys[n_columns // 2 :, 0] = keys[: n_columns // 2, 1] = 0
    if isinstance(X, np.ndarray):
        return np.vstack([_bits(X[rows]) @ keys for rows in blocks(n_rows, n_columns)])
    parts = (X[rows] for rows in blocks(n_rows, X.nnz // n_rows + 1))
    return np.vstack(
        [csr_array((_bits(p.data), p.indices, p.indptr), p.shape) @ keys for p in parts]
    )


def _bits(values: np.ndarray) -> np.ndarray:
    """In float32, so that a copy may have been saved again. All zeros are alike, and all gaps."""
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32)
    return rounded.view(np.uint32).astype(np.uint64)
