"""Files that store their cells with types, and so have no layout to find: Parquet and AnnData."""

import warnings
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import issparse

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.extras import require
from spinn_keras._utils.phrases import examples
from spinn_keras._utils.sparse_table import SparseTable
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.grid import Stored
from spinn_keras.tables.table import Table
from spinn_keras.tables.unpacking import SoundFileError, check_size, naming_damage


def read_parquet(file: IO[bytes] | Path, source: str) -> Stored:
    kind = "folder of Parquet parts" if isinstance(file, Path) else "Parquet file"
    with naming_damage(source, kind):
        frame = _with_stored_types(_read_parts(file, source))
    index = [name or "" for name in frame.index.names]
    is_stored = any(index) or not isinstance(frame.index, pd.RangeIndex)
    # set_index(drop=False) stores a column twice.
    frame = frame.drop(columns=frame.index.names, errors="ignore")
    frame = frame.reset_index(drop=not is_stored, names=index, allow_duplicates=True)
    if frame.columns.empty:
        raise ValueError(f"{source} has no columns.")
    idle = {as_text(name): "stored as the index" for name in index if name}
    return Stored(frame.columns.tolist(), frame, Table(source, row_word="row", idle=idle))


def _read_parts(file: IO[bytes] | Path, source: str) -> pa.Table:
    dataset = pq.ParquetDataset(file)
    parts = [fragment.metadata for fragment in dataset.fragments]
    groups = [part.row_group(i) for part in parts for i in range(part.num_row_groups)]
    n_cells = sum(part.num_rows * part.num_columns for part in parts)
    check_size(source, 3 * sum(group.total_byte_size for group in groups), n_cells)
    # Left to itself, Arrow gives every part the columns and the types of the first.
    if len({frozenset(part.schema.names) for part in parts}) > 1:
        raise SoundFileError(f"{source} has parts with different columns.")
    schemas = [dataset.schema, *(fragment.physical_schema for fragment in dataset.fragments)]
    try:
        widest = pa.unify_schemas(schemas, promote_options="permissive")
        return pq.read_table(file, schema=widest, partitioning=dataset.partitioning)
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise SoundFileError(f"{source} has parts with different types. {error}.") from error


def _with_stored_types(table: pa.Table) -> pd.DataFrame:
    # Beside a gap, pandas' usual whole numbers become floats, in which long IDs lose their digits.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    largest = (pc.max(pc.abs(own)).as_py() or 0 for own in table.columns if own.type in exact)
    frame = table.to_pandas(types_mapper=exact.get if max(largest, default=0) > 2**53 else None)
    # Arrow restores categories of text, but not those of numbers.
    for column in (table.schema.pandas_metadata or {}).get("columns", []):
        if column.get("pandas_type") == "categorical" and column["name"] in frame.columns:
            frame[column["name"]] = frame[column["name"]].astype("category")
    return frame


def read_h5ad(file: IO[bytes], source: str, layers: list[str]) -> Stored:
    """The matrix `X` or a layer, after the rows' names. A sparse one stays as it is stored."""
    require("anndata", extra="anndata", purpose=f"Reading {source}")
    import h5py
    from anndata.io import read_elem

    silence = warnings.catch_warnings(action="ignore")
    with silence, naming_damage(source, "AnnData file"), h5py.File(file) as store:
        found = {"X": store.get("X"), **store.get("layers", {}), "raw": store.get("raw/X")}
        held = [name for name, each in found.items() if each and getattr(each, "shape", True)]
        name = held[0] if "X" in held or len(held) == 1 else ""
        # A name that is no layer's is left for a workbook of labels.
        name = layers.pop(0) if layers and layers[0] in held else name
        if name not in held:
            parts = held or list(store.get("obsm", ())) or list(store)
            hint = Advice(" Name one with ", Argument("sheet"), ".") if held else ""
            raise SoundFileError(Advice(f"{source} has no matrix X, only {examples(parts)}.", hint))
        matrix, genes = found[name], "raw/var" if name == "raw" else "var"
        values = matrix if hasattr(matrix, "size") else matrix["data"]
        check_size(source, n_cells=values.size)
        matrix, obs, var = map(read_elem, (matrix, store["obs"], store[genes]))
        if matrix.shape != (len(obs), len(var)):
            raise ValueError("its matrix does not fit obs and var")
        if issparse(matrix):
            matrix.check_format()  # SciPy trusts positions: a wrong one ends the process.
    obs = obs.astype(dict.fromkeys(obs.select_dtypes("integer"), object))  # For long IDs.
    about = obs.reset_index(names=obs.index.name or "", allow_duplicates=True)
    ids, places = about.iloc[:, :1], pd.RangeIndex(len(var) + 1)
    if issparse(matrix):
        X = SparseTable(matrix, ids, places, places > 0)
    else:
        X = pd.concat([ids, pd.DataFrame(matrix, copy=False)], axis=1)
    notes = () if name == "X" else (f"Read the layer {name!r} of {source}.",)
    outline = Table(source, row_word="row", notes=notes).described_by(about)
    return Stored(["", *var.index.tolist()], X, outline)
