"""AnnData's file: the matrix `X` or a layer, and the table `obs` about its rows."""

import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.extras import require
from spinn_keras.tables import limits
from spinn_keras.tables.grid import Stored
from spinn_keras.tables.layout import Body
from spinn_keras.tables.table import Table, examples


def read_h5ad(file: IO[bytes], source: str, layers: Iterator[str]) -> Body:
    """The rows' names are a first column with no name. A sparse matrix gives sparse columns."""
    require("anndata", extra="anndata", purpose=f"Reading {source}")
    import h5py
    from anndata.io import read_elem

    try:
        with h5py.File(file) as store, warnings.catch_warnings(action="ignore"):
            paths = {"X": "X", **{name: f"layers/{name}" for name in store.get("layers", ())}}
            found = {name: store.get(path) for name, path in (paths | {"raw": "raw/X"}).items()}
            held = [name for name, each in found.items() if each and getattr(each, "shape", True)]
            name = held[0] if "X" in held or len(held) == 1 else next(layers, "")
            parts = list(store)
            if name in held:
                matrix, genes = found[name], "raw/var" if name == "raw" else "var"
                # Of a sparse matrix, the positions are as many as the values.
                n_cells = matrix.size if hasattr(matrix, "size") else 2 * len(matrix["data"])
                limits.check_size(source, n_cells=n_cells)
                obs, var = read_elem(store["obs"]), read_elem(store[genes])
                X = _frame(read_elem(matrix), (len(obs), len(var)))
    except (MemoryError, limits.TooLargeError):
        raise
    except Exception as error:  # The library has no error class for a faulty file.
        raise ValueError(f"{source} is damaged, or no AnnData file: {error}") from error
    if name not in held:
        choose = Advice(" Name one with ", Argument("sheet"), ".") if held else ""
        raise ValueError(
            Advice(f"{source} has no matrix X, only {examples(held or parts)}.", choose)
        )
    notes = [] if name == "X" else [f"{source} has no matrix X, so its layer {name!r} was read."]
    if X.empty:
        raise ValueError(f"{source} has no rows of data.")
    about = obs.reset_index(names=obs.index.name or "", allow_duplicates=True)
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        X.insert(0, "", about.iloc[:, 0])
    header = ["", *var.index.astype(str).str.strip().tolist()]
    return Body(header, Stored(X), Table.of(source, notes, "row").described_by(about), False)


def _frame(matrix: Any, shape: tuple[int, int]) -> pd.DataFrame:
    if matrix.shape != shape:
        raise ValueError("its matrix does not fit obs and var")
    if not issparse(matrix):
        return pd.DataFrame(matrix, copy=False)
    # SciPy trusts the positions, and a wrong one would end the process.
    matrix.check_format()
    matrix = matrix.tocsc()
    matrix.sum_duplicates()
    # From pandas 3 on, the cells that are left out would be NaN.
    return pd.DataFrame.sparse.from_spmatrix(matrix).astype(pd.SparseDtype(np.float64, 0))
