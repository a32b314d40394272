"""Deciding whether each column holds numbers or categories."""

import itertools
import re
from collections.abc import Collection, Hashable, Mapping
from typing import NoReturn, TypeAlias

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame, has_dtype, is_category, is_sparse, side_by_side
from spinn_keras.core.matrices import blocks
from spinn_keras.tables import cells
from spinn_keras.tables.numerals import parse_numbers
from spinn_keras.tables.table import Table, span

# The names of columns, perhaps each with the labels that a model knows.
Categorical: TypeAlias = Collection[Hashable] | Mapping[Hashable, Collection[str]]

_FEW_LABELS, _MOST_LABELS = 20, 1000
# A column of so many rows is parsed by itself, so that its text can stay in Arrow.
_LONG = 10_000


def typed_columns(
    frame: Frame,
    source: object,
    *,
    categorical: Categorical = (),
    numeric: Collection[Hashable] = (),
) -> Frame:
    """`frame` with each column as float64 or as `category` with text labels, and NaN for gaps.

    Text columns are judged by their cells, unless `categorical` or `numeric` names them. Numbers
    with a stray word, infinities, dates and IDs raise a ValueError that names `source`.
    """
    table = Table(str(source), frame, row_word="row", is_file=False)
    return typed(table, categorical, numeric)


def typed(table: Table, categorical: Categorical = (), numeric: Collection[Hashable] = ()) -> Frame:
    frame = table.cells
    must_be_numbers, as_labels = table.are_named(numeric), table.are_named(categorical)
    as_labels |= is_category(frame) & ~must_be_numbers
    known = categorical if isinstance(categorical, Mapping) else {}
    is_unchecked = is_sparse(frame)
    is_open = as_labels | ~(is_unchecked | has_dtype(frame, lambda own: own == np.float64))
    places = np.flatnonzero(is_open)
    values, stray = as_numbers(table.only(is_open), unless=as_labels[places])

    labelled: dict[int, pd.Categorical] = {}
    for own in np.flatnonzero(as_labels[places] | stray.any(axis=0)).tolist():
        name = frame.columns[position := places[own]]
        labels = _labels(frame.iloc[:, position], table.marks.decimal, known.get(name, ()))
        table.require_saved(np.asarray(labels == cells.UNSAVED_FORMULA), name)
        if not as_labels[position]:
            if {*labels.categories} <= {"True", "False"}:
                values[:, own] = np.where(labels.isna(), np.nan, labels == "True")
                continue
            first_stray = int(stray[:, own].argmax())
            if must_be_numbers[position]:
                _refuse_cell(table, first_stray, position)
            _require_words(table, position, labels, first_stray)
        if twins := cells.case_twins(labels.categories.tolist()):
            rarer = min(twins, key=lambda label: (labels == label).sum())
            raise ValueError(
                f"{table.source} has both {twins[0]!r} and {twins[1]!r} in "
                f"{table.place((labels == rarer).argmax(), name)}. Spell each category one way."
            )
        labelled[own] = labels
    has_labels = np.isin(np.arange(len(places)), list(labelled))
    others = interleaved(pd.DataFrame(values, copy=False), has_labels, pd.DataFrame(labelled))
    done = interleaved(frame, is_open, others.set_axis(frame.index))
    is_unchecked[places[has_labels]] = True
    _require_finite(table, done, ~is_unchecked)
    return done.set_axis(frame.columns, axis=1)


def _require_finite(table: Table, done: Frame, is_checked: np.ndarray) -> None:
    places = np.flatnonzero(is_checked)
    if (is_infinite := np.isinf(done.iloc[:, span(places)]).to_numpy()).any():
        column, row = np.argwhere(is_infinite.T)[0]
        own = table.cells.iloc[:, places[column]]
        cell, place = own.iloc[row], table.place(row, own.name)
        raise ValueError(f"{table.source} has an infinite value ({cell}) in {place}.")


def interleaved(frame: Frame, replaced: np.ndarray, others: pd.DataFrame) -> Frame:
    """The columns of `frame`, with the `others` in the places `replaced`."""
    if not replaced.any():
        return frame
    # Any choice of columns but a run of them copies pandas' block, or splits it in many.
    starts = np.flatnonzero(np.diff(replaced, prepend=~replaced[0]))
    before, parts = np.r_[0, replaced.cumsum()], []
    for start, end in itertools.pairwise([*starts, len(replaced)]):
        own = slice(before[start], before[end])
        parts.append(others.iloc[:, own] if replaced[start] else frame.iloc[:, start:end])
    return side_by_side(parts)


