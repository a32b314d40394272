"""DataFrames with sparse columns."""

import numpy as np
import pandas as pd


def is_sparse(frame: pd.DataFrame) -> np.ndarray:
    """Which columns are sparse, with zeros left out."""
    dtypes = frame.dtypes.tolist()
    return np.array([isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes], bool)


def sparse_throughout(frame: pd.DataFrame) -> pd.DataFrame:
    """If any of its columns of numbers is sparse. scikit-learn would otherwise fill them all."""
    if (sparse := is_sparse(frame)).all() or not sparse.any():
        return frame
    frame = frame.copy(deep=False)
    for place in np.flatnonzero(~sparse).tolist():
        values = frame.iloc[:, place].to_numpy(np.float64, na_value=np.nan)
        frame.isetitem(place, pd.arrays.SparseArray(values, fill_value=0.0))
    return frame
