"""AnnData's file: the matrix `X`, and the table `obs` about its rows."""

import warnings
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, issparse

from spinn_keras._utils.extras import require
from spinn_keras.tables import limits
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.grid import Stored
from spinn_keras.tables.layout import Body


def read_h5ad(file: IO[bytes], source: str) -> Body:
    """The rows' names are a first column with no name. A sparse matrix gives sparse columns."""
    require("anndata", extra="anndata", purpose=f"Reading {source}")
    import h5py
    from anndata.io import read_elem

    def n_values(part: Any) -> int:
        if isinstance(part, h5py.Dataset):
            return int(part.size)
        # Of a sparse matrix, the positions are as many as the values.
        return sum(n_values(each) for name, each in part.items() if name != "indices")

    try:
        with h5py.File(file) as store, warnings.catch_warnings(action="ignore"):
            parts = [store[name] for name in ("X", "obs", "var")]
            if (n_cells := sum(map(n_values, parts))) <= limits.MAX_CELLS:
                matrix, obs, var = map(read_elem, parts)
                X = _frame(matrix).set_axis(obs.index).set_axis(var.index, axis=1)
    except MemoryError:
        raise
    except Exception as error:  # The library has no error class for a faulty file.
        raise ValueError(
            f"{source} is damaged, or no AnnData file with X, obs and var: {error}"
        ) from error
    limits.check_size(source, n_cells=n_cells)
    if X.empty:
        raise ValueError(f"{source} has no rows of data.")
    about = obs.reset_index(names=obs.index.name or "", allow_duplicates=True)
    cells = pd.concat([about.iloc[:, :1], X.reset_index(drop=True)], axis=1)
    return Body(
        ["", *map(as_text, X.columns.tolist())],
        Stored(cells),
        pd.RangeIndex(1, len(X) + 1),
        source,
        about_samples=about,
        features_in_rows=False,
    )


def _frame(matrix: Any) -> pd.DataFrame:
    if not issparse(matrix):
        return pd.DataFrame(matrix, copy=False)
    # SciPy trusts the positions, and a wrong one would end the process.
    matrix.check_format()
    matrix = csc_array(matrix, dtype=np.float64)
    matrix.sum_duplicates()
    # Not DataFrame.sparse.from_spmatrix: from pandas 3 on, its zeros become NaN.
    columns = (matrix[:, j : j + 1] for j in range(matrix.shape[1]))
    return pd.DataFrame(dict(enumerate(map(pd.arrays.SparseArray.from_spmatrix, columns))))
