"""From a file of any supported format to a table of untyped cells."""

import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from spinn_keras.tables import limits
from spinn_keras.tables.cells import as_text, decimal_mark
from spinn_keras.tables.delimited import read_delimited
from spinn_keras.tables.layout import arrange
from spinn_keras.tables.table import Table
from spinn_keras.tables.workbooks import is_workbook, read_sheet

FilePath = str | os.PathLike[str]


def read_table(path: FilePath, *, sheet: str | None = None) -> pd.DataFrame:
    """A file's cells as stripped text, or for Parquet as they are stored.

    Text keeps IDs and labels as they were written. The index is the line number in the file.
    A title, empty rows, and empty columns with no name are dropped.
    """
    return load_table(path, sheet=sheet).cells


def load_table(path: FilePath, *, sheet: str | None = None, decimal: str | None = None) -> Table:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','. Received: {decimal!r}")
    file, source = Path(path).expanduser(), str(path)
    limits.check_size(source, n_bytes=file.stat().st_size)
    if file.suffix.lower() in (".parquet", ".pq"):
        table = Table(_read_parquet(file), source, row_word="row")
    else:
        if is_workbook(file):
            rows, separator, row_word = read_sheet(file, sheet, decimal), "", "row"
        else:
            (rows, separator), row_word = read_delimited(file), "line"
        cells, notes = arrange(rows, source, row_word)
        if not decimal and (separator == ";" or any("," in "".join(row) for _, row in rows)):
            decimal = decimal_mark(cells.to_numpy(), separator)
        else:
            decimal = decimal or "."
        table = Table(cells, source, decimal, row_word, notes=tuple(notes))
    names = table.cells.columns
    if names.has_duplicates:
        raise ValueError(
            f"{source} has more than one column named {names[names.duplicated()][0]!r}."
        )
    return table


def _read_parquet(path: Path) -> pd.DataFrame:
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
