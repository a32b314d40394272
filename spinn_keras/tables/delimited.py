"""The rows of a text file with separators."""

import codecs
import collections
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import IO, Any

import chardet
import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.layout import Block, Rows, block_of
from spinn_keras.tables.numerals import translated
from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table
from spinn_keras.tables.unpacking import check_size, occurrences, pieces

# In the order that settles a tie: commas also occur in the numbers of the first two kinds.
_SEPARATORS = "\t;,|"
# No text in UTF-8 has this byte.
_END_OF_ROW = b"\xff"
# A table has too few words to tell one country's encoding from another's. ISO 2022 names its own.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
_LIKELY = [*_UNICODE, "iso2022_jp_2", "iso2022_jp_ext", "iso2022_kr", "cp1252"]
_PASS_ENCODING = Advice("pass ", Argument("encoding"), ", such as cp1251 or utf-16-le.")
# GEO quotes each value of these lines, but does not double the quotes within one.
_LOOSE_LINE = re.compile(rb"^!S(eries|ample)_\w+\t.*", re.MULTILINE)


def read_delimited(file: IO[bytes], source: str, request: Request) -> Rows:
    starts, lines, sample, table = [0], [1], b"", Table(source)
    for piece, n_lines in pieces(file, source):
        starts.append(starts[-1] + len(piece))
        lines.append(lines[-1] + n_lines)
        # The first part that is beyond ASCII, or escapes from it, speaks for the file.
        if not sample and (b"\x1b" in piece or not piece.isascii()):
            # UTF-32 ends with a whole unit, and a last accent must not pass for a part of UTF-8.
            sample = piece + (bytes(-len(piece) % 4) if b"\0" in piece else b"\n")
    if (encoding := request.encoding) is None:
        encoding = chardet.detect(sample, max_bytes=1 << 27, include_encodings=_LIKELY)["encoding"]
        if encoding is None:
            raise ValueError(Advice(f"{source} is of no known format. For text, ", _PASS_ENCODING))
        if not encoding.lower().startswith("utf"):
            guess = f"{source} is not in UTF-8, and was read as {encoding}. If names look wrong, "
            table = table.noting(Advice(guess, _PASS_ENCODING))
    fault = f"{source} has bytes that are no {encoding} text. Save it as CSV in UTF-8, or "
    unreadable, shared = ValueError(Advice(fault, _PASS_ENCODING)), pa.PythonFile(file, "r")
    top = shared.read_at(starts[:3][-1], 0)
    try:
        is_old_mac = top.count(b"\r") > 2 * top.count(b"\n")
        if is_old_mac or codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            check_size(source, n_bytes=4 * starts[-1])
            text = shared.read_at(starts[-1], 0).decode(encoding)
            file = io.BytesIO((text.replace("\r", "\n") if is_old_mac else text).encode())
            rows = read_delimited(file, source, replace(request, encoding="utf-8"))
            return rows._replace(outline=table)
    except UnicodeError as error:
        raise unreadable from error
    except LookupError as error:
        raise ValueError(f"There is no text encoding named {encoding!r}.") from error
    separator = _separator(io.TextIOWrapper(io.BytesIO(top), "utf-8-sig", "replace", ""), source)

    def content_of(block: int) -> bytes:
        content = shared.read_at(starts[block + 1] - starts[block], starts[block])
        content = content.removeprefix(codecs.BOM_UTF8)
        if b"!" in content:
            content = _LOOSE_LINE.sub(lambda loose: loose[0].replace(b'"', b""), content)
        if b"\0" in content:
            raise unreadable
        return content if content.endswith(b"\n") else content + b"\n"

    @functools.lru_cache(1)
    def load(block: int) -> Block:
        content, own = content_of(block), np.arange(lines[block], lines[block + 1])
        if (rows := _plain_rows(content, separator)) and len(rows) == len(own):
            return own, rows
        try:
            return _rows(content, separator, lines[block], source)
        except UnicodeError as error:
            raise unreadable from error

    return Rows(load, lines, table, request, separator, content_of)


def read_csv(
    content: bytes, separator: str, types: list[pa.DataType], gaps: list[Any], decimal: str = "."
) -> pa.RecordBatch | None:
    """None if a row or a number does not fit. Arrow neither skips spaces nor minds a lone quote."""
    n_quotes, after_spaces = occurrences(content, b'"'), rb'(^|[%b\n]) +"' % separator.encode()
    is_spaced = n_quotes and b" " in content and b' "' in content
    if separator == " " or n_quotes % 2 or (is_spaced and re.search(after_spaces, content)):
        return None
    named = {str(j): own for j, own in enumerate(types)}
    whole = arrow_csv.ReadOptions(use_threads=False, block_size=len(content), column_names=[*named])
    dialect = arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    cells = arrow_csv.ConvertOptions(column_types=named, null_values=gaps, decimal_point=decimal)
    cells.strings_can_be_null = _END_OF_ROW in gaps
    try:
        table = arrow_csv.read_csv(pa.py_buffer(content), whole, dialect, cells)
    except pa.ArrowInvalid:
        return None
    return table.combine_chunks().to_batches()[0]


def _plain_rows(content: bytes, separator: str) -> pa.ListArray | None:
    """Rows of one line and any length. Arrow gets a cell a line, and a null after each row."""
    mark = separator.encode()
    swap = bytes.maketrans(mark + b"\n\r\0", b"\n" + mark + b"\0\r")
    folded = content.replace(b"\n", mark + _END_OF_ROW + mark).translate(swap)
    if not (found := read_csv(folded, separator, [pa.string()], [_END_OF_ROW])):
        return None
    ends, cells = np.flatnonzero(found[0].is_null()), found[0].drop_null()
    cells = translated(cells, swap) if b'"' in content or b"\r" in content else cells
    return pa.ListArray.from_arrays(np.r_[0, ends - np.arange(len(ends))], cells)


def _rows(content: bytes, separator: str, first_line: int, source: str) -> Block:
    # The csv module takes a space after a closing quote for a fault.
    text = re.sub(rf'" +(?=[{separator.strip(" ")}\r\n]|\Z)', '"', content.decode())
    lines, rows, line = io.StringIO(text), [], first_line
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)

    def holds_rows(cell: str) -> bool:
        """As between two ditto marks, or any two lone quotes in a file of tabs."""
        is_bounded = {cell[:1], cell[-1:]} <= {separator, "\r", "\n"}
        return "\n" in cell and separator in cell and (is_bounded or separator == "\t")

    try:
        for cells in reader:
            if first_line + reader.line_num > line + 1 and any(map(holds_rows, cells)):
                raise csv.Error("the quoted text would take in the next row")
            rows.append((line, cells))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{source} has a quotation mark that is not closed, or a cell that is too long, in "
            f"line {line}: {error}."
        ) from error
    return block_of(rows)


def _separator(lines: Iterable[str], source: str) -> str:
    """The one that cuts the most rows at the top into the same number of cells."""
    text = "".join(top := list(itertools.islice(filter(str.strip, lines), 100)))
    if re.match(r"\s*<(\?xml|!doctype|html|table|meta)", text, re.IGNORECASE):
        raise ValueError(f"{source} is a web page or XML. Open it in Excel, and save it as CSV.")

    def shape(separator: str) -> tuple[int, int]:
        widths: collections.Counter[int] = collections.Counter()
        with contextlib.suppress(csv.Error):
            reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
            widths.update(map(len, filter(any, reader)) if separator in text else ())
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
    return " " if all(" " in line.strip() for line in top) else ","
