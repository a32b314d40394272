"""The rows of a text file with separators, compressed or not."""

import bz2
import collections
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from spinn_keras.tables import limits
from spinn_keras.tables.layout import TOP_ROWS, Row

if TYPE_CHECKING:
    from _csv import Reader

# In the order that settles a tie: commas also occur in the numbers of the first two kinds.
_SEPARATORS = "\t;,|"


def read_delimited(path: Path) -> tuple[list[Row], str]:
    """The rows of the file, and the separator between their cells."""
    data = _unpacked(path)
    try:
        if b"\0" in data:
            raise UnicodeError
        separator = _separator(data)
        line_ends = max(data.count(b"\n"), data.count(b"\r"))
        limits.check_size(path, n_cells=data.count(separator.encode()) + line_ends)
        if separator != " ":
            # The csv module takes a space after a closing quote for a fault.
            data = re.sub(rb'" +(?=[%b\r\n]|\Z)' % separator.encode(), b'"', data)
        return list(_rows(data, separator, path)), separator
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error


def _rows(data: bytes, separator: str, source: object) -> Iterator[Row]:
    reader = _reader(data, separator, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, list(map(str.strip, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source} has a quotation mark that is not closed, or a cell that is too long, in "
            f"line {line}: {error}."
        ) from error


def _reader(data: bytes, separator: str, strict: bool) -> "Reader":
    # Unlike pandas, the csv module tells a short row from empty cells, and counts lines on disk.
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
    return csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(data: bytes) -> str:
    """The one that cuts the most rows at the top into the same number of cells."""
    top = data[: data.find(b"\n", 2_000_000) + 1 or None]

    def shape(separator: str) -> tuple[int, int]:
        if separator.encode() not in top:
            return 0, 0
        widths: collections.Counter[int] = collections.Counter()
        with contextlib.suppress(csv.Error):
            for cells in itertools.islice(filter(any, _reader(top, separator, False)), TOP_ROWS):
                widths[len(cells)] += 1
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    shapes = {separator: shape(separator) for separator in _SEPARATORS}
    best = max(shapes, key=lambda separator: shapes[separator][0])
    rows, width = shapes[best]
    # Decimal commas come to at most one a cell.
    if best == ";" and shapes[","] > (rows, width + 1):
        return ","
    if rows:
        return best
    # Spaces, as R writes by default, only if every line has them: names may have some too.
    lines = [line.strip() for line in top.splitlines() if line.strip()]
    return " " if all(b" " in line for line in lines) else ","


def _only_member(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        if len(archive.namelist()) != 1:
            raise ValueError(f"{path} must hold just one file, the table.")
        return archive.open(archive.namelist()[0])


_OPENERS: dict[str, Callable[..., IO[bytes] | io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _unpacked(path: Path) -> bytes:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            data = file.read(limits.MAX_BYTES + 1)
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from error
    limits.check_size(path, n_bytes=len(data))
    return data
