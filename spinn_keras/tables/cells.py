"""What the text of a cell means: a gap, a number or a label."""

import re
import unicodedata
from collections.abc import Collection, Iterable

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
NUMBER = r"[ _.-]?(id|no\.?|nr\.?|num|number)?"
names_subject = Pattern(
    rf"(.*[ _.-])?id|mrn|eid|u?subjid|(sample|pat|patient|subject|participant){NUMBER}"
)
numbers_rows = is_unnamed | Pattern(
    rf"#|index|idx|level_0|n[or]\.|row[ _.]?names?|(row|record|serial|case){NUMBER}"
)
# What a sample's column may say that it holds.
AMOUNT = r"(?:signal|intensity?|counts?|[tc]pm|[fr]pkm|methylated|abundance|ibaq|area|height|value)"
# Where a sample's ID holds that of the labels: in a file of reads, or its folder, as featureCounts
# names it; in the barcode of a sample, which begins with the patient's; beside the name of what was
# measured; and in an instrument's file.
_STEMS = (
    r"(?:.*/)?([^/]*?)(?:[._]?(?:Aligned|sorted\w*+|markdup|dedup|out))*+\.[bs]am",
    r"(?:.*/)?([^/]+)/[^/]*\.[bs]am",
    r"(TCGA-\w+-\w+)-.*",
    rf"(?i:(?:[a-z ]+ )?{AMOUNT}[ ._:]+(.+))",
    rf"(?i:(.+?)[ ._](?:peak )?{AMOUNT}(?:-[a-z]+)?)",
    r"(?i:(?:.*[/\\])?(.+?)\.(?:mzx?ml|raw|cel)(?:\.gz| .*)?)",
)
# The rows that HTSeq and STAR add for the reads of no feature. R puts an X before a `_`.
is_counting_total = Pattern(
    r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
# It stands in a workbook's cell, so that only a column that is read is refused.
UNSAVED_FORMULA = "=(no saved value)"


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


def shapes_of(names: Collection[str]) -> pd.Series:
    """With 0 for each run of digits, so that samples such as S7 and S12 are alike."""
    return pd.Series(np.asarray(names), dtype=str).str.replace(r"\d+", "0", regex=True)


def stems_of(id: str) -> list[str]:
    """What is left of it by each way to lengthen an ID: all of it, where that does not apply."""
    return [re.sub(f"^{pattern}$", r"\1", id) for pattern in _STEMS]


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
