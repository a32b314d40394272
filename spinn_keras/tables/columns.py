"""Deciding whether each column holds numbers or categories."""

import re
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.core.matrices import blocks
from spinn_keras.tables import cells
from spinn_keras.tables.grid import side_by_side
from spinn_keras.tables.table import Table

# The names of columns, perhaps each with the labels that a model knows.
Categorical: TypeAlias = Collection[Hashable] | Mapping[Hashable, Collection[str]]

_FEW_LABELS, _MOST_LABELS = 20, 1000
_TRUTH = {"true": 1.0, "false": 0.0}


def typed_columns(
    frame: pd.DataFrame,
    source: object,
    *,
    categorical: Categorical = (),
    numeric: Collection[Hashable] = (),
) -> pd.DataFrame:
    """`frame` with each column as float64 or as `category` with text labels, and NaN for gaps.

    Text columns are judged by their cells, unless `categorical` or `numeric` names them. Numbers
    with a stray word, infinities, dates and IDs raise a ValueError that names `source`.
    """
    row_word = "line" if frame.index.name == "line" else "row"
    table = Table(frame, str(source), row_word=row_word, is_file=False)
    return typed(table, categorical=categorical, numeric=numeric)


def numbers(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """`table` in float64. The first cell that is no finite number is reported by its place."""
    located = Table(table, str(source))
    values = typed(located, numeric=table.columns)
    for row, column in np.argwhere(values.isna().to_numpy())[:1]:
        cell = cells.as_text(table.iat[row, column]) or "NaN: the cell is empty"
        place = located.place(row, table.columns[column])
        raise ValueError(f"{source} has a missing value ({cell}) in {place}.")
    return values


def typed(
    table: Table, *, categorical: Categorical = (), numeric: Collection[Hashable] = ()
) -> pd.DataFrame:
    frame, sparse = table.cells, is_sparse(table.cells)
    must_be_numbers, as_labels = table.among(numeric), table.among(categorical)
    is_declared = np.array(
        [isinstance(d, pd.CategoricalDtype) for d in frame.dtypes.tolist()], bool
    )
    as_labels |= is_declared & ~must_be_numbers
    known = categorical if isinstance(categorical, Mapping) else {}
    values, stray = as_numbers(table, unless=as_labels | sparse)

    others: dict[int, Any] = {j: frame.iloc[:, j].array for j in np.flatnonzero(sparse).tolist()}
    for position in np.flatnonzero(as_labels | stray.any(axis=0)).tolist():
        name = frame.columns[position]
        labels = _labels(frame.iloc[:, position], table.decimal, known.get(name, ()))
        table.require_saved(np.asarray(labels == cells.UNSAVED_FORMULA), name)
        if not as_labels[position]:
            truths = [_TRUTH.get(label.lower()) for label in labels.categories]
            if None not in truths:
                values[:, position] = np.array([*truths, np.nan])[labels.codes]
                continue
            first_stray = int(stray[:, position].argmax())
            if must_be_numbers[position]:
                _refuse_cell(table, first_stray, position)
            _require_words(table, position, labels, first_stray)
        if twins := cells.case_twins(labels.categories.tolist()):
            rarer = min(twins, key=lambda label: (labels == label).sum())
            raise ValueError(
                f"{table.source} has both {twins[0]!r} and {twins[1]!r} in "
                f"{table.place((labels == rarer).argmax(), name)}. Spell each category one way."
            )
        others[position] = labels
    replaced = np.isin(np.arange(frame.shape[1]), list(others))
    peaks = np.fmax(*(abs(f.reduce(values, 0, initial=0)) for f in (np.fmax, np.fmin)))
    for position in np.flatnonzero(~replaced & np.isinf(peaks))[:1]:
        row = int(np.isinf(values[:, position]).argmax())
        raise ValueError(
            f"{table.source} has an infinite value ({frame.iat[row, position]}) in "
            f"{table.place(row, frame.columns[position])}."
        )

    def other_run(span: slice) -> pd.DataFrame:
        return pd.DataFrame({j: others[j] for j in range(span.start, span.stop)}, copy=False)

    done = side_by_side(values, replaced, other_run)
    return done.set_axis(frame.index).set_axis(frame.columns, axis=1)


def as_numbers(table: Table, unless: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`cells.parse_numbers` for a table, but for the columns `unless`."""
    frame = table.cells
    has_numbers = np.array([dtype.kind in "biuf" for dtype in frame.dtypes.tolist()], bool)
    values, stray = np.zeros(frame.shape, order="F"), np.zeros(frame.shape, bool, order="F")
    # Many columns at a time: a pandas call for each of 12,000 takes seconds, and all take room.
    for kind in (has_numbers, ~has_numbers):
        positions = np.flatnonzero(kind & ~np.asarray(unless))
        for own in (positions[block] for block in blocks(len(positions), len(frame) + 1)):
            if kind is has_numbers:
                values[:, own] = frame.iloc[:, own].to_numpy(np.float64, na_value=np.nan)
            else:
                text = frame.iloc[:, own].to_numpy(object)
                values[:, own], stray[:, own] = cells.parse_numbers(text, table.decimal)
    return values, stray


def is_sparse(frame: pd.DataFrame) -> np.ndarray:
    """Which columns are sparse, with zeros left out."""
    dtypes = frame.dtypes.tolist()
    return np.array([isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes], bool)


def _labels(column: pd.Series, decimal: str | None, known: Collection[str]) -> pd.Categorical:
    """A label that is `known`, or a category of the column's dtype, is never a gap."""
    try:
        codes, distinct = column.array.factorize()
    except TypeError as error:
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
    is_date = np.array([cells.looks_like_date(label) for label in distinct])
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype) or rows @ is_date > rows.sum() / 2:
        fault = (
            f"{table.source} has dates or times, such as {labels[first_stray]!r} in "
            f"{table.place(first_stray, name)}. Turn them into numbers, such as days since "
            "diagnosis, or "
        )
        raise ValueError(Advice(fault, drop, ".", force))
    is_number = np.array([cells.looks_like_number(label) for label in distinct])
    is_beyond = np.array([cells.is_beyond_limit(label) for label in distinct])
    is_assay = is_number.any() and (is_beyond | is_number).all()
    mostly_numbers = rows @ is_number >= rows.sum() / 2 or is_number.mean() > 0.5
    if dtype.kind == "c" or is_assay or mostly_numbers:
        _refuse_cell(table, first_stray, position, force)
    if len(distinct) > min(_MOST_LABELS, max(_FEW_LABELS, rows.sum() / 2)):
        fault = (
            f"{table.source} has {len(distinct):,} different labels in the {len(labels):,} rows "
            f"of {name!r}, such as {labels[first_stray]!r} in {table.place(first_stray, name)}: "
            "too many to be categories. If it names the rows, "
        )
        raise ValueError(Advice(fault, name_rows, ".", force))


def _remedies(table: Table, name: str) -> tuple[str, str, str]:
    """How to leave a column out, how to make it the ID, and a sentence on making it categories."""
    if_categories = " If the column holds categories, "
    if not table.is_file:
        return "drop it", "drop it", f"{if_categories}give it the dtype 'category'."
    drop = Argument("drop", [name])
    return (
        Advice("pass ", drop),
        Advice("pass ", Argument("id", name), ", or else ", drop),
        Advice(if_categories, "pass ", Argument("categorical", [name]), "."),
    )


def _refuse_cell(table: Table, row: int, position: int, advice: str = "") -> NoReturn:
    cell = cells.as_text(table.cells.iat[row, position])
    if re.fullmatch(r"[+−-]?\d[\d.,'’\s]*\d", cell):
        if table.decimal is None:
            comma, point = Argument("decimal", ","), Argument("decimal", ".")
            cause = " Its mark may be a decimal or a thousands separator: pass "
            advice = Advice(cause, comma, " or ", point, " to say which.", advice)
        else:
            mark = "comma" if table.decimal == "," else "point"
            cause = f" Numbers here need a decimal {mark}, and no thousands separators."
            advice = Advice(cause, advice)
    elif cells.is_beyond_limit(cell):
        advice = Advice(" Give such cells a number, such as half the limit of detection.", advice)
    place = table.place(row, table.cells.columns[position])
    raise ValueError(
        Advice(f"{table.source} has {cell!r}, which is not a number, in {place}.", advice)
    )
