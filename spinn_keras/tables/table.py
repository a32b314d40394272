"""A table that knows where its cells came from, and the wording of messages about it."""

import collections
import dataclasses
import difflib
import itertools
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice
from spinn_keras.tables.cells import UNSAVED_FORMULA, as_text, is_missing
from spinn_keras.tables.numerals import Marks

RECALCULATE = "Open the workbook in a spreadsheet program, and save it again."


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells that are not checked yet. Their index is the place of each row in `source`.

    Attributes:
        column_lines: For a transposed table, the line of the file that each column was on.
        notes: On how the file was read, and on what was left out or renamed.
        annotations: What the file says about its rows. Only columns that are asked for are read.
        repeated: The names that the file gives to several columns.
        counters: The columns that only number the rows.
        n_empty: How many samples were left out for having no values.
    """

    cells: pd.DataFrame
    source: str
    marks: Marks = dataclasses.field(default_factory=Marks)
    row_word: str = "line"
    column_lines: dict[str, int] | None = None
    is_file: bool = True
    notes: tuple[str, ...] = ()
    annotations: "Table | None" = None
    repeated: frozenset[str] = frozenset()
    counters: frozenset[str] = frozenset()
    n_empty: int = 0

    @classmethod
    def of(cls, source: str, notes: Iterable[str] = (), row_word: str = "line") -> Self:
        """One with no cells yet."""
        return cls(pd.DataFrame(), source, row_word=row_word, notes=tuple(notes))

    def described_by(self, about: pd.DataFrame) -> Self:
        cells = about.loc[:, ~about.columns.duplicated()].set_axis(pd.RangeIndex(1, len(about) + 1))
        return dataclasses.replace(self, annotations=Table(cells, self.source, row_word="sample"))

    def noting(self, note: str) -> Self:
        return dataclasses.replace(self, notes=(*self.notes, note))

    def where(self, rows: np.ndarray) -> Self:
        return self if rows.all() else self.holding(self.cells.iloc[rows])

    def holding(self, cells: pd.DataFrame) -> Self:
        return dataclasses.replace(self, cells=cells)

    def among(self, names: Iterable[Hashable]) -> np.ndarray:
        """Which columns have one of these names. `Index.isin` is slow for thousands of them."""
        wanted = set(names)
        return np.array([name in wanted for name in self.cells.columns.tolist()], bool)

    def only(self, columns: np.ndarray) -> Self:
        return self if columns.all() else self.holding(self.cells.iloc[:, columns])

    def names(self) -> list[str]:
        """Those of the columns, and of the annotations."""
        return self.cells.columns.tolist() + (self.annotations.names() if self.annotations else [])

    def respelled(self, names: dict[str, str]) -> Self:
        """The keys of `names` become their values, with a note."""
        about = self.annotations and self.annotations.respelled(names)
        if not (own := [name for name in self.cells.columns.tolist() if name in names]):
            return dataclasses.replace(self, annotations=about)
        note = f"Read {examples(own)} of {self.source} as {examples([names[n] for n in own])}."
        lines = self.column_lines
        return dataclasses.replace(
            self.noting(note),
            cells=self.cells.rename(columns=names),
            column_lines=lines and {names.get(name, name): line for name, line in lines.items()},
            annotations=about,
            repeated=frozenset(names.get(name, name) for name in self.repeated),
            counters=frozenset(names.get(name, name) for name in self.counters),
        )

    def text(self, name: str) -> pd.Series:
        """One column as written."""
        column = self.cells[name]
        text = pd.Series([as_text(cell) for cell in column.array], column.index, object, name)
        self.require_saved(text.to_numpy() == UNSAVED_FORMULA, name)
        return text

    def gaps(self, name: str) -> np.ndarray:
        """Where one column has no value. A category of its dtype is a value, even if it is NA."""
        text = self.text(name)
        is_declared = isinstance(self.cells[name].dtype, pd.CategoricalDtype)
        return (text == "" if is_declared else text.map(is_missing)).to_numpy(bool)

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

    def require_distinct(self, column: pd.Series, what: str) -> None:
        if (column == "").any():
            place = self.place((column == "").argmax(), column.name)
            raise ValueError(f"{self.source} has no {what} in {place}.")
        repeated = column[column.duplicated()]
        if len(repeated):
            first, second = column.index[column == repeated.iloc[0]][:2]
            raise ValueError(
                f"{self.source} has the {what} {repeated.iloc[0]!r} more than once, in "
                f"{self.row_word}s {first} and {second} ({count(repeated.nunique(), what)} "
                "repeated in all)."
            )


def require_columns(
    known: Collection[Hashable], names: Sequence[str], source: object, advice: str = ""
) -> None:
    missing = [name for name in names if name not in known]
    if missing:
        others = f" (nor {len(missing) - 1} more that are needed)" if len(missing) > 1 else ""
        hint = suggestion(missing[0], set(known) - set(names))
        raise ValueError(Advice(f"{source} has no column {missing[0]!r}{others}.{hint}", advice))


def other_cases(asked: Iterable[str | None], *tables: Table) -> dict[str, str]:
    """The names that stand, in another letter case and with no rival, for `asked` ones."""
    known, wanted = {name for table in tables for name in table.names()}, set(filter(None, asked))
    spellings = collections.defaultdict(list)
    for name in known | wanted if wanted - known else ():
        spellings[name.casefold()].append(name)
    pairs = (sorted(each, key=wanted.__contains__) for each in spellings.values() if len(each) == 2)
    return {old: new for old, new in pairs if old not in wanted and new not in known}


def suggestion(name: str, known: Iterable[Hashable]) -> str:
    spellings = {str(other).lower(): other for other in sorted(known, key=str)}
    close = difflib.get_close_matches(str(name).lower(), spellings, n=1, cutoff=0.75)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def examples(items: Collection[object], most: int = 5) -> str:
    listed = ", ".join(map(repr, itertools.islice(items, most)))
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"
