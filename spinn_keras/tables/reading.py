"""From a file of any supported format to a table of untyped cells."""

import os
from pathlib import Path

import pandas as pd

from spinn_keras.tables import limits
from spinn_keras.tables.cells import decimal_mark
from spinn_keras.tables.delimited import read_delimited
from spinn_keras.tables.layout import arrange
from spinn_keras.tables.parquet import is_parquet, read_parquet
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
    if is_parquet(file):
        table = Table(read_parquet(file), source, row_word="row")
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
