"""A sparse matrix with names. pandas holds one column by column, which takes seconds to arrange."""

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy.sparse import csc_array, csr_array, hstack, vstack

_SPARSE = pd.SparseDtype(np.float64, 0)
_AXES = {0: "index", 1: "columns", "index": "index", "columns": "columns"}


@dataclass
class _Indexer:
    select: Callable[..., Any]

    def __getitem__(self, key: Any) -> Any:
        return self.select(*key) if isinstance(key, tuple) else self.select(key)


class SparseTable:
    """The columns of a SciPy matrix among other ones, with the basic methods of a DataFrame.

    A selection shares the matrix. One with no column of the matrix is a DataFrame, and a single
    row or column is a Series. The matrix is never changed.
    """

    ndim = 2

    def __init__(
        self, matrix: Any, others: pd.DataFrame, columns: pd.Index, is_stored: np.ndarray
    ) -> None:
        """Of the `columns`, the matrix has those marked `is_stored`. `others` has the index."""
        self._matrix, self._rows = matrix, np.arange(matrix.shape[0])
        self._columns, self._others = columns, others
        # From 0 up for the columns of the matrix, and from -1 down for the others.
        self._places = np.where(is_stored, np.cumsum(is_stored) - 1, -np.cumsum(~is_stored))

    @property
    def columns(self) -> pd.Index:
        return self._columns

    @columns.setter
    def columns(self, labels: Any) -> None:
        if len(labels) != self.shape[1]:
            raise ValueError(f"There are {len(labels):,} names for {self.shape[1]:,} columns.")
        self._columns = pd.Index(labels)

    @property
    def index(self) -> pd.Index:
        return self._others.index

    @index.setter
    def index(self, labels: pd.Index) -> None:
        self._others = self._others.set_axis(labels)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), len(self._places)

    @property
    def is_stored(self) -> np.ndarray:
        return self._places >= 0

    @property
    def nnz(self) -> int:
        """At most so many values are held."""
        return self._matrix.nnz + self._others.size

    @property
    def dtypes(self) -> pd.Series:
        own = np.array([_SPARSE, *self._others.dtypes], object)
        return pd.Series(own[np.maximum(-self._places, 0)], self.columns, object)

    @property
    def iloc(self) -> _Indexer:
        return _Indexer(self._select)

    @property
    def loc(self) -> _Indexer:
        def select(rows: Any, columns: Any = slice(None)) -> Any:
            return self._select(
                _positions(self.index).loc[rows], _positions(self.columns).loc[columns]
            )

        return _Indexer(select)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.columns)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self.iloc[_positions(self.index)[key].to_numpy()]
        is_mask = is_list_like(key) and pd.Index(key).inferred_type == "boolean"
        return self.loc[key] if is_mask else self.loc[:, key]

    def __setitem__(self, name: Hashable, values: Any) -> None:
        if name in self.columns:
            self.isetitem(self.columns.get_loc(name), values)
        else:
            self.insert(self.shape[1], name, values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"A SparseTable has no {name!r}. `to_pandas()` gives a DataFrame.")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.to_numpy(dtype)

    def __repr__(self) -> str:
        return f"<SparseTable of {self.shape[0]:,} rows and {self.shape[1]:,} columns>"

    def copy(self, deep: bool = True) -> Self:
        """Nothing is changed in place, so every copy may share the values."""
        return copy.copy(self)

    def count(self) -> pd.Series:
        """Of the values in each column."""
        stored = self.stored()
        # One quick pass, since a matrix seldom has gaps.
        has_gaps = stored.nnz and np.isnan(stored.data.max())
        columns = stored.tocoo().col[np.isnan(stored.data)] if has_gaps else np.empty(0, int)
        own = len(self) - np.bincount(columns, minlength=stored.shape[1])
        return pd.Series(np.r_[own, self._dense_part().count()][self._order()], self.columns, int)

    def insert(self, position: int, name: Hashable, values: Any) -> None:
        columns = self.columns.insert(position, name)
        self._places = np.insert(self._places, position, self._added(values))
        self.columns = columns

    def isetitem(self, position: int, values: Any) -> None:
        self._places = self._places.copy()
        self._places[position] = self._added(values)

    def take(self, indices: np.ndarray, axis: int | str = 0) -> Any:
        return self.iloc[:, indices] if _AXES[axis] == "columns" else self.iloc[indices]

    def drop(self, *, columns: Any) -> Any:
        return self.iloc[:, _positions(self.columns).drop(columns)]

    def pop(self, name: Hashable) -> pd.Series:
        column, stays = self[name], self.columns != name
        self._columns, self._places = self.columns[stays], self._places[stays]
        return column

    def set_axis(self, labels: Any, *, axis: int | str = 0) -> Self:
        table = self.copy()
        setattr(table, _AXES[axis], labels)
        return table

    def rename(self, *, columns: Mapping[Any, Any]) -> Self:
        return self.set_axis([columns.get(name, name) for name in self.columns.tolist()], axis=1)

    def reindex(self, labels: Any) -> Self:
        """A row that it lacks is all gaps."""
        table, rows = self.copy(), self.index.get_indexer(labels)
        table._others = self._others.reindex(labels)
        table._rows = np.append(self._rows, self._matrix.shape[0])[rows]
        if (rows < 0).any():
            gaps = csr_array(np.full((1, self._matrix.shape[1]), np.nan, np.float32))
            table._matrix = csr_array(vstack([self._matrix, gaps], "csr"))
        return table

    def to_scipy(self) -> csr_array:
        """Every column must hold numbers. The result may be the stored matrix, and no copy."""
        self._matrix = csr_array(self._matrix)
        if self.is_stored.all():
            return self.stored()
        others = csr_array(self._dense_part().to_numpy(np.float64, na_value=np.nan))
        return _part(csr_array(hstack([self.stored(), others], "csr")), columns=self._order())

    def to_pandas(self) -> pd.DataFrame:
        """With a sparse column for each of the matrix."""
        matrix = self.stored().tocsc().astype(np.float64)
        matrix.sum_duplicates()
        # In pandas 3.0 alone, the cells that are left out would be NaN.
        return self._beside_others(pd.DataFrame.sparse.from_spmatrix(matrix).astype(_SPARSE))

    def to_dense(self) -> pd.DataFrame:
        return self._beside_others(pd.DataFrame(self.stored().toarray(), dtype=np.float64))

    def to_numpy(self, dtype: Any = None, **options: Any) -> np.ndarray:
        return self.to_dense().to_numpy(dtype, **options)

    def stored(self) -> csr_array | csc_array:
        """The columns that are of the matrix, by rows or by columns as that is."""
        return _part(self._matrix, self._rows, self._places[self.is_stored])

    def stores_only_gaps(self) -> np.ndarray:
        """Which rows have NaN in every column of the matrix."""
        stored = self.stored()
        # What rules out nearly all rows without a pass over the values.
        if stored.format == "csr":
            found = np.diff(stored.indptr) >= stored.shape[1]
        else:
            found = np.isnan(stored[:, :1].toarray()).all(axis=1)
        for row in np.flatnonzero(found):
            found[row] = np.isnan(stored[[row]].toarray()).all()
        return found

    def _added(self, values: Any) -> int:
        """The place of a new column among the others."""
        self._others = self._others.copy(deep=False)
        self._others.insert(n_others := self._others.shape[1], "", values, allow_duplicates=True)
        return ~n_others

    def _dense_part(self) -> pd.DataFrame:
        own = ~self._places[~self.is_stored]
        return self._others if _is_all(own, self._others.shape[1]) else self._others.iloc[:, own]

    def _order(self) -> np.ndarray:
        """Where each column is, if those of the matrix come first."""
        return np.argsort(np.argsort(~self.is_stored, kind="stable"))

    def _beside_others(self, stored: pd.DataFrame) -> pd.DataFrame:
        both = pd.concat([stored, self._dense_part().reset_index(drop=True)], axis=1)
        return both.iloc[:, self._order()].set_axis(self.columns, axis=1).set_axis(self.index)

    def _select(self, rows: Any, columns: Any = slice(None)) -> Any:
        rows, columns = np.arange(len(self))[rows], np.arange(self.shape[1])[columns]
        table, own = self.copy(), np.atleast_1d(rows)
        table._rows, table._others = self._rows[own], self._others.iloc[own]
        table._places = np.atleast_1d(self._places[columns])
        table.columns = self.columns[np.atleast_1d(columns)]
        if not table.is_stored.any():
            frame = table._dense_part().set_axis(table.columns, axis=1)
        elif rows.ndim and columns.ndim:
            return table
        else:
            frame = table.to_dense()
        return frame.iloc[slice(None) if rows.ndim else 0, slice(None) if columns.ndim else 0]


def _positions(labels: pd.Index) -> pd.Series:
    return pd.Series(np.arange(len(labels)), labels)


def _is_all(positions: np.ndarray, n: int) -> bool:
    return np.array_equal(positions, np.arange(n))


def _part(matrix: Any, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Any:
    """Each step copies what it keeps, so the one that keeps the smaller share comes first."""
    steps = [
        (len(own) / max(size, 1), axis, own)
        for axis, (own, size) in enumerate(zip((rows, columns), matrix.shape, strict=True))
        if own is not None and not _is_all(own, size)
    ]
    for _, axis, own in sorted(steps):
        matrix = matrix[:, own] if axis else matrix[own]
    return matrix
