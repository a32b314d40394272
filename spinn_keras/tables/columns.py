"""Deciding whether each column holds numbers or categories."""

import itertools
import re
from collections.abc import Collection, Hashable
from typing import NoReturn

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables import cells
from spinn_keras.tables.table import Table

_FEW_LABELS, _MOST_LABELS = 20, 1000
_TRUTH = {"true": 1.0, "false": 0.0}


def typed_columns(
    frame: pd.DataFrame,
    source: object,
    *,
    categorical: Collection[Hashable] = (),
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
    table: Table, *, categorical: Collection[Hashable] = (), numeric: Collection[Hashable] = ()
) -> pd.DataFrame:
    frame, dtypes = table.cells, table.cells.dtypes.tolist()
    as_numbers, as_labels = table.among(numeric), table.among(categorical)
    as_labels |= np.array([isinstance(d, pd.CategoricalDtype) for d in dtypes], bool) & ~as_numbers
    has_numbers = np.array([dtype.kind in "biuf" for dtype in dtypes], bool)

    # Whole blocks at a time: a pandas call for each of 12,000 columns takes seconds.
    values, stray = np.zeros(frame.shape), np.zeros(frame.shape, bool)
    ready, text = has_numbers & ~as_labels, ~has_numbers & ~as_labels
    values[:, ready] = table.only(ready).cells.to_numpy(np.float64, na_value=np.nan)
    block = table.only(text).cells.to_numpy(object)
    values[:, text], stray[:, text] = cells.parse_numbers(block, table.decimal)

    categories = {}
    for position in np.flatnonzero(as_labels | stray.any(axis=0)).tolist():
        name, labels = frame.columns[position], _labels(frame.iloc[:, position], table.decimal)
        if not as_labels[position]:
            truths = [_TRUTH.get(label.lower()) for label in labels.categories]
            if None not in truths:
                values[:, position] = np.array([*truths, np.nan])[labels.codes]
                continue
            first_stray = int(stray[:, position].argmax())
            if as_numbers[position]:
                _refuse_cell(table, first_stray, position)
            _require_words(table, position, labels, first_stray)
        if twins := cells.case_twins(labels.categories.tolist()):
            rarer = min(twins, key=lambda label: (labels == label).sum())
            raise ValueError(
                f"{table.source} has both {twins[0]!r} and {twins[1]!r} in "
                f"{table.place((labels == rarer).argmax(), name)}. Spell each category one way."
            )
        categories[position], values[:, position] = labels, 0
    for row, position in np.argwhere(np.isinf(values))[:1]:
        raise ValueError(
            f"{table.source} has an infinite value ({frame.iat[row, position]}) in "
            f"{table.place(row, frame.columns[position])}."
        )
    return _assemble(values, categories).set_axis(frame.index).set_axis(frame.columns, axis=1)


def _assemble(values: np.ndarray, categories: dict[int, pd.Categorical]) -> pd.DataFrame:
    """Run by run, because reordering or dropping columns splits pandas' block into thousands."""
    runs = [pd.DataFrame(values[:, :0])]
    for has_labels, run in itertools.groupby(range(values.shape[1]), categories.__contains__):
        span = list(run)
        cut = {j: categories[j] for j in span} if has_labels else values[:, span[0] : span[-1] + 1]
        runs.append(pd.DataFrame(cut, copy=False))
    return pd.concat(runs, axis=1, ignore_index=True)


def _labels(column: pd.Series, decimal: str | None) -> pd.Categorical:
    try:
        codes, distinct = column.array.factorize()
    except TypeError as error:
        raise ValueError(f"The column {column.name!r} holds more than one value a cell.") from error
    labels = [cells.as_label(value, decimal) for value in distinct]
    known = sorted({label for label in labels if not cells.is_missing(label)})
    code_of = {label: code for code, label in enumerate(known)}
    recoded = np.array([*(code_of.get(label, -1) for label in labels), -1])[codes]
    return pd.Categorical.from_codes(recoded, pd.Index(known, dtype=str))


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
    if dtype.kind == "c" or rows @ is_number >= rows.sum() / 2 or is_number.mean() > 0.5:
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
    place = table.place(row, table.cells.columns[position])
    raise ValueError(
        Advice(f"{table.source} has {cell!r}, which is not a number, in {place}.", advice)
    )
