"""What the text of a cell means: a gap, a number or a label."""

import re
import unicodedata

import numpy as np
import pandas as pd

# As the archives of sequences, and QIIME 2, explain a gap.
INSDC_GAPS = ["not applicable", "missing", "not collected", "not provided", "restricted access"]
# The usual words; those of cBioPortal and the GDC; and a spreadsheet's errors, in any language.
_GAPS = (
    r"|na|n/a|n\.a\.|<na>|nan|null|missing|\\n|\?|\."
    r"|\[(not (available|applicable|evaluated)|unknown|pending|discrepancy|completed|null)\]|'--"
    r"|#n[av]|#[^\s#/.][/.][^\s#/.]|#[^\s#]+[!?]|#yok|#getting_data|err:5\d\d"
)
_MISSING = re.compile(f"(?i)^({_GAPS})$")
# These are real labels beside "Mild" or "+", and gaps only beside numbers.
NO_NUMBER = re.compile(
    f"(?i)^({_GAPS}|none|not available|not reported|{'|'.join(INSDC_GAPS)}|-+|–|—)$"
)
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
# What Excel makes of the gene MARCH1, if not a whole date.
SHORT_DATE = re.compile(rf"\d\d?[-. ]+{_MONTH}|{_MONTH}[-. ]\d\d", re.IGNORECASE)
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d\d?:\d\d(:\d\d)?"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d+|{_MONTH} \d\d?,? \d{{4}})([T :].*)?",
    re.IGNORECASE,
)


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_missing_number(cell: str) -> bool:
    return NO_NUMBER.fullmatch(cell) is not None


def looks_like_number(cell: str) -> bool:
    """Also true of 1,234.5, 12%, <0.1 and 5 mg, which must not pass for categories."""
    return _DRESSED_NUMBER.fullmatch(cell) is not None


def is_beyond_limit(cell: str) -> bool:
    """Whether it is an assay's word for a value that it could not measure, such as <LOD."""
    return _BEYOND_LIMIT.fullmatch(cell) is not None


def is_reading(cell: str) -> bool:
    """Whether it stands for a measured value, whether or not it can be read as a number."""
    return looks_like_number(cell) or is_beyond_limit(cell)


def looks_like_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and value == value:
        return str(int(value) if float(value).is_integer() else value)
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