def as_numbers(table: Table, unless: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`parse_numbers` for a table, but for the columns `unless`."""
    frame = table.cells
    values, stray = np.zeros(frame.shape, order="F"), np.zeros(frame.shape, bool, order="F")
    if has_dtype(frame, lambda own: own == np.float64).all() and not np.any(unless):
        return frame.to_numpy(np.float64), stray
    is_number = has_dtype(frame, lambda own: own.kind in "biuf")
    numbers, texts = (np.flatnonzero(own & ~np.asarray(unless)) for own in (is_number, ~is_number))
    # Many columns at a time: a pandas call for each of 12,000 takes seconds, and all take room.
    for own in (span(numbers[block]) for block in blocks(len(numbers), len(frame) + 1)):
        values[:, own] = frame.iloc[:, own].to_numpy(np.float64, na_value=np.nan)
    several = (texts[block] for block in blocks(len(texts), len(frame) + 1))
    for part in texts if len(frame) > _LONG else several:
        values[:, part], stray[:, part] = parse_numbers(frame.iloc[:, part], table.marks)
    return values, stray


def _labels(column: pd.Series, decimal: str | None, known: Collection[str]) -> pd.Categorical:
    """A label that is `known`, or a category of the column's dtype, is never a gap."""
    try:
        codes, distinct = column.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"The column {column.name!r} holds more than one value a cell.") from error
    labels = [cells.as_label(value, decimal) for value in distinct]
    declared = set(labels if isinstance(column.dtype, pd.CategoricalDtype) else known) - {""}
    kept = sorted({label for label in labels if label in declared or not cells.is_missing(label)})
    code_of = {label: code for code, label in enumerate(kept)}
    recoded = np.array([*(code_of.get(label, -1) for label in labels), -1])[codes]
    return pd.Categorical.from_codes(recoded, pd.Index(kept, dtype=str))


def _require_words(table: Table, position: int, labels: pd.Categorical, first_stray: int) -> None:
    """Refuses a column of text that is numbers, dates or IDs rather than categories."""
    name, dtype = table.cells.columns[position], table.cells.iloc[:, position].dtype
    distinct = labels.categories.tolist()
    rows = np.bincount(labels.codes[labels.codes >= 0], minlength=len(distinct))
    drop, name_rows, force = _remedies(table, str(name))
    example = f"such as {labels[first_stray]!r} in {table.place(first_stray, name)}"
    is_date = cells.looks_like_date.among(distinct)
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype) or rows @ is_date > rows.sum() / 2:
        fault = f"{table.source} has dates or times, {example}. Turn them into numbers, such as"
        raise ValueError(Advice(fault, " days since diagnosis, or ", drop, ".", force))
    is_number = cells.looks_like_number.among(distinct)
    is_assay = is_number.any() and all(map(cells.is_reading, distinct))
    mostly_numbers = rows @ is_number >= rows.sum() / 2 or is_number.mean() > 0.5
    if dtype.kind == "c" or is_assay or mostly_numbers:
        _refuse_cell(table, first_stray, position, force)
    if not are_few(pd.Series(labels)):
        fault = (
            f"{table.source} has {len(distinct):,} different labels in the {len(labels):,} rows "
            f"of {name!r}, {example}: too many to be categories. If it names the rows, "
        )
        raise ValueError(Advice(fault, name_rows, ".", force))


def are_few(labels: pd.Series) -> bool:
    """Whether they can be categories, and are no IDs."""
    return labels.nunique() <= min(_MOST_LABELS, max(_FEW_LABELS, labels.count() / 2))


def _remedies(table: Table, name: str) -> tuple[str, str, str]:
    """How to leave a column out, how to make it the ID, and a sentence on making it categories."""
    if_categories = " If the column holds categories, "
    if not table.is_file:
        return "drop it", "drop it", f"{if_categories}give it the dtype 'category'."
    drop, force = Argument("drop", [name]), Argument("categorical", [name])
    name_rows = Advice("pass ", Argument("id", name), ", or else ", drop)
    return Advice("pass ", drop), name_rows, Advice(if_categories, "pass ", force, ".")


def _refuse_cell(table: Table, row: int, position: int, advice: str = "") -> NoReturn:
    cell = cells.as_text(table.cells.iloc[row, position])
    if re.fullmatch(r"[+−-]?[0-9][0-9.,'’\s]*[0-9]", cell):
        comma, point = Argument("decimal", ","), Argument("decimal", ".")
        cause = " Its mark may be a decimal or a thousands separator"
        if table.is_file and not table.marks.grouped:
            advice = Advice(cause, ": pass ", comma, " or ", point, " to say which.", advice)
        else:
            advice = Advice(f" Numbers here have the decimal mark {table.marks.decimal!r}.", advice)
    elif cells.is_beyond_limit(cell):
        advice = Advice(" Give such cells a number, such as half the limit of detection.", advice)
    elif row == 0 and table.is_file and table.column_lines is None:
        advice = Advice(" If that row only describes the columns, delete it.", advice)
    place = table.place(row, table.cells.columns[position])
    fault = f"{table.source} has {cell!r}, which is not a number, in {place}."
    raise ValueError(Advice(fault, advice))
