"""A table that knows where its cells came from."""

import collections
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice
from spinn_keras._utils.frames import Frame
from spinn_keras._utils.phrases import count, examples, suggestion
from spinn_keras.tables.cells import UNSAVED_FORMULA, as_texts, in_any_case, is_missing
from spinn_keras.tables.numerals import Marks

RECALCULATE = "Open the workbook in a spreadsheet program, and save it again."


@dataclass(frozen=True)
class Table:
    """Cells that are not checked yet. Their index is the place of each row in `source`.

    Attributes:
        column_lines: For a transposed table, the line of the file that each column was on.
        notes: On how the file was read, and on what was left out or renamed.
        annotations: What the file says about its rows. Only columns that are asked for are read.
        repeated: The names that the file gives to several columns.
        idle: The columns that may measure nothing, each with the cause.
        empty_lines: Those of the rows that were skipped for having no cell with content.
        n_empty: How many samples were left out for having no values.
        kind: That of the columns that were read, where each sample has several.
    """

    source: str
    cells: Frame = field(default_factory=pd.DataFrame)
    marks: Marks = field(default_factory=Marks)
    row_word: str = "line"
    column_lines: pd.Series | None = None
    is_file: bool = True
    notes: tuple[str, ...] = ()
    annotations: "Table | None" = None
    repeated: Collection[str] = ()
    idle: dict[str, str] = field(default_factory=dict)
    empty_lines: Sequence[int] = ()
    n_empty: int = 0
    kind: str | None = None

    @property
    def columns(self) -> pd.Index:
        return self.cells.columns

    def are_named(self, names: Collection[Hashable]) -> np.ndarray:
        """Which columns have these names. pandas is slow to look many up in the dtype `str`."""
        if all(name is None for name in names):
            return np.zeros(len(self.columns), bool)
        return (self.columns.astype(object) if len(names) > 100 else self.columns).isin(names)

    def lacking(self, names: Collection[str | None]) -> set[str | None]:
        return set(names).difference(self.columns[self.are_named(names)].tolist())

    def described_by(self, about: pd.DataFrame) -> Self:
        cells = about.loc[:, ~about.columns.duplicated()].set_axis(pd.RangeIndex(1, len(about) + 1))
        return replace(self, annotations=Table(self.source, cells, row_word="sample"))

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def noting_left_out(self, names: Collection[str], noun: str, cause: str) -> Self:
        what = f"{count(len(names), noun)} of {self.source} {cause}"
        return self.noting(f"Left out {what}: {examples(names, 10)}.") if len(names) else self

    def where(self, rows: np.ndarray) -> Self:
        return self if rows.all() else self.holding(self.cells.iloc[rows])

    def aligned(self, rows: np.ndarray) -> Self:
        """The rows at these positions, and one of gaps for each -1, since no line is numbered 0."""
        return self.holding(self.cells.reindex(np.append(self.cells.index, 0)[rows]))

    def holding(self, cells: Frame) -> Self:
        return replace(self, cells=cells)

    def only(self, columns: np.ndarray) -> Self:
        return self if columns.all() else self.holding(self.cells.iloc[:, span(*columns.nonzero())])

    def respelled(self, names: dict[str, str]) -> Self:
        """The keys of `names` become their values, with a note."""
        about = self.annotations and self.annotations.respelled(names)
        if not (own := self.columns[self.are_named(names)].tolist()):
            return replace(self, annotations=about)
        note = f"Read {examples(own)} of {self.source} as {examples([names[n] for n in own])}."
        return replace(
            self.noting(note),
            cells=self.cells.rename(columns=names),
            column_lines=None if self.column_lines is None else self.column_lines.rename(names),
            annotations=about,
            repeated={names.get(name, name) for name in self.repeated},
            idle={names.get(name, name): cause for name, cause in self.idle.items()},
        )

    def text(self, name: str) -> pd.Series:
        """One column as written."""
        # By its place: pandas would first make a hash table of what may be a million names.
        text = as_texts(self.cells.iloc[:, self.are_named([name]).nonzero()[0][0]])
        self.require_saved(np.asarray(text == UNSAVED_FORMULA), name)
        return text

    def gaps(self, name: str) -> np.ndarray:
        """Where one column has no value. A category of its dtype is a value, even if it is NA."""
        text = self.text(name)
        is_declared = isinstance(self.cells[name].dtype, pd.CategoricalDtype)
        return np.asarray(text == "") if is_declared else is_missing.among(text)

    def require_saved(self, is_unsaved: np.ndarray, name: Hashable) -> None:
        if is_unsaved.any():
            raise ValueError(
                f"{self.source} has {count(is_unsaved.sum(), 'formula')} with no saved value, the "
                f"first in {self.place(int(is_unsaved.argmax()), name)}. {RECALCULATE}"
            )

    def place(self, row: int, name: Hashable) -> str:
        """Where the cell at position `row` of column `name` is to be found in the source."""
        label = self.cells.index[row]
        if self.column_lines is not None:
            return f"column {label!r}, {self.row_word} {self.column_lines[str(name)]}"
        return f"column {name!r}, {self.row_word} {label}"

    def require_distinct(self, ids: pd.Series) -> None:
        for row in np.flatnonzero(ids == "")[:1]:
            raise ValueError(f"{self.source} has no ID in {self.place(row, ids.name)}.")
        if len(repeated := ids[ids.duplicated()].unique()):
            first, second = self.cells.index[(ids == repeated[0]).to_numpy()][:2]
            raise ValueError(
                f"{self.source} has the ID {repeated[0]!r} more than once, in {self.row_word}s "
                f"{first} and {second} ({count(len(repeated), 'ID')} repeated in all)."
            )


def span(places: np.ndarray) -> np.ndarray | slice:
    """Where sorted `places` are evenly spaced, a slice picks them with no copy."""
    if not len(places):
        return slice(0)
    first, last = places[0], places[-1]
    step = (last - first) // max(len(places) - 1, 1) or 1
    are_even = last - first == len(places) - 1 or (np.diff(places) == step).all()
    return slice(first, last + 1, step) if are_even else places


def require_columns(
    known: Collection[Hashable], names: Sequence[str], source: object, advice: str = ""
) -> None:
    if missing := [name for name in names if name not in known]:
        others = f" (nor {len(missing) - 1} more that are needed)" if len(missing) > 1 else ""
        hint = suggestion(missing[0], set(known) - set(names))
        raise ValueError(Advice(f"{source} has no column {missing[0]!r}{others}.{hint}", advice))


def other_cases(asked: Iterable[str | None], *tables: Table) -> dict[str, str]:
    """The names that stand, in another letter case and with no rival, for `asked` ones."""
    parts = [part for table in tables for part in (table, table.annotations) if part]
    wanted = set(filter(None, asked))
    known = {name for part in parts for name in part.columns[in_any_case(part.columns, wanted)]}
    times = collections.Counter(name.casefold() for name in known | wanted)
    lacking = {name.casefold(): name for name in wanted - known if times[name.casefold()] == 2}
    return {name: lacking[name.casefold()] for name in known - wanted if name.casefold() in lacking}
