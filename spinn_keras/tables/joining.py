"""Matching the rows of two tables by ID."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.table import Table, count, examples

# Where a sample's ID holds that of the labels: in a file of reads, or its folder, as featureCounts
# names it; and in the barcode of a sample, which begins with the patient's.
_STEMS = (
    r"(?:.*/)?([^/]*?)(?:[._]?(?:Aligned|sorted\w*+|markdup|dedup|out))*+\.[bs]am",
    r"(?:.*/)?([^/]+)/[^/]*\.[bs]am",
    r"(TCGA-\w+-\w+)-.*",
)


def align(
    data: Table, ids: pd.Series, labels: Table, key: str
) -> tuple[Table, np.ndarray, tuple[str, ...]]:
    """`labels` with a row for each of `ids`, which of those it had, and the IDs left over."""
    label_ids = labels.text(key)
    data.require_distinct(ids)
    labels.require_distinct(label_ids)
    cells = labels.cells.drop(columns=key)
    if len(clashes := cells.columns.intersection(data.columns)):
        raise ValueError(
            f"{data.source} and {labels.source} both have {count(len(clashes), 'column')} named "
            f"{examples(clashes)}. Rename or delete one of each pair."
        )
    rows = pd.Index(label_ids).get_indexer(ids)
    other_key = _other_key(ids, labels) if (rows < 0).all() else ""
    for pattern in () if other_key else _STEMS:
        if (rows < 0).all():
            stems = ids.astype(object).str.replace(re.compile(f"^{pattern}$"), r"\1", regex=True)
            rows = pd.Index(label_ids).get_indexer(stems) if stems.is_unique else rows
    matched = rows >= 0
    if not matched.any():
        fault = (
            f"{data.source} and {labels.source} have no ID in common. The first has "
            f"{examples(ids, 3)}; the second, in column {key!r}, {examples(label_ids, 3)}."
        )
        hint = other_key or near_miss(ids.tolist(), label_ids.tolist())
        raise ValueError(Advice(fault, hint))
    # No line is numbered 0, so an ID without labels gets a row of gaps.
    cells = cells.reindex(np.where(matched, cells.index[rows], 0))
    return labels.holding(cells), matched, tuple(np.delete(label_ids.to_numpy(), rows[matched]))


def _other_key(ids: pd.Series, labels: Table) -> str:
    described, wanted = (labels.annotations or labels).cells, set(ids)
    for name in described.columns[:100]:
        if len(wanted.intersection(map(as_text, described[name]))) > len(wanted) / 2:
            return Advice(f" Its column {name!r} has them: pass ", Argument("labels_id", name), ".")
    return ""


def near_miss(these: Sequence[str], those: Sequence[str]) -> str:
    for simplify, cause in (
        (lambda id: id.lstrip("0"), "leading zeros, which Excel drops unless a column is text"),
        (str.lower, "letter case"),
        (lambda id: re.sub(r"\W", ".", id.removeprefix("X")), "what R changes in a column's name"),
        (lambda id: re.sub(r"^(TCGA-\w+-\w+).*", r"\1", id), "that one names a patient's sample"),
    ):
        simple = {simplify(id): id for id in those}
        for id in these:
            if simplify(id) in simple:
                return f" {id!r} and {simple[simplify(id)]!r} differ only in {cause}."
    return ""
