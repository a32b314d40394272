"""Codes for an unknown outcome, such as −9, in the arguments of a fit."""

import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from spinn_keras._utils.types import PerRow
from spinn_keras.families import Family
from spinn_keras.families.missing_codes import likely_code
from spinn_keras.families.outcomes import Column, Outcomes
from spinn_keras.fitting.containers import index_of, plain
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.screening import place_of_row
from spinn_keras.tables.cells import as_label

# `None` asks for a look at the values, and an empty list says that all of them are real.
Codes = Sequence[Hashable] | None


class MissingCodeWarning(UserWarning):
    """The outcome has a value that looks like a code for an unknown one."""


def coded_rows(family: Family, data: Data, codes: Codes) -> np.ndarray:
    """Marks the rows that have one of `codes`. If those are `None`, a likely one is refused."""
    coded = np.zeros(len(data.y), bool)
    if codes is None:
        if found := _first_likely(family, data):
            raise ValueError(
                f"{found[0]} If it means unknown, pass `missing_codes=[{found[1]!r}]`. If "
                "it is real, pass `missing_codes=[]`."
            )
        return coded
    for _, column, _ in _columns(family, data):
        coded |= _are_among(column, codes)
    return coded


def without_coded_events(family: Family, y: PerRow, codes: Codes) -> PerRow:
    """A survival outcome with gaps for `codes`, which would else be read as kinds of event."""
    if codes is None or not family.is_censored:
        return y
    table = pd.DataFrame(plain(y))
    if not (coded := _are_among(table, codes)).any():
        return y
    is_named = not isinstance(table.columns, pd.RangeIndex)
    masked = table.mask(coded)
    # Only a table that came with an index may be paired by it.
    if isinstance(y, pd.DataFrame):
        return masked
    return masked.to_records(index=False) if is_named else masked.to_numpy()


def warn_of_likely_code(family: Family, given: Data, outcomes: Outcomes) -> None:
    """`fit` cannot refuse: it has no argument by which to say that the value is real."""
    # A table still has the names of its columns, and the values of its events.
    y = outcomes.y if index_of(given.y) is None else given.y
    if found := _first_likely(family, Data(given.X, y, outcomes.weights, side=outcomes.side)):
        message = f"{found[0]} It is fitted as it is. If it means unknown, leave those rows out."
        warnings.warn(message, MissingCodeWarning, stacklevel=4)


def _are_among(values: pd.Series | pd.DataFrame, codes: Sequence[Hashable]) -> np.ndarray:
    """As labels, so that -9, -9.0 and "-9" are one code."""
    if not (labels := [as_label(code) for code in np.array(codes, object).ravel()]):
        return np.zeros(values.shape, bool)
    return values.astype(object).map(as_label).isin(labels).to_numpy()


def _columns(family: Family, data: Data) -> Iterator[tuple[str, pd.Series, Column]]:
    """Those of the outcome and any exposure, with what a message calls each, and its kind."""
    y = pd.DataFrame(data.y)
    for name, column in y.items():
        yield "`y`" if y.shape[1] == 1 else f"Column {name!r} of `y`", column, family.target
    side = np.ravel(() if data.side is None else data.side)
    if family.side and not family.side.holds_labels and len(side) == len(y):
        yield f"`{family.side.name}`", pd.Series(side), family.side


def _first_likely(family: Family, data: Data) -> tuple[str, int | str] | None:
    """A sentence on it, and the code. Rows with no weight do not count."""
    rows = np.arange(len(data.y))
    rows = rows if data.weights is None else rows[np.ravel(data.weights) != 0]
    for title, column, kind in _columns(family, data):
        own = column.iloc[rows].astype(object)
        numbers = pd.to_numeric(own, errors="coerce").to_numpy(float, na_value=np.nan)
        words = own.map(str) if kind.holds_labels else own[:0]
        if found := likely_code(numbers, words, kind.holds_counts):
            code, place = found[0], place_of_row(rows[found[1]], data.row_labels)
            return f"{title} has {code!r} in {place}, which looks like a code for a gap.", code
    return None
