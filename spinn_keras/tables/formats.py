"""From a file of any supported format to its rows, or to a header and the cells below it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spinn_keras.tables import conventions, geo
from spinn_keras.tables.delimited import read_delimited
from spinn_keras.tables.h5ad import read_h5ad
from spinn_keras.tables.layout import Body
from spinn_keras.tables.parquet import read_parquet
from spinn_keras.tables.rows import Rows, top_of
from spinn_keras.tables.unpacking import opened
from spinn_keras.tables.workbooks import WORKBOOKS, read_sheet

FilePath = str | os.PathLike[str]


@contextmanager
def content_of(
    path: FilePath, sheets: Iterator[str], decimal: str | None, encoding: str | None
) -> Iterator[Rows | Body]:
    """Rows of text are still to be read and arranged. A workbook takes the next of `sheets`."""
    place, source = Path(path).expanduser(), str(path)
    if place.is_dir():
        yield read_parquet(place, source)
        return
    with opened(place) as (file, kind):
        if kind == "parquet":
            yield read_parquet(file, source)
        elif kind == "h5ad":
            yield read_h5ad(file, source, sheets)
        elif kind in WORKBOOKS:
            yield _by_convention(read_sheet(file, kind, source, next(sheets, None), decimal))
        else:
            yield _by_convention(read_delimited(file, source, encoding))


def _by_convention(file: Rows) -> Rows:
    top = top_of(file.filled())
    firsts = [cells[0] for _, cells in top] or [""]
    if firsts[0].startswith(("!Series_", "!Sample_", geo.BEGIN)):
        return geo.read_series_matrix(file)
    if any(cell.lower().startswith("#q2:") for cell in firsts):
        return conventions.read_qiime(file, top)
    return conventions.read_gct(file) if firsts[0] in ("#1.2", "#1.3") else file
