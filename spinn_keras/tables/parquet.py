"""The columns of a Parquet file or of a folder of parts, with the types and the index stored."""

from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from spinn_keras.tables import limits
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.grid import Stored
from spinn_keras.tables.layout import Body
from spinn_keras.tables.table import Table
from spinn_keras.tables.unpacking import naming_damage


def read_parquet(file: IO[bytes] | Path, source: str) -> Body:
    kind = "folder of Parquet parts" if isinstance(file, Path) else "Parquet file"
    with naming_damage(source, kind):
        dataset = pq.ParquetDataset(file)
        parts = [fragment.metadata for fragment in dataset.fragments]
        groups = [part.row_group(i) for part in parts for i in range(part.num_row_groups)]
        n_bytes = sum(group.total_byte_size for group in groups)
        n_cells = sum(group.num_rows * group.num_columns for group in groups)
        # Arrow would fill a column that a part lacks with gaps, or drop one that the first lacks.
        if len({frozenset(part.schema.names) for part in parts}) > 1:
            raise pa.ArrowInvalid("its parts have different columns")
        limits.check_size(source, n_bytes=3 * n_bytes, n_cells=n_cells)
        frame = _with_stored_types(dataset)
    names = list(map(as_text, frame.columns.tolist()))
    return Body(names, Stored(frame), Table.of(source, row_word="row"))


def _with_stored_types(dataset: pq.ParquetDataset) -> pd.DataFrame:
    frame = dataset.read().to_pandas()
    # Arrow restores categories of text, but not those of numbers.
    for column in (dataset.schema.pandas_metadata or {}).get("columns", []):
        if column.get("pandas_type") == "categorical" and column["name"] in frame.columns:
            frame[column["name"]] = frame[column["name"]].astype("category")
    index = frame.index
    if index.names == [None] and isinstance(index, pd.RangeIndex):
        return frame
    stored = index.to_frame().set_axis([name or "" for name in index.names], axis=1)
    # set_index(drop=False) stores a column twice.
    stored = stored.loc[:, ~stored.columns.isin(frame.columns)]
    return pd.concat([part.reset_index(drop=True) for part in (stored, frame)], axis=1)
