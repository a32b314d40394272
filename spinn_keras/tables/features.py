"""Which columns measure nothing, and what an analyst should hear about the others."""

import itertools

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame, count_gaps, is_category, is_sparse
from spinn_keras._utils.phrases import count, examples
from spinn_keras.tables import cells
from spinn_keras.tables.columns import as_numbers
from spinn_keras.tables.likeness import FEWEST, are_commonplace, are_summaries
from spinn_keras.tables.non_samples import may_be_summary, names_summary
from spinn_keras.tables.table import Table

COUNTER, SORTED = "with nothing but numbers for the rows", "sorted"
_MARGIN = 5
_names_id = cells.numbers_rows | cells.names_subject
_may_be_idle = _names_id | cells.is_counting_total
# What Excel makes of the gene MARCH1, if not a whole date.
_is_short_date = cells.Pattern(rf"\d\d?[-. ]+{cells.MONTH}|{cells.MONTH}[-. ]\d\d")
_is_date = cells.looks_like_date | _is_short_date


def idle_columns(table: Table) -> dict[str, str]:
    """Each with its cause. Those that are only `SORTED` stay features."""
    named = table.only(_may_be_idle.among(table.columns))
    names, ids = named.columns, named.columns[numbered_ids(named)]
    may_count = ~is_sparse(table.cells) & (len(table.cells) >= FEWEST)
    is_sorted, values = _whole_numbers(table, may_count, in_order=True)
    # A few rows may have been deleted.
    counts_rows = (abs(np.diff(values, axis=0)) == 1).sum(axis=0) >= 0.8 * (len(values) - 1)
    # Amid the rows of a matrix, Pat or Eid is a gene.
    if table.column_lines is not None or table.annotations:
        ids = ids[ids.isin([*table.columns[:_MARGIN], *table.columns[-_MARGIN:]])]
    found = {
        "with a total of the counting tool": names[cells.is_counting_total.among(names)],
        "with a summary of the features": _summaries(table),
        "with no name before the others": {""}.intersection(table.columns[:1]),
        COUNTER: [*ids, *table.columns[is_sorted][counts_rows]],
    }
    causes = {name: cause for cause, own in found.items() for name in own}
    return dict.fromkeys(table.columns[is_sorted], SORTED) | table.idle | causes


def numbered_ids(table: Table) -> np.ndarray:
    """Which columns hold whole numbers, and have no name, or that of an ID and many values."""
    names = table.columns.map(str) if table.columns.dtype != "str" else table.columns
    found, values = _whole_numbers(table, _names_id.among(names), in_order=False)
    fewest = np.where(cells.is_unnamed.among(names[found]), 1, FEWEST)
    # An index may also be a score, whose values repeat.
    fewest[cells.Pattern("index").among(names[found])] = max(len(values), FEWEST)
    found[found.copy()] = pd.DataFrame(values).nunique().to_numpy() >= fewest
    return found


def is_better_key(table: Table, name: str, ids: pd.Index) -> bool:
    """Than the first column, which numbers the rows. Ages or days may equal some IDs by chance."""
    by_row, own = (ids.isin(table.text(each)).sum() for each in (table.columns[0], name))
    if _holds_ids(table, name):
        return own > 0
    # Numbers with no name are not the user's, and so lose a tie.
    is_ahead = own >= by_row if cells.is_unnamed(table.columns[0]) else own > by_row
    return is_ahead and own > min(len(ids), len(table.cells)) / 2


def require_sure_key(table: Table, key: str, flag: str) -> None:
    """For a key that no flag names. Numbers for the rows would give patients each other's data."""
    if table.idle.get(key) != COUNTER or cells.names_subject(key):
        return
    is_named, numbers = cells.names_subject.among(table.columns), table.text(key)
    for name in [*table.columns[is_named], *table.columns[1:2]]:
        ids = table.text(name)
        is_reordering = ids.isin(numbers).mean() > 0.5 and (ids != numbers).any()
        if ids.is_unique and (is_reordering or _holds_ids(table, name)):
            fault = f"The first column of {table.source} seems to number its rows. To join by "
            others = ", or else ", Argument(flag, key), "."
            raise ValueError(Advice(fault, f"{name!r}, pass ", Argument(flag, name), *others))


def _holds_ids(table: Table, name: str) -> bool:
    return cells.names_subject(name) or not cells.is_reading.among(table.text(name)).any()


def _whole_numbers(
    table: Table, found: np.ndarray, in_order: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the `found` columns hold them, and their values. A few rows rule out most."""
    for n_rows in (FEWEST, len(table.cells)):
        values, stray = as_numbers(table.holding(table.cells.iloc[:n_rows]).only(found))
        own = ~(stray | (values > np.floor(values))).any(axis=0)
        if in_order:
            own &= (values[1:] > values[:-1]).all(axis=0) | (values[1:] < values[:-1]).all(axis=0)
        found[found.copy()] = own
    return found, values[:, own]


def _summaries(table: Table) -> list[str]:
    """The outer rows of a transposed table. By name alone, Mean could be a feature of an image."""
    ends = table.columns, reversed(table.columns)
    outer = [name for end in ends for name in itertools.takewhile(may_be_summary, end)]
    if table.column_lines is None or not outer:
        return []
    values, is_outer = as_numbers(table.holding(table.cells.iloc[:10]))[0].T, table.are_named(outer)
    names, rows, others = table.columns[is_outer], values[is_outer], values[~is_outer]
    is_telling = names_summary.among(names) | ~are_commonplace(rows, others)
    return names[are_summaries(rows, others) & is_telling].tolist()


def describe_gaps(X: Frame, source: str) -> list[str]:
    if not (gaps := count_gaps(X)).any():
        return []
    amount = f"{count(gaps.sum(), 'missing cell')}, in {count(len(gaps[gaps > 0]), 'feature')}"
    most = f"{gaps.max():,} of {count(len(X), 'row')}, in {X.columns[gaps.argmax()]!r}"
    return [f"{source} has {amount}; the most, {most}."]


def describe_categories(X: Frame) -> list[str]:
    names = X.columns[is_category(X)]
    listed = [f"{name} ({examples(X[name].cat.categories, 4)})" for name in names[:10]]
    more = f"; and {len(names) - 10:,} more columns" if len(names) > 10 else ""
    return [f"Read as categories: {'; '.join(listed)}{more}."] if listed else []


def describe_dates(names: pd.Index) -> list[str]:
    """Where most of the names are dates, they are meant to be."""
    dates = names[_is_date.among(names)]
    finding = (
        f"Excel seems to have turned the names of {count(len(dates), 'feature')} into dates, as it "
        f"does MARCH1 and SEPT2: {examples(dates)}. Take the names from the original file."
    )
    return [finding] if 0 < len(dates) <= len(names) / 2 else []
