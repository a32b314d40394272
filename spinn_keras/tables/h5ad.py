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
from spinn_keras.tables.unpacking import naming_damage

_SPARSE = pd.SparseDtype(np.float64, 0)


def read_h5ad(file: IO[bytes], source: str, layers: Iterator[str]) -> Body:
    """The rows' names are a first column with no name. A sparse matrix gives sparse columns."""
    require("anndata", extra="anndata", purpose=f"Reading {source}")
    import h5py
    from anndata.io import read_elem

    damage, silence = (
        naming_damage(source, "AnnData file"),
        warnings.catch_warnings(action="ignore"),
    )
    with damage, silence, h5py.File(file) as store:
        paths = {"X": "X", **{name: f"layers/{name}" for name in store.get("layers", ())}}
        found = {name: store.get(path) for name, path in (paths | {"raw": "raw/X"}).items()}
        held = [name for name, each in found.items() if each and getattr(each, "shape", True)]
        name, parts = held[0] if "X" in held or len(held) == 1 else next(layers, ""), list(store)
        if name in held:
            matrix, genes = found[name], "raw/var" if name == "raw" else "var"
            # Of a sparse matrix, the positions are as many as the values.
            n_cells = matrix.size if hasattr(matrix, "size") else 2 * len(matrix["data"])
            limits.check_size(source, n_cells=n_cells)
            obs, var = read_elem(store["obs"]), read_elem(store[genes])
            X = _frame(read_elem(matrix), (len(obs), len(var)))
            about = obs.reset_index(names=obs.index.name or "", allow_duplicates=True)
            X.insert(0, "", about.iloc[:, 0])
    if name not in held:
        choose = Advice(" Name one with ", Argument("sheet"), ".") if held else ""
        raise ValueError(
            Advice(f"{source} has no matrix X, only {examples(held or parts)}.", choose)
        )
    notes = [] if name == "X" else [f"{source} has no matrix X, so its layer {name!r} was read."]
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
    matrix.data = matrix.data.astype(np.float64, copy=False)
    frame = pd.DataFrame.sparse.from_spmatrix(matrix)
    # In pandas 3.0 alone, the cells that are left out are NaN.
    return frame if (frame.dtypes[:1] == _SPARSE).all() else frame.astype(_SPARSE)
