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
    r"#|index|idx|level_0|(.*[ _.-])?id|mrn|eid|n[or]\.|row[ _.]?names?"
    r"|(row|record|serial|sample|pat|patient|subject|participant|case)"
    r"[ _.-]?(id|no\.?|nr\.?|num|number)?",
    re.IGNORECASE,
)
_SUMMARY = (
    r"(grand |sub|column |overall )?(mean|average|avg|median|totals?|sum)( of .*| ?\(.*\)| ?±.*)?"
    r"|std?\.? ?dev(iation)?(\.[sp])?|standard (deviation|error)|variance|m(in|ax)imum"
    r"|mittelwert|summe|gesamt|moyenne|promedio"
)
# These are also names, states and genes, so one alone is no sign.
_MAYBE_SUMMARY = r"s\.?d|std|se|sem|min|max|n|count|cv|var|range|iqr|(25|50|75)%"
_SUMMARY_WORD = r"(^|[^a-z])(mean|average|avg|median|s\.?d|std|stdev|s\.?e\.?m|cv)($|[^a-z])"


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
    found[found.copy()] = are_whole & (n_distinct >= np.where(unnamed[found], 1, _FEWEST_ROWS))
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


def summary_rows(labels: pd.Series, table: Table, eligible: np.ndarray) -> np.ndarray:
    """Which of the `eligible` rows `labels` calls a mean, a total or the like.

    Among a few categories, "average" or "total" may be one of them.
    """
    text = pa.array(labels.to_numpy(), pa.large_string())
    is_sure, is_doubtful, has_word = (
        np.array(pc.match_substring_regex(text, words, ignore_case=True)) & eligible
        for words in (f"^({_SUMMARY})[.:]?$", f"^({_MAYBE_SUMMARY})[.:]?$", _SUMMARY_WORD)
    )
    is_odd = _are_odd(text) & eligible
    is_sure |= has_word & is_odd
    marked = is_sure | is_doubtful
    runs = labels[marked].groupby(np.cumsum(~marked)[marked])
    marked[marked.copy()] = is_sure[marked] | (runs.transform("nunique").to_numpy() > 1)
    # Whatever follows a summary or a footnote at the end, and is not named as the samples are.
    for row in np.flatnonzero(np.logical_and.accumulate((marked | is_odd)[::-1])[::-1]):
        filled = (cell for cell in table.cells.iloc[row] if as_text(cell))
        if marked[row] or (" " in labels.iloc[row] and len([*itertools.islice(filled, 2)]) == 1):
            marked[row:] = True
            break
    others = labels[~marked & (labels != "")]
    if not marked.any() or others.nunique() >= max(5, len(others) / 2):
        return marked
    trailing = np.logical_and.accumulate(marked[::-1])[::-1]
    if trailing.any() and not labels.duplicated(keep=False)[trailing].any():
        raise ValueError(
            f"{table.source} ends with what may be a summary of the other rows: "
            f"{examples(labels[trailing])}, from {table.row_place(int(trailing.argmax()))}. "
            "Delete it, or rename it if it is data."
        )
    return np.zeros(len(labels), bool)


def _are_odd(labels: pa.Array) -> np.ndarray:
    """Where most labels differ from several others only in their digits, those that do not."""
    shapes = pc.replace_substring_regex(labels, r"\d+", "0").dictionary_encode().indices.to_numpy()
    is_odd = np.bincount(shapes)[shapes] < 5
    return is_odd & (is_odd.sum() < len(shapes) / 2)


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
