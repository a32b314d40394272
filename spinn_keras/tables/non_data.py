"""Columns that only number the rows, and rows that only sum up the others."""

import itertools
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras.tables.cells import as_text
from spinn_keras.tables.columns import as_numbers, is_sparse
from spinn_keras.tables.table import Table, examples

# With fewer rows, a measurement can count up by chance.
_FEWEST_ROWS = 10
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
_ID_NAME = re.compile(
    r"#|index|idx|level_0|(.*[ _.-])?id"
    r"|(row|record|sample|patient|subject|participant|case)[ _.-]?(id|no\.?|nr\.?|num|number)?",
    re.IGNORECASE,
)
_SUMMARY = (
    r"(grand |sub|column |overall )?(mean|average|avg|median|totals?|sum)( of .*| ?\(.*\)| ?±.*)?"
    r"|std?\.? ?dev(iation)?(\.[sp])?|standard (deviation|error)|variance|m(in|ax)imum"
    r"|mittelwert|summe|gesamt|moyenne|promedio"
)
# These are also names, states and genes, so one alone is no sign.
_MAYBE_SUMMARY = r"s\.?d|std|se|sem|min|max|n|count|cv|var|range|iqr|(25|50|75)%"


def is_unnamed(name: str) -> bool:
    """R and pandas give no name to the column of row names, and make one up on reading it."""
    return _UNNAMED.fullmatch(name) is not None


@np.errstate(all="ignore")
def numbered_ids(table: Table) -> np.ndarray:
    """Which columns are named as IDs are, and hold distinct whole numbers."""
    names = [as_text(name) for name in table.cells.columns.tolist()]
    enough = len(table.cells) >= _FEWEST_ROWS
    found = np.array(
        [is_unnamed(n) or (enough and bool(_ID_NAME.fullmatch(n))) for n in names], bool
    )
    values = as_numbers(table.only(found))[0]
    are_distinct = (np.diff(np.sort(values, axis=0), axis=0) > 0).all(axis=0)
    found[found.copy()] = are_distinct & (values == values.round()).all(axis=0)
    return found


@np.errstate(all="ignore")
def row_counters(table: Table) -> frozenset[str]:
    """`numbered_ids`, and the columns that go up or down by 1 from each row to the next."""
    found, counting = numbered_ids(table), ~is_sparse(table.cells)
    counting &= len(table.cells) >= _FEWEST_ROWS
    for rows in (slice(3), slice(None)):
        values = as_numbers(table.holding(table.cells.iloc[rows, counting]))[0]
        steps = np.diff(values, axis=0)
        are_steady = (steps == 1).all(axis=0) | (steps == -1).all(axis=0)
        counting[counting.copy()] = are_steady & (values[0] == values[0].round())
    return frozenset(table.cells.columns[found | counting])


def summary_rows(labels: pd.Series, table: Table) -> np.ndarray:
    """Which of `table`'s rows `labels` calls a mean, a total or the like.

    Among a few categories, "average" or "total" may be one of them.
    """
    text = pa.array(labels.to_numpy(), pa.large_string())
    is_sure, is_doubtful = (
        np.array(pc.match_substring_regex(text, f"^({words})[.:]?$", ignore_case=True))
        for words in (_SUMMARY, _MAYBE_SUMMARY)
    )
    marked = is_sure | is_doubtful
    if not marked.any():
        return marked
    runs = labels[marked].groupby(np.cumsum(~marked)[marked])
    in_company = runs.transform("nunique").to_numpy() > 1
    marked[marked.copy()] = is_sure[marked] | in_company
    others = labels[~marked & (labels != "")]
    if others.nunique() >= max(5, len(others) / 2):
        return marked
    trailing = np.logical_and.accumulate(marked[::-1])[::-1]
    if trailing.any() and not labels.duplicated(keep=False)[trailing].any():
        raise ValueError(
            f"{table.source} ends with what may be a summary of the other rows: "
            f"{examples(labels[trailing])}, from {table.row_place(int(trailing.argmax()))}. "
            "Delete it, or rename it if it is data."
        )
    return np.zeros(len(labels), bool)


@np.errstate(all="ignore")
def summary_features(table: Table) -> list[str]:
    """The last rows of a transposed table, if they are named as summaries and one is a sum or mean.

    A name alone is no sign: Mean and Variance are also features of an image.
    """
    names = table.cells.columns.tolist() if table.column_lines else []
    pattern = re.compile(f"({_SUMMARY}|{_MAYBE_SUMMARY})[.:]?", re.IGNORECASE)
    if not (last := list(itertools.takewhile(pattern.fullmatch, names[::-1]))[::-1]):
        return []
    above, below = np.hsplit(as_numbers(table.holding(table.cells.iloc[:10]))[0], [-len(last)])
    sums = np.nansum(above, axis=1, keepdims=True)
    means = sums / np.isfinite(above).sum(axis=1, keepdims=True)
    is_computed = any(np.isclose(below, each, 0.01, 0.005).all(0).any() for each in (sums, means))
    return last if is_computed else []


@np.errstate(all="ignore")
def refuse_computed_rows(table: Table) -> None:
    """Whatever its label, a row near the end may hold the means or the sums of those above."""
    sample = table.only(~is_sparse(table.cells) & (np.arange(table.cells.shape[1]) < 30))
    values = as_numbers(sample)[0]
    values[np.isinf(values)] = np.nan
    for row in range(max(_FEWEST_ROWS, len(values) - 5), len(values)):
        above = pd.DataFrame(values[:row])
        spreads = above.std().to_numpy()
        known = (spreads > 0) & ~np.isnan(values[row])
        for word, computed in (("means", above.mean()), ("sums", above.sum())):
            cells, exact = values[row, known], computed.to_numpy()[known]
            rounded = np.any([np.isclose(cells, exact.round(d), 1e-9, 0) for d in range(10)], 0)
            if len(cells) >= 3 and (rounded & (abs(cells - exact) < spreads[known] / 20)).all():
                raise ValueError(
                    f"{table.source} has the {word} of the samples before it in "
                    f"{table.row_place(row)}. Delete it, and whatever else is no sample."
                )
