"""From text to numbers, with the marks that a file has for fractions and thousands."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras.tables.cells import as_texts, in_arrow, is_missing_number

_EXPONENT, _SPACES = r"([eE][+−-]?\d+)?", " '’\u00a0\u2009\u202f"
_OTHER_MARK = bytes.maketrans(b".,", b",.")
_ONES = bytes.maketrans(b"23456789", b"1" * 8)


class Marks(NamedTuple):
    """`decimal` is None where 1,234 may be a fraction. If `grouped`, the other is for thousands."""

    decimal: str | None = "."
    grouped: bool = False


def marks_of(text: pa.Array, separator: str, given: str | None, is_shared: bool) -> Marks:
    """The mark that most fractions use, where any of them could be no count of thousands.

    One that is `given` holds, unless it `is_shared` by several files and is plainly another's.
    """
    # With one digit for all but 0, most numbers share their spelling with many.
    spellings, times = translated(text, _ONES).value_counts().flatten()
    spellings, times = pc.utf8_trim_whitespace(spellings), times.to_numpy()
    found, certain, proven = {}, {}, {}
    for mark, other in (".,", ",."):
        found[mark] = times @ _matches(spellings, rf"[\d{_SPACES}]*[{mark}]\d+{_EXPONENT}")
        both_or_twice = rf"{_grouped(mark)}([{other}]\d+|[{mark}]\d\d\d)"
        proven[other] = times @ _matches(spellings, both_or_twice)
        certain[mark] = found[mark] - times @ _matches(spellings, rf"[1-9]\d?\d?[{mark}]\d\d\d")
    if found[","] and _are_choices(text, separator, found[","]):
        certain[","] = 0
    # Semicolons come from countries where 1.234 is a thousand and more.
    if not separator or (separator != ";" and not proven[","]):
        certain["."] = found["."]
    votes = {mark: certain[mark] + proven[mark] for mark in ".,"}
    has_own_mark = given == separator or (is_shared and any(votes.values()))
    if given and (found[given] or proven[given] or not has_own_mark):
        return Marks(given, grouped=True)
    # Between commas, a quoted "3,1" is more likely a name than a number, if any point stands.
    if votes["."] >= (1 if separator == "," else max(votes[","], 1)):
        # Neither a sheet's numbers, which have no mark, nor a few codes show what 5,125 is.
        is_shown = proven["."] or separator == "," or (separator and found["."] >= found[","])
        return Marks(".", grouped=bool(is_shown) and not votes[","])
    if votes[","]:
        return Marks(",", grouped=bool(proven[","]) and not votes["."])
    return Marks(None if separator == ";" or any(found.values()) else ".")


def _are_choices(text: pa.Array, separator: str, n_fractions: int) -> bool:
    """Whether each fraction with a comma may be two answers to a question, as 1,3 may."""
    # Decimal commas are rare between commas. Elsewhere it takes a few pairs, all in order.
    paired, fewest = (
        (itertools.permutations, 1) if separator == "," else (itertools.combinations, 5)
    )
    pairs = pa.array([f"{first},{second}" for first, second in paired(range(20), 2)], text.type)
    return pc.is_in(text, pairs).true_count == n_fractions >= fewest


def parse_numbers(cells: Any, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """The cells in float64, NaN where there is no number, and which of those are no gap either."""
    flat = cells if isinstance(cells, pd.Series) else pd.Series(np.asarray(cells, object).ravel())
    values, stray = parse_text(in_arrow(as_texts(flat)), marks)
    return values.reshape(cells.shape), stray.reshape(cells.shape)


def parse_text(
    text: pa.StringArray, marks: Marks, is_read: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """As `parse_numbers`, for the cells `is_read`. It is quick if numbers alone end in a digit."""
    with_points = translated(text, _OTHER_MARK) if marks.decimal == "," else text
    last_bytes = pc.binary_slice(text.cast(pa.large_binary()), -1, 2**31).view(pa.large_string())
    is_plain = np.array(pc.ascii_is_decimal(last_bytes)) & is_read & bool(marks.decimal)
    values, is_open = np.full(len(text), np.nan), ~is_plain
    try:  # Arrow converts to the last bit, which pandas does not.
        values[is_plain] = with_points.filter(is_plain).cast(pa.float64())
    except pa.ArrowInvalid:
        is_open[:] = True
    if len(places := np.flatnonzero(is_open & is_read)):
        rest = text.take(places).dictionary_encode()
        parsed = _parse_any(pc.utf8_trim_whitespace(rest.dictionary), marks)
        values[places], is_open[places] = (each[rest.indices.to_numpy()] for each in parsed)
    return values, is_open


def _parse_any(text: pa.StringArray, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    point, other = ",." if marks.decimal == "," else ".,"
    whole = rf"(\d+|{_grouped(_SPACES + other if marks.grouped else _SPACES)})"
    number = rf"({whole}[{point}]?|{whole}?[{point}]\d+)" if marks.decimal else whole
    is_number = _matches(text, f"({number}{_EXPONENT}|(?i:inf(inity)?))")
    digits = pc.if_else(is_number, text, "nan")
    for old, new in ((f"[{other}{_SPACES}]", ""), ("−", "-"), (",", ".")):
        digits = pc.replace_substring_regex(digits, old, new)
    return digits.cast(pa.float64()).to_numpy(), ~(is_missing_number.among(text) | is_number)


def _grouped(marks: str) -> str:
    """Such as 1,234,567, or in India 12,34,567."""
    return rf"[1-9]\d?\d?([{marks}]\d\d\d?)*[{marks}]\d\d\d"


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(text, f"^[+−-]?{pattern}$"))


def translated(text: pa.StringArray, table: bytes) -> pa.StringArray:
    """As `bytes.translate` of each cell, in one pass over them all."""
    valid, offsets, content = text.buffers()
    buffers = [valid, offsets, pa.py_buffer(bytes(content or b"").translate(table))]
    return pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)
