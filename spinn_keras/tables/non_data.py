"""Columns that measure nothing: they number the rows, or sum up the other features."""

import itertools
import re

import numpy as np
import pandas as pd

from spinn_keras._utils.frames import is_sparse
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.columns import as_numbers
from spinn_keras.tables.non_samples import MAYBE_SUMMARY, are_summaries
from spinn_keras.tables.table import Table

# With fewer rows, a measurement can count up by chance.
_FEWEST_ROWS = 10
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
_ID_NAME = re.compile(
    r"#|index|idx|level_0|(.*[ _.-])?id|mrn|eid|n[or]\.|row[ _.]?names?"
    r"|(row|record|serial|sample|pat|patient|subject|participant|case)"
    r"[ _.-]?(id|no\.?|nr\.?|num|number)?",
    re.IGNORECASE,
)


def is_unnamed(name: str) -> bool:
    """R and pandas give no name to the column of row names, and make one up on reading it."""
    return _UNNAMED.fullmatch(name) is not None


@np.errstate(all="ignore")
def numbered_ids(table: Table) -> np.ndarray:
    """Which columns hold whole numbers, and have no name, or that of an ID and many values."""
    names = [as_text(name) for name in table.cells.columns.tolist()]
    unnamed = np.array(list(map(is_unnamed, names)), bool)
    found = unnamed | np.array([bool(_ID_NAME.fullmatch(name)) for name in names], bool)
    values, stray = as_numbers(table.only(found))
    are_whole = (np.isnan(values) | (values == values.round())).all(axis=0) & ~stray.any(axis=0)
    n_distinct = pd.DataFrame(values).nunique().to_numpy()
    # An index may also be a score, whose values repeat.
    is_index = [name.lower() == "index" for name in itertools.compress(names, found)]
    fewest = np.where(is_index, max(len(values), _FEWEST_ROWS), _FEWEST_ROWS)
    found[found.copy()] = are_whole & (n_distinct >= np.where(unnamed[found], 1, fewest))
    return found


@np.errstate(all="ignore")
def sorted_columns(table: Table) -> pd.Series:
    """Of each column of whole numbers that only rise or only fall, the share of steps of 1."""
    found = ~is_sparse(table.cells) & (len(table.cells) >= _FEWEST_ROWS)
    for rows in (slice(_FEWEST_ROWS), slice(None)):
        values = as_numbers(table.holding(table.cells.iloc[rows, found]))[0]
        steps = np.diff(values, axis=0)
        are_sorted = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
        found[found.copy()] = (own := are_sorted & (values == values.round()).all(axis=0))
    return pd.Series((abs(steps[:, own]) == 1).sum(axis=0) / len(steps), table.cells.columns[found])


def row_counters(table: Table) -> frozenset[str]:
    """`numbered_ids`, and the columns that count the rows, of which a few may have been deleted."""
    shares = sorted_columns(table)
    return frozenset([*table.cells.columns[numbered_ids(table)], *shares.index[shares >= 0.8]])


def summary_features(table: Table) -> list[str]:
    """The last rows of a transposed table, if they are named as summaries and their values agree.

    A name alone is no sign: Mean and Variance are also features of an image.
    """
    names = table.cells.columns.tolist() if table.column_lines else []
    if not (last := list(itertools.takewhile(MAYBE_SUMMARY.fullmatch, names[::-1]))[::-1]):
        return []
    above, below = np.hsplit(as_numbers(table.holding(table.cells.iloc[:10]))[0], [-len(last)])
    return list(itertools.compress(last, are_summaries(below.T, above.T)))
