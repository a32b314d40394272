"""From the text of many cells to numbers, by a file's marks for fractions and thousands."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras.tables.cells import Pattern, as_text, is_missing_number

_EXPONENT, _SPACES = r"([eE][+−-]?\d+)?", " '’\u00a0\u2009\u202f"
_OTHER_MARK = bytes.maketrans(b".,", b",.")


class Marks(NamedTuple):
    """`decimal` is None where 1,234 may be a fraction. If `grouped`, the other is for thousands."""

    decimal: str | None = "."
    grouped: bool = False


def marks_of(text: pa.Array, separator: str) -> Marks:
    """The mark that most fractions use, where any of them could be no count of thousands."""
    text = pc.utf8_trim_whitespace(text)
    found, certain, proven = {}, {}, {}
    for mark, other in (".,", ",."):
        marked = text.filter(pc.match_substring(text, mark))
        found[mark] = _count(marked, rf"[\d{_SPACES}]*[{mark}]\d+{_EXPONENT}")
        # Both marks in one number, or one of them twice.
        proven[other] = _count(marked, rf"{_grouped(mark)}([{other}]\d+|[{mark}]\d\d\d)")
        certain[mark] = found[mark] - _count(marked, rf"[1-9]\d?\d?[{mark}]\d\d\d")
    # Semicolons come from countries where 1.234 is a thousand and more.
    if not separator or (separator != ";" and not proven[","]):
        certain["."] = found["."]
    votes = {mark: certain[mark] + proven[mark] for mark in ".,"}
    # Between commas, a quoted "3,1" is more likely a name than a number, if any point stands.
    if votes["."] >= (1 if separator == "," else max(votes[","], 1)):
        return Marks(".", grouped=not votes[","])
    if votes[","]:
        return Marks(",", grouped=bool(proven[","]) and not votes["."])
    return Marks(None if separator == ";" or any(found.values()) else ".")


def parse_numbers(cells: np.ndarray, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """The cells in float64, NaN where there is no number, and which of those are no gap either."""
    try:
        text = pa.array(cells.ravel(), pa.string(), from_pandas=True).fill_null("")
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        text = pa.array(map(as_text, cells.ravel()), pa.string())
    values, stray = parse_text(text, marks)
    return values.reshape(cells.shape), stray.reshape(cells.shape)


def parse_text(
    text: pa.StringArray, marks: Marks, likely: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """As `parse_numbers`. It is quick if the `likely` cells that end in a digit all are numbers."""
    _, offsets, content = text.buffers()
    if marks.decimal == ",":
        content = pa.py_buffer(content.to_pybytes().translate(_OTHER_MARK))
    pointed = pa.StringArray.from_buffers(len(text), offsets, content, offset=text.offset)
    try:
        ends = np.frombuffer(offsets, np.int32)[text.offset :][: len(text) + 1]
        last = np.frombuffer(content, np.uint8).take(ends[1:] - 1)
        is_plain = (last - ord("0") < 10) & (np.diff(ends) > 0) & likely & bool(marks.decimal)
        # The others are nulls here. Arrow converts to the last bit, which pandas does not.
        parts = (pa.py_buffer(ends), content, pa.array(is_plain).buffers()[1])
        numbers = pa.StringArray.from_buffers(len(text), *parts).cast(pa.float64())
        values, is_open = numbers.to_numpy(zero_copy_only=False, writable=True), ~is_plain
    except (pa.ArrowInvalid, IndexError):
        values, is_open = np.full(len(text), np.nan), np.ones(len(text), bool)
    whole = rf"(\d+|{_grouped(_SPACES + ',' if marks.grouped else _SPACES)})"
    number = rf"({whole}\.?|{whole}?\.\d+)" if marks.decimal else whole
    rest, places = pc.utf8_trim_whitespace(pointed.filter(is_open)), np.flatnonzero(is_open)
    is_number = Pattern(f"[+−-]?({number}{_EXPONENT}|inf(inity)?)").among(rest)
    digits = pc.replace_substring_regex(rest.filter(is_number), f"[,{_SPACES}]", "")
    values[places[is_number]] = pc.replace_substring(digits, "−", "-").cast(pa.float64()).to_numpy()
    is_open[places[is_number]] = False
    is_open[is_open] = ~is_missing_number.among(pc.utf8_trim_whitespace(text.filter(is_open)))
    return values, is_open


def _grouped(marks: str) -> str:
    """Such as 1,234,567, or in India 12,34,567."""
    return rf"[1-9]\d?\d?([{marks}]\d\d\d?)*[{marks}]\d\d\d"


def _count(text: pa.Array, pattern: str) -> int:
    return pc.match_substring_regex(text, f"^[+−-]?{pattern}$").true_count
