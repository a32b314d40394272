"""What is done alike to a DataFrame, whose columns may be sparse, and to a `SparseTable`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack, vstack

from spinn_keras._utils.sparse_table import SparseTable

Frame: TypeAlias = pd.DataFrame | SparseTable

_WIDE = 10_000


def is_sparse(frame: Frame) -> np.ndarray:
    """Which columns are sparse, with zeros left out."""
    if isinstance(frame, SparseTable):
        return frame.is_stored
    return has_dtype(frame, lambda own: isinstance(own, pd.SparseDtype) and own.fill_value == 0)


def has_dtype(frame: Frame, test: Callable[[Any], bool]) -> np.ndarray:
    """Which columns pass. Thousands in a row share one dtype, which is tested once."""
    if frame.shape[1] >= _WIDE and is_one_array(frame):
        return np.full(frame.shape[1], test(np.dtype(np.float64)))
    runs = [list(run) for _, run in itertools.groupby(frame.dtypes.tolist())]
    return np.array([test(run[0]) for run in runs], bool).repeat(np.array([*map(len, runs)], int))


def is_one_array(frame: Frame) -> bool:
    """Of float64, so that `to_numpy` needs no copy. This is quicker than to list many dtypes."""
    if isinstance(frame, SparseTable) or frame.empty:
        return False
    are_floats = (frame.iloc[:0, :: frame.shape[1] // 10 + 1].dtypes == np.float64).all()
    return are_floats and np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1].to_numpy())


def is_category(frame: Frame) -> np.ndarray:
    return has_dtype(frame, lambda own: isinstance(own, pd.CategoricalDtype))


def count_gaps(frame: Frame) -> np.ndarray:
    """In each column. pandas' own `count` loops over the columns of a table of several dtypes."""
    if isinstance(frame, SparseTable):
        return len(frame) - frame.count().to_numpy()
    return np.count_nonzero(frame.isna().to_numpy(), axis=0)


def as_dense(given: Any) -> Any:
    return given.to_dense() if isinstance(given, SparseTable) else given


def heading(given: Any) -> Any:
    """What shows scikit-learn the names of the columns, which it reads only from a DataFrame."""
    if not isinstance(given, SparseTable):
        return given
    return pd.DataFrame(np.empty((0, given.shape[1])), columns=given.columns)


def matrix_if_sparse(frame: Frame) -> pd.DataFrame | csr_array:
    """If any of its columns of numbers is sparse. scikit-learn would otherwise fill them all."""
    return _sparse_table(frame).to_scipy() if is_sparse(frame).any() else frame


def side_by_side(frames: Sequence[Frame]) -> Frame:
    """They have one index. A matrix is copied only to join another, or to leave out a part."""
    matrices = [each.stored() for each in frames if isinstance(each, SparseTable)]
    if not matrices:
        return pd.concat(frames, axis=1)
    stored = [is_sparse(each) & isinstance(each, SparseTable) for each in frames]
    others = [each.iloc[:, ~own] for each, own in zip(frames, stored, strict=True)]
    return SparseTable(
        hstack(matrices, "csr") if matrices[1:] else matrices[0],
        pd.concat(others, axis=1),
        frames[0].columns.append([each.columns for each in frames[1:]]),
        np.concatenate(stored),
    )


def one_below_another(frames: Sequence[Frame]) -> Frame:
    """They have the same columns. One that is sparse in any of them stays so."""
    stored = np.any([is_sparse(each) for each in frames], axis=0)
    if not stored.any():
        return pd.concat(frames)
    matrix = vstack([_sparse_table(each.iloc[:, stored]).to_scipy() for each in frames], "csr")
    others = pd.concat([each.iloc[:, ~stored] for each in frames])
    return SparseTable(matrix, others, frames[0].columns, stored)


def _sparse_table(frame: Frame) -> SparseTable:
    if isinstance(frame, SparseTable):
        return frame
    stored = is_sparse(frame)
    matrix = frame.iloc[:, stored].sparse.to_coo() if stored.any() else (len(frame), 0)
    return SparseTable(csr_array(matrix), frame.iloc[:, ~stored], frame.columns, stored)
