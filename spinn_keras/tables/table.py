"""A table that knows where its cells came from, and the wording of messages about it."""

import dataclasses
import difflib
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice
from spinn_keras.tables.cells import as_text


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells that are not typed yet. Their index is the place of each row in `source`."""

    cells: pd.DataFrame
    source: str
    # None where the file leaves open whether 1,234 is a fraction.
    decimal: str | None = "."
    row_word: str = "line"
    # For a transposed table: the line of the file that each column was on.
    column_lines: dict[str, int] | None = None
    is_file: bool = True
    notes: tuple[str, ...] = ()

    def holding(self, cells: pd.DataFrame) -> Self:
        return dataclasses.replace(self, cells=cells)

    def among(self, names: Iterable[Hashable]) -> np.ndarray:
        """Which columns have one of these names. `Index.isin` is slow for thousands of them."""
        wanted = set(names)
        return np.array([name in wanted for name in self.cells.columns.tolist()], bool)

    def only(self, columns: np.ndarray) -> Self:
        return self if columns.all() else self.holding(self.cells.iloc[:, columns])

    def text(self, name: str) -> pd.Series:
        """One column as written."""
        column = self.cells[name]
        return pd.Series([as_text(cell) for cell in column.array], column.index, object, name)

    def place(self, row: int, name: Hashable) -> str:
        """Where the cell at position `row` of column `name` is to be found in the source."""
        label = self.cells.index[row]
        if self.column_lines is not None:
            return f"column {label!r}, {self.row_word} {self.column_lines[str(name)]}"
        return f"column {name!r}, {self.row_word} {label}"

    def transposed(self) -> Self:
        """The first column becomes the header, and the header the index."""
        if self.cells.shape[1] < 2:
            raise ValueError(f"{self.source} has only one column, so it cannot be transposed.")
        names = self.text(self.cells.columns[0])
        self.require_distinct(names, "feature name")
        cells = self.cells.iloc[:, 1:].T.set_axis(pd.Index(names.to_numpy()), axis=1)
        lines = dict(zip(names, names.index, strict=True))
        return dataclasses.replace(self, cells=cells, column_lines=lines)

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


def require_columns(table: pd.DataFrame, names: Sequence[str], source: object) -> None:
    require_names(table.columns, names, source)


def require_names(
    known: Collection[Hashable], names: Sequence[str], source: object, advice: str = ""
) -> None:
    missing = [name for name in names if name not in known]
    if missing:
        others = f" (nor {len(missing) - 1} more that are needed)" if len(missing) > 1 else ""
        hint = suggestion(missing[0], set(known) - set(names))
        raise ValueError(Advice(f"{source} has no column {missing[0]!r}{others}.{hint}", advice))


def suggestion(name: str, known: Iterable[Hashable]) -> str:
    spellings = {str(other).lower(): other for other in sorted(known, key=str)}
    close = difflib.get_close_matches(str(name).lower(), spellings, n=1, cutoff=0.75)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def examples(items: Collection[object], most: int = 5) -> str:
    listed = ", ".join(map(repr, list(items)[:most]))
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"
