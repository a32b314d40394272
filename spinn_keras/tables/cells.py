"""What the text of a cell means: a gap, a number or a label."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


class Pattern:
    """A test of a whole cell in any letter case: of one by Python, or of many at once by Arrow."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(f"(?i:^(?:{pattern})$)")

    def __or__(self, other: "Pattern") -> "Pattern":
        return Pattern(f"{self._pattern.pattern}|{other._pattern.pattern}")

    def __call__(self, cell: str) -> bool:
        return self._pattern.fullmatch(cell) is not None

    def among(self, cells: Collection[str]) -> np.ndarray:
        text, pattern = in_arrow(cells), self._pattern.pattern
        if len(text) > 1000:  # Most often none matches, which one search of all shows sooner.
            lines = pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text), in_arrow(["\n"]))
            if pc.match_substring_regex(lines, f"(?m){pattern}")[0].as_py() is False:
                return np.zeros(len(text), bool)
        return np.array(pc.match_substring_regex(text, pattern), bool)


def in_arrow(cells: Collection[str]) -> pa.LargeStringArray:
    text = pa.array(cells, pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


# As the archives of sequences, and QIIME 2, explain a gap.
INSDC_GAPS = ["not applicable", "missing", "not collected", "not provided", "restricted access"]
# The usual words; those of cBioPortal and the GDC; and a spreadsheet's errors, in any language.
is_missing = Pattern(
    r"|na|n/a|n\.a\.|<na>|nan|null|missing|\\n|\?|\."
    r"|\[(not (available|applicable|evaluated)|unknown|pending|discrepancy|completed|null)\]|'--"
    r"|#n[av]|#[^\s#/.][/.][^\s#/.]|#[^\s#]+[!?]|#yok|#getting_data|err:5\d\d"
)
# These are real labels beside "Mild" or "+", and gaps only beside numbers. C writes the last.
is_missing_number = is_missing | Pattern(
    rf"none|not available|not reported|{'|'.join(INSDC_GAPS)}|-+|–|—|[+-]?nan(\(\w*\))?"
)
# Also 1,234.5, 12%, <0.1 and 5 mg, which must not pass for categories.
looks_like_number = Pattern(
    r"[-+−–<>=≤≥~$€£¥('\s]*[.,]?\d[\d.,'’\s]*([ed][+-]?\d+)?(\s*[-%$€£)*]|\s+[^\d\s]+)?"
)
# An assay's word for a value that it could not measure, such as <LOD.
is_beyond_limit = Pattern(
    r"([<>≤≥]=?|below|above|under)\s*([lu]?l?o[dq]|[lm]?dl|(the )?(detection|limit|range).*)"
    r"|b?[lu]?l?o[dq]|bdl|b[lq][lq]|n\.?/?d\.?|oor\s*[<>]?|undetermined|(un|not )detect(ed|able)"
)
# A measured value, whether or not it can be read as a number.
is_reading = looks_like_number | is_beyond_limit
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
looks_like_date = Pattern(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d\d?:\d\d(:\d\d)?"
    rf"|PT\d+H\d+M[\d.]+S|\d\d?[- ]?{MONTH}[- ]?\d\d+|{MONTH} \d\d?,? \d{{4}})([T :].*)?"
)
# R and pandas give no name to the column of row names, and make one up on reading it.
is_unnamed = Pattern(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
# The rows that HTSeq and STAR add for the reads of no feature. R puts an X before a `_`.
is_counting_total = Pattern(
    r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
# It stands in a workbook's cell, so that only a column that is read is refused.
UNSAVED_FORMULA = "=(no saved value)"
_EXPONENT, _SPACES = r"([eE][+−-]?\d+)?", " '’\u00a0\u2009\u202f"
_OTHER_MARK = bytes.maketrans(b".,", b",.")
_ONES = bytes.maketrans(b"23456789", b"1" * 8)


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and value == value:
        return str(int(value) if float(value).is_integer() else value)
    return "" if pd.isna(value) is True else str(value)


def as_texts(cells: pd.Series) -> pd.Series:
    """`as_text` of each. Text stays in Arrow, where pandas holds it there."""
    if pd.api.types.infer_dtype(cells) != "string":
        return pd.Series(list(map(as_text, cells.tolist())), cells.index, str, cells.name)
    # Most IDs have no space and nothing beyond ASCII, which one look at their bytes shows.
    content = in_arrow(text := cells.fillna("").astype(str)).buffers()[2]
    return text if (np.frombuffer(content or b"", np.int8) > 32).all() else text.str.strip()


def as_label(value: object, decimal: str | None = ".") -> str:
    """One spelling for 1, 1.0 and "1.00", whatever file they came through. "01" stays."""
    text = unicodedata.normalize("NFC", " ".join(as_text(value).split()))
    if decimal and re.fullmatch(rf"-?(0|[1-9]\d*)[{decimal}]\d+", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return text.capitalize() if text.lower() in ("true", "false") else text


def in_any_case(names: pd.Index, wanted: Iterable[str | None]) -> np.ndarray:
    """Which `names` are among the `wanted`. Arrow can fold the case only of ASCII."""
    if not (keys := {name.casefold() for name in wanted if name}):
        return np.zeros(len(names), bool)
    text = in_arrow(names)
    found = np.array(pc.is_in(pc.ascii_lower(text), pa.array(keys, text.type)))
    beyond = ~np.array(pc.string_is_ascii(text))
    found[beyond] = [name.casefold() in keys for name in names[beyond].tolist()]
    return found


def case_twins(labels: list[str]) -> tuple[str, str] | None:
    """The first two of these distinct labels that differ only in case, width or a last period."""
    seen: dict[str, str] = {}
    lowered = {label.lower() for label in labels}
    are_codes = any(set(pair) <= lowered for pair in ("mf", "yn", "tf"))
    for label in labels:
        plain = unicodedata.normalize("NFKC", label).lower().rstrip(".")
        # Alleles and genotypes do differ by case alone: A and a, or AA, Aa and aa.
        if (are_codes or len(set(plain)) > 1) and seen.setdefault(plain, label) != label:
            return seen[plain], label
    return None


class Marks(NamedTuple):
    """`decimal` is None where 1,234 may be a fraction. If `grouped`, the other is for thousands."""

    decimal: str | None = "."
    grouped: bool = False


def marks_of(text: pa.Array, separator: str) -> Marks:
    """The mark that most fractions use, where any of them could be no count of thousands."""
    # With one digit for all but 0, most numbers share their spelling with many.
    spellings, times = translated(text, _ONES).value_counts().flatten()
    spellings, times = pc.utf8_trim_whitespace(spellings), times.to_numpy()
    found, certain, proven = {}, {}, {}
    for mark, other in (".,", ",."):
        found[mark] = times @ _matches(spellings, rf"[\d{_SPACES}]*[{mark}]\d+{_EXPONENT}")
        both_or_twice = rf"{_grouped(mark)}([{other}]\d+|[{mark}]\d\d\d)"
        proven[other] = times @ _matches(spellings, both_or_twice)
        certain[mark] = found[mark] - times @ _matches(spellings, rf"[1-9]\d?\d?[{mark}]\d\d\d")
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
