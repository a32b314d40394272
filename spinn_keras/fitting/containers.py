"""The containers in which data may come, as NumPy's and pandas' own, and which rows pair up."""

from typing import Any, NoReturn, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from spinn_keras._utils.frames import Frame

Indexed = TypeVar("Indexed", pd.Series, pd.DataFrame)
# A column goes to pandas through Arrow, which has no such numbers.
_BEYOND_ARROW = (nw.Int128, nw.UInt128)


def plain(given: Any) -> Any:
    """A Polars or Arrow table or column as pandas', and a masked array with gaps for its mask."""
    if isinstance(given, list | tuple) and any(map(np.ma.isMaskedArray, given)):
        given = np.ma.stack(given)
    if isinstance(given, np.ma.MaskedArray):
        return _unmasked(given)
    if isinstance(given, pd.Series | Frame):
        return given
    if isinstance(given, pa.RecordBatch | pa.Array):
        return given.to_pandas()
    wrapped = nw.from_native(given, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.Series):
        return _as_series(wrapped)
    if not isinstance(wrapped, nw.DataFrame):
        return given
    if any(dtype in _BEYOND_ARROW for dtype in wrapped.schema.values()):
        return pd.DataFrame({column.name: _as_series(column) for column in wrapped.iter_columns()})
    return wrapped.to_pandas()


def _as_series(column: Any) -> pd.Series:
    series = pd.Series(column.to_list()) if column.dtype in _BEYOND_ARROW else column.to_pandas()
    return series.rename(column.name or None)


def _unmasked(array: np.ma.MaskedArray) -> np.ndarray | pd.DataFrame:
    if array.dtype.names:
        return pd.DataFrame({name: _unmasked(array[name]) for name in array.dtype.names})
    if not np.ma.is_masked(array):
        return array.data
    if array.dtype.kind in "fmM":
        gap = np.array("nan" if array.dtype.kind == "f" else "NaT", array.dtype)
        return np.where(array.mask, gap, array.data)
    return np.ma.filled(array.astype(float if array.dtype.kind in "biu" else object), np.nan)


def index_of(given: Any) -> pd.Index | None:
    return given.index if isinstance(given, pd.Series | Frame) else None


def paired(given: Indexed, name: str, index: pd.Index, owner: str) -> Indexed:
    """`given` in the order of `index`, which is that of `owner`, or by position if it says nothing.

    An index says nothing if the two share no label, or if one only counts rows that the other
    does not have. Rows move only to follow X: without its index, either order could be X's.
    """
    if len(given) != len(index) or given.index.equals(index):
        return given
    own, wanted = _as_text(given.index), _as_text(index)
    if own.equals(wanted) or not own.isin(wanted).any():
        return given.set_axis(index)
    one_counts_rows = _counts_rows(given.index) or _counts_rows(index)
    if len(strays := own.difference(wanted).append(wanted.difference(own))):
        if one_counts_rows:
            return given.set_axis(index)
        _refuse(name, owner, f"only one of them has the label {strays[0]}")
    if own.has_duplicates or wanted.has_duplicates:
        _refuse(name, owner, "they are in another order, and labels repeat")
    if one_counts_rows:
        _refuse(name, owner, "they are in another order, and one may only count the rows")
    if owner != "X":
        _refuse(name, owner, "they are in another order, and X has no index to follow")
    return given.iloc[own.get_indexer(wanted)].set_axis(index)


def _as_text(index: pd.Index) -> pd.Index:
    """The ID 7 of one file is the "7" of another."""
    return index.to_flat_index().map(str)


def _counts_rows(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def _refuse(name: str, owner: str, cause: str) -> NoReturn:
    raise ValueError(
        f"The indexes of `{name}` and `{owner}` differ: {cause}. To pair the rows by label, pass "
        f"`{name}.loc[{owner}.index]`. To pair them by position, pass `{name}.to_numpy()`."
    )
