"""From a file to a table with a row for each sample, and a name of its own for each column."""

import collections
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables import matrices
from spinn_keras.tables.cells import UNSAVED_FORMULA, decimal_mark, looks_like_number
from spinn_keras.tables.formats import FilePath, content_of
from spinn_keras.tables.grid import Grid
from spinn_keras.tables.layout import Body, Rows, arrange
from spinn_keras.tables.non_data import is_unnamed, row_counters
from spinn_keras.tables.table import RECALCULATE, Table, count, examples

TRANSPOSE = Argument("transpose", True)


def read_table(
    path: FilePath, *, sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """A file's cells as stripped text, or for Parquet as they are stored.

    Text keeps IDs and labels as they were written. The index is the line number in the file.
    A title, empty rows, and empty columns with no name are dropped.
    """
    return Reader(iter([sheet]), encoding=encoding).table(path).cells


@dataclass(frozen=True)
class Reader:
    """Workbooks take the `sheets` in turn.

    Attributes:
        written: The columns to keep as text even if they hold numbers, or `None` for all.
        joins: Whether the first columns may be a key, and are to be kept so too.
    """

    sheets: Iterator[str | None]
    decimal: str | None = None
    encoding: str | None = None
    written: Collection[str | None] | None = None
    joins: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','. Received: {self.decimal!r}")

    def table(
        self, path: FilePath, transpose: bool | None = False, named: Collection[str | None] = ()
    ) -> Table:
        """`transpose=None` leaves it to the format, unless a `named` column is in the header."""
        with content_of(path, self.sheets, self.decimal, self.encoding) as content:
            body = arrange(content) if isinstance(content, Rows) else content
        if transpose and body.features_in_rows is False:
            raise ValueError(
                Advice(f"{path} has a row for each sample: leave out ", TRANSPOSE, ".")
            )
        if transpose is None and not set(named) & set(body.header):
            transpose = matrices.has_features_in_rows(body)
        return self._transposed(body) if transpose else self._upright(body)

    def labels(self, path: FilePath) -> Table:
        """A matrix that describes its samples gives just that, and as its `annotations` too."""
        with content_of(path, self.sheets, self.decimal, self.encoding) as content:
            if (about := content.about_samples) is None:
                return self._upright(arrange(content) if isinstance(content, Rows) else content)
        described = _annotations(about, str(path))
        return replace(described, annotations=described)

    def _upright(self, body: Body) -> Table:
        table, columns = self._outline(body)
        names = [body.header[column] for column in columns]
        if len(set(names)) < len(names) and all(map(looks_like_number, names)):
            raise ValueError(
                f"{table.source} needs a header: it begins with numbers, as {names[0]}."
            )
        written = self._are_written(names)
        written[:2] |= self.joins
        cells = body.cells.frame(columns, False, written, table.decimal).set_axis(body.lines)
        if body.about_samples is not None and not body.features_in_rows:
            table = replace(table, annotations=_annotations(body.about_samples, table.source))
        table = _with_names(table.holding(cells), names)
        return replace(table, counters=row_counters(table))

    def _transposed(self, body: Body) -> Table:
        """The first column becomes the header, and the header the index."""
        # HTSeq names no column before the samples.
        table, columns = self._outline(body, next(j for j, name in enumerate(body.header) if name))
        source, first, others = table.source, columns[0], columns[1:]
        if matrices.lacks_header(body):
            raise ValueError(
                f"{source} has counts in its first {table.row_word}, and no header. Add one that "
                "names the samples, as htseq-count does when it is asked for a header."
            )
        if matrices.lacks_names(body, columns):
            raise ValueError(
                f"{source} needs the names of the features in its first column, and has what seems "
                f"to be the sample {body.header[first]!r} there."
            )
        if body.about_samples is None:
            describes = matrices.annotation_columns(body, others, table.decimal)
        else:
            describes = np.arange(len(others)) < len(others) - len(body.about_samples)
            table = replace(table, annotations=_annotations(body.about_samples, source))
        if describes.all():
            raise ValueError(f"{source} has no column of a sample, so it cannot be transposed.")
        about = np.array([first, *others[describes]])
        naming = matrices.name_column(body, first, about[1:])
        if left_out := [body.header[column] for column in about if column != naming]:
            note = f"Left out {count(len(left_out), 'column')} of {source} about the features: "
            table = replace(table, changes=(f"{note}{examples(left_out, 10)}.",))
        ids = pd.Index([body.header[column] for column in others[~describes]])
        if "" in ids:
            raise ValueError(f"{source} has a sample with no name: is its header right?")
        if ids.has_duplicates:
            raise ValueError(
                f"{source} has more than one column named {ids[ids.duplicated()][0]!r}."
            )
        names = matrices.feature_names(body, naming, about[about > naming])
        if "" in names:
            place = f"column {body.header[first]!r}, {table.row_word} {body.lines[names.index('')]}"
            raise ValueError(f"{source} has no feature name in {place}.")
        written = self._are_written(names)
        cells = body.cells.frame(others[~describes], True, written, table.decimal).set_axis(ids)
        table = _with_names(table.holding(cells), names)
        lines = dict(zip(table.cells.columns.tolist(), body.lines.tolist(), strict=True))
        return replace(table, column_lines=lines, counters=row_counters(table))

    def _outline(self, body: Body, n_unnamed: int = 1) -> tuple[Table, np.ndarray]:
        """A table that has no cells yet, and the columns that have a name or some content."""
        decimal: str | None = "."
        if isinstance(body.cells, Grid):
            is_open = not self.decimal and (body.separator == ";" or body.cells.has_commas)
            decimal = decimal_mark(body.cells, body.separator) if is_open else self.decimal or "."
        used = np.array([name != "" for name in body.header])
        nameless = np.flatnonzero(~used)
        used[nameless] = (body.cells.text(nameless) != "").any(axis=0)
        if used[nameless].sum() > max(n_unnamed, 1):
            raise ValueError(f"{body.source} has columns with no name: is its header right?")
        table = Table(pd.DataFrame(), body.source, decimal, body.row_word, notes=body.notes)
        return table, np.flatnonzero(used)

    def _are_written(self, names: list[str]) -> np.ndarray:
        asked = names if self.written is None else self.written
        written = {name.casefold() for name in asked if name}
        return np.array([name.casefold() in written or is_unnamed(name) for name in names], bool)


def _annotations(about: pd.DataFrame, source: str) -> Table:
    cells = about.loc[:, ~about.columns.duplicated()].set_axis(pd.RangeIndex(1, len(about) + 1))
    return Table(cells, source, row_word="sample")


def _with_names(table: Table, names: list[str]) -> Table:
    """The second column of a name becomes `name (2)`, and so on."""
    if UNSAVED_FORMULA in names:
        raise ValueError(f"{table.source} has formulas with no saved value as names. {RECALCULATE}")
    taken, seen, distinct = set(names), collections.Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    table = table.holding(table.cells.set_axis(pd.Index(distinct), axis=1))
    if not (repeated := [name for name, times in seen.items() if times > 1]):
        return table
    note = (
        f"{table.source} repeats {count(len(repeated), 'name')}: {examples(repeated)}. They are "
        f"told apart by their order, as in {f'{repeated[0]} (2)'!r}."
    )
    return replace(table, repeated=frozenset(repeated), changes=(*table.changes, note))
