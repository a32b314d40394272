"""The rows of a text file with separators."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

import numpy as np
from bs4 import UnicodeDammit

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables import limits
from spinn_keras.tables.layout import TOP_ROWS, Row, Rows
from spinn_keras.tables.unpacking import BLOCK_BYTES

if TYPE_CHECKING:
    from _csv import Reader

# In the order that settles a tie: commas also occur in the numbers of the first two kinds.
_SEPARATORS = "\t;,|"
_TOP_CHARACTERS = 2_000_000
# Unless a byte-order mark says otherwise. The second is Excel's on Windows; the last takes all.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_PASS_ENCODING = Advice("pass ", Argument("encoding"), ", such as cp1251 or utf-16-le.")


def read_delimited(file: IO[bytes], source: str, encoding: str | None) -> Rows:
    counts, sample, notes = np.zeros(256, np.int64), b"", []
    while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
        counts += np.bincount(np.frombuffer(block, np.uint8), minlength=256)
        # The first part beyond ASCII speaks for the file. It is filled up to whole characters.
        sample = sample or (b"" if block.isascii() else block + bytes(-len(block) % 4))
    if encoding is None:
        # Given no bytes, the library logs a complaint.
        encoding = str(UnicodeDammit(sample or b"\n", user_encodings=_ENCODINGS).original_encoding)
        if not encoding.startswith("utf"):
            guess = f"{source} is not in UTF-8, and was read as {encoding}. If names look wrong, "
            notes.append(Advice(guess, _PASS_ENCODING))
    file.seek(0)
    lines, top, size = _lines(file, source, encoding), [], 0
    while size < _TOP_CHARACTERS and (line := next(lines, "")):
        top.append(line)
        size += len(line)
    if top and re.match(r"\s*<(\?xml|!doctype|html|table|meta)", top[0], re.IGNORECASE):
        raise ValueError(f"{source} is a web page or XML. Open it in Excel, and save it as CSV.")
    separator = _separator(top)
    line_ends = max(counts[ord("\n")], counts[ord("\r")])
    limits.check_size(source, n_cells=counts[ord(separator)] + line_ends)
    rows = _rows(itertools.chain(top, lines), separator, source)
    return Rows(rows, source, "line", separator, tuple(notes))


def _lines(file: IO[bytes], source: str, encoding: str) -> Iterator[str]:
    fault = f"{source} is no table in {encoding} text. Save it as CSV in UTF-8, or "
    try:
        with io.TextIOWrapper(file, encoding, newline="") as text:
            for line in text:
                if "\0" in line:
                    raise UnicodeError
                # GEO quotes each value of these lines, but does not double the quotes within one.
                is_loose = line.startswith(("!Series_", "!Sample_")) and "\t" in line
                yield line.replace('"', "") if is_loose else line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(Advice(fault, _PASS_ENCODING)) from error
    except LookupError as error:
        raise ValueError(f"There is no text encoding named {encoding!r}.") from error


def _rows(lines: Iterable[str], separator: str, source: str) -> Iterator[Row]:
    if separator != " ":
        # The csv module takes a space after a closing quote for a fault.
        spaced = re.compile(rf'" +(?=[{separator}\r\n]|\Z)')
        lines = (spaced.sub('"', line) if '" ' in line else line for line in lines)
    reader, line = _reader(lines, separator, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source} has a quotation mark that is not closed, or a cell that is too long, in "
            f"line {line}: {error}."
        ) from error


def _reader(lines: Iterable[str], separator: str, strict: bool) -> "Reader":
    # Unlike pandas, the csv module tells a short row from empty cells, and counts lines on disk.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(top: list[str]) -> str:
    """The one that cuts the most rows at the top into the same number of cells."""

    def shape(separator: str) -> tuple[int, int]:
        widths: collections.Counter[int] = collections.Counter()
        with contextlib.suppress(csv.Error):
            for cells in itertools.islice(filter(any, _reader(top, separator, False)), TOP_ROWS):
                widths[len(cells)] += 1
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    # The header of R's write.table, whose cells may hold any of the others.
    if top and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', top[0]):
        return " "
    shapes = {separator: shape(separator) for separator in _SEPARATORS}
    best = max(shapes, key=lambda separator: shapes[separator][0])
    rows, width = shapes[best]
    # Decimal commas come to at most one a cell.
    if best == ";" and shapes[","] > (rows, width + 1):
        return ","
    if rows:
        return best
    # Spaces, as R writes by default, only if every line has them: names may have some too.
    return " " if all(" " in line for line in filter(None, map(str.strip, top))) else ","
