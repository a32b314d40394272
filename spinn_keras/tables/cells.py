"""What the text of a cell means: a gap, a number or a label."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "missing", "\\n", "?", "."]
)
# Those of TCGA, as cBioPortal and the GDC give them.
_MISSING |= {"[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "'--"}
# These are real labels beside "Mild" or "+", and gaps only beside numbers.
_NO_NUMBER = _MISSING | {"none", "-", "--", "–", "—"}

_DIGITS = {".": r"(\d+\.?\d*|\.\d+)", ",": r"(\d+,?\d*|,\d+)", None: r"\d+"}
_EXPONENT = r"([eE][+-]?\d+)?"
_DRESSED_NUMBER = re.compile(
    r"[-+−–<>=≤≥~$€£¥('\s]*[.,]?\d[\d.,'’\s]*([eEdD][+-]?\d+)?(\s*[-%$€£)*]|\s+[^\d\s]+)?"
)
_BEYOND_LIMIT = re.compile(
    r"([<>≤≥]=?|below|above|under)\s*([lu]?l?o[dq]|[lm]?dl|(the )?(detection|limit|range).*)"
    r"|b?[lu]?l?o[dq]|bdl|b[lq][lq]|n\.?/?d\.?|oor\s*[<>]?|undetermined|(un|not )detect(ed|able)",
    re.IGNORECASE,
)
# It stands in a workbook's cell, so that only a column that is read is refused.
UNSAVED_FORMULA = "=(no saved value)"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d\d?:\d\d(:\d\d)?"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d+|{_MONTH} \d\d?,? \d{{4}})([T :].*)?",
    re.IGNORECASE,
)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_missing_number(cell: str) -> bool:
    return cell.lower() in _NO_NUMBER


def looks_like_number(cell: str) -> bool:
    """Also true of 1,234.5, 12%, <0.1 and 5 mg, which must not pass for categories."""
    return _DRESSED_NUMBER.fullmatch(cell) is not None


def is_beyond_limit(cell: str) -> bool:
    """Whether it is an assay's word for a value that it could not measure, such as <LOD."""
    return _BEYOND_LIMIT.fullmatch(cell) is not None


def is_name_turned_date(name: str) -> bool:
    """Excel makes 1-Mar, Mar-01 or a whole date of the gene MARCH1."""
    short = re.fullmatch(rf"\d\d?[-. ]+{_MONTH}|{_MONTH}[-. ]\d\d", name, re.IGNORECASE)
    return bool(short) or looks_like_date(name)


def looks_like_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return "" if pd.isna(value) is True else str(value)


def as_label(value: object, decimal: str | None = ".") -> str:
    """One spelling for 1, 1.0 and "1.00", whatever file they came through. "01" stays."""
    text = unicodedata.normalize("NFC", " ".join(as_text(value).split()))
    if decimal and re.fullmatch(rf"-?(0|[1-9]\d*)[{decimal}]\d+", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return text.capitalize() if text.lower() in ("true", "false") else text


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


def parse_numbers(cells: np.ndarray, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The cells in float64, NaN where there is no number, and which of those are no gap either."""
    if cells.strides[0] < cells.strides[-1]:  # Twice as fast in memory order.
        values, stray = parse_numbers(cells.T, decimal)
        return values.T, stray.T
    values, stray = parse_text(pc.utf8_trim_whitespace(_strings(cells)), decimal)
    return values.reshape(cells.shape), stray.reshape(cells.shape)


def parse_text(text: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """As `parse_numbers`. Arrow converts to the last bit, which pandas does not."""
    text = pc.replace_substring(text, "−", "-")
    pattern = rf"^[+-]?({_DIGITS[decimal]}{_EXPONENT}|(?i:inf|infinity))$"
    is_number = pc.match_substring_regex(text, pattern)
    digits = pc.if_else(is_number, text, "nan")
    if decimal == ",":
        digits = pc.replace_substring(digits, ",", ".")
    values = np.array(pc.cast(digits, pa.float64()))
    stray = np.isnan(values)
    others = pc.utf8_lower(text.filter(pc.invert(is_number)))
    stray[stray.copy()] = ~np.array(pc.is_in(others, pa.array(sorted(_NO_NUMBER), text.type)))
    return values, stray


def decimal_mark(blocks: Iterable[pa.Array], separator: str) -> str | None:
    """The mark that most of a file's fractions use. None if all could be thousands instead."""
    found, certain = dict.fromkeys(".,", 0), dict.fromkeys(".,", 0)
    for text, mark in ((text, mark) for text in blocks for mark in ".,"):
        fractions = text.filter(
            pc.match_substring_regex(text, rf"^[+−-]?\d*[{mark}]\d+{_EXPONENT}$")
        )
        doubtful = pc.match_substring_regex(fractions, rf"^[+−-]?[1-9]\d?\d?[{mark}]\d\d\d$")
        found[mark] += len(fractions)
        certain[mark] += doubtful.false_count
    # Between commas, a quoted "3,1" is more likely a name than a number, if any point stands.
    if separator == "," and found["."]:
        return "."
    # Semicolons come from countries where 1.234 is a thousand and more.
    if separator != ";":
        certain["."] = found["."]
    if any(certain.values()):
        return max(certain, key=certain.__getitem__)
    return None if any(found.values()) else "."


def _strings(cells: np.ndarray) -> pa.Array:
    flat = cells.ravel()
    try:
        return pa.array(flat, pa.large_string(), from_pandas=True).fill_null("")
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.array([as_text(cell) for cell in flat], pa.large_string())
