"""The columns of a Parquet file, with the types and the index that it stores."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from spinn_keras.tables import limits
from spinn_keras.tables.cells import as_text


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path) as file:
            about = file.metadata
            n_bytes = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            limits.check_size(path, n_bytes=n_bytes, n_cells=about.num_rows * about.num_columns)
            frame = file.read().to_pandas()
            written = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is damaged or no Parquet file: {error}") from error
    if frame.empty:
        raise ValueError(f"{path} has no rows of data.")
    # Arrow restores categories of text, but not those of numbers.
    for column in written:
        if column.get("pandas_type") == "categorical" and column["name"] in frame.columns:
            frame[column["name"]] = frame[column["name"]].astype("category")
    index = frame.index
    if index.names != [None] or not isinstance(index, pd.RangeIndex):
        stored = index.to_frame().set_axis([name or "" for name in index.names], axis=1)
        # set_index(drop=False) stores a column twice.
        stored = stored.loc[:, ~stored.columns.isin(frame.columns)]
        frame = pd.concat([part.reset_index(drop=True) for part in (stored, frame)], axis=1)
    rows = pd.RangeIndex(1, len(frame) + 1)
    return frame.set_axis(rows).set_axis([as_text(name) for name in frame.columns], axis=1)
