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


def matching_rows(data: Table, ids: pd.Series, labels: Table, label_ids: pd.Series) -> np.ndarray:
    """The position in `labels` of each of `ids`, or -1."""
    data.require_distinct(ids)
    labels.require_distinct(label_ids)
    if len(clashes := data.columns[data.are_named(labels.columns.drop(label_ids.name))]):
        raise ValueError(
            f"{data.source} and {labels.source} both have {count(len(clashes), 'column')} named "
            f"{examples(clashes)}. Rename or delete one of each pair."
        )
    if (rows := pd.Index(label_ids).get_indexer(ids)).max() >= 0:
        return rows
    other_key = _other_key(ids, labels)
    for pattern in () if other_key else _STEMS:
        stems = ids.astype(object).str.replace(re.compile(f"^{pattern}$"), r"\1", regex=True)
        if stems.is_unique and (rows := pd.Index(label_ids).get_indexer(stems)).max() >= 0:
            return rows
    fault = (
        f"{data.source} and {labels.source} have no ID in common. The first has "
        f"{examples(ids, 3)}; the second, in column {label_ids.name!r}, {examples(label_ids, 3)}."
    )
    raise ValueError(Advice(fault, other_key or near_miss(ids.tolist(), label_ids.tolist())))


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
