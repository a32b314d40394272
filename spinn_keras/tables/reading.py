"""From a file to a table with a row for each sample, and a name of its own for each column."""

import collections
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables import cells, matrices, unpacking
from spinn_keras.tables.conventions import by_convention
from spinn_keras.tables.delimited import read_delimited
from spinn_keras.tables.layout import Body
from spinn_keras.tables.non_data import is_unnamed
from spinn_keras.tables.non_samples import Roster
from spinn_keras.tables.stored import read_h5ad, read_parquet
from spinn_keras.tables.table import RECALCULATE, Table, count, examples
from spinn_keras.tables.workbooks import read_sheet

FilePath = str | os.PathLike[str]
TRANSPOSE = Argument("transpose", True)


@dataclass(frozen=True)
class Reader:
    """Workbooks take the `sheets` in turn.

    Attributes:
        written: The columns to keep as text even if they hold numbers, or `None` for all.
        joins: Whether the first columns may be a key, and are to be kept so too.
    """

    sheets: Iterator[str]
    decimal: str | None = None
    encoding: str | None = None
    written: Collection[str | None] | None = None
    joins: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','. Received: {self.decimal!r}")

    @contextmanager
    def opened(self, path: FilePath) -> Iterator[Body]:
        place, source = Path(path).expanduser(), str(path)
        if place.is_dir():
            yield read_parquet(place, source)
            return
        with unpacking.opened(place) as (file, kind):
            if kind == "parquet":
                yield read_parquet(file, source)
            elif kind == "h5ad":
                yield read_h5ad(file, source, self.sheets)
            else:
                if kind == "text":
                    rows = read_delimited(file, source, self.encoding)
                else:
                    rows = read_sheet(file, kind, source, next(self.sheets, None), self.decimal)
                rows = rows._replace(are_written=self._are_written, decimal=self.decimal)
                yield by_convention(rows)

    def labels(self, path: FilePath) -> Table:
        """A matrix that describes its samples gives just that, and as its `annotations` too."""
        with self.opened(path) as body:
            about = body.outline.annotations
            return replace(about, annotations=about) if about else self.upright(body)

    def upright(self, body: Body) -> Table:
        table, rows, columns = _outline(body, is_upright=True)
        names = [body.header[column] for column in columns]
        if len(set(names)) < len(names) and all(map(cells.looks_like_number, names)):
            raise ValueError(f"{table.source} needs a header: it begins with numbers.")
        written = self._are_written(names)
        written[:2] |= self.joins
        frame = body.cells.frame(rows, columns, False, written)
        frame.index = pd.Index(body.cells.lines[rows])
        return _with_names(table.holding(frame), names)

    def transposed(self, body: Body, roster: Roster) -> Table:
        """The first column becomes the header, and the header the index."""
        table, rows, columns = _outline(body, is_upright=False)
        source, first, others = table.source, columns[0], columns[1:]
        if table.annotations and not matrices.has_features_in_rows(body):
            advice = Advice(f"{source} has a row for each sample: leave out ", TRANSPOSE, ".")
            raise ValueError(advice)
        matrices.require_names(body, columns)
        is_other_kind, ids = matrices.other_kinds(body, others, roster)
        describes = matrices.annotation_columns(body, others) & ~is_other_kind
        describes &= ~pd.Index(ids, object).isin(roster.keep)
        if (is_no_sample := describes | is_other_kind).all():
            raise ValueError(f"{source} has no column of a sample, so it cannot be transposed.")
        about = np.array([first, *others[describes]])
        names, naming = matrices.feature_names(body, about)
        for cause, own in (
            ("about the features", np.delete(about, naming)),
            ("of another kind than the samples' values", others[is_other_kind]),
        ):
            if left_out := [body.header[column] for column in own]:
                what = f"{count(len(left_out), 'column')} of {source} {cause}"
                table = table.noting(f"Left out {what}: {examples(left_out, 10)}.")
        lines, names = body.cells.lines[rows].tolist(), names[rows].tolist()
        if "" in names:
            place = f"column {body.header[first]!r}, {table.row_word} {lines[names.index('')]}"
            raise ValueError(f"{source} has no feature name in {place}.")
        frame = body.cells.frame(rows, others[~is_no_sample], True, self._are_written(names))
        frame.index = pd.Index(ids)[~is_no_sample]
        table = _with_names(table.holding(frame), names)
        line_of = dict(zip(table.cells.columns.tolist(), lines, strict=True))
        return replace(table, column_lines=line_of)

    def _are_written(self, names: list[str]) -> np.ndarray:
        asked = names if self.written is None else self.written
        written = {name.casefold() for name in asked if name}
        return np.array([name.casefold() in written or is_unnamed(name) for name in names], bool)


def _outline(body: Body, is_upright: bool) -> tuple[Table, np.ndarray, np.ndarray]:
    """A table with no cells yet, the rows of data, and the columns with a name or some content."""
    table, used = body.outline, np.array([name != "" for name in body.header])
    if not len(body.cells.lines):
        advice = Advice(" If they are in another file, give this one as ", Argument("labels"), ".")
        fault = f"{table.source} has no rows of data below a header."
        raise ValueError(Advice(fault, advice if table.annotations else ""))
    nameless = np.flatnonzero(~used)
    # HTSeq names no column before the samples.
    most_nameless = 1 if is_upright else max(used.argmax(), 1)
    used[nameless] = (body.cells.text(nameless) != "").any(axis=0)
    if used[nameless].sum() > most_nameless:
        raise ValueError(f"{table.source} has columns with no name: is its header right?")
    columns, lines = np.flatnonzero(used), body.cells.lines
    if n_units := 0 if table.annotations else _rows_of_units(body, columns, is_upright):
        place = f"{table.row_word} {examples(lines[:n_units].tolist())} of {table.source}"
        table = table.noting(f"Skipped {place}, which has units or other words above numbers.")
    return table, np.arange(n_units, len(lines)), columns


def _rows_of_units(body: Body, columns: np.ndarray, is_upright: bool) -> int:
    """How many rows under the header have words or dashes for numbers, and no sample's ID."""
    top = np.arange(min(len(body.cells.lines), 12))
    is_number = np.isfinite(body.cells.numbers(top)[0][:, columns])
    if (n_rows := int(is_number.any(axis=1).argmax())) not in (1, 2, 3):
        return 0
    is_numeric = is_number[n_rows:].mean(axis=0) > 0.5
    above, below = np.split(body.cells.text(columns, top), [n_rows])
    are_numbered = is_upright and all(re.search(r"\d", id) for id in below[:, 0])
    for row, texts in enumerate(above):
        is_word = np.array([not cells.is_missing_number(cell) for cell in texts])
        words = texts[is_word & is_numeric].tolist()
        # Whatever stands for its numbers, a row with a label that others have is a sample.
        has_values = any(map(cells.is_reading, words)) or (below == texts)[:, is_word].any()
        is_no_id = not is_word[0] or re.fullmatch(r"(?i)\W*units?\W*", texts[0])
        is_odd = are_numbered and (is_numeric[0] or not re.search(r"\d", texts[0]))
        are_dashes = not (is_word[1:].any() or all(map(cells.is_missing, texts[is_numeric])))
        if has_values or not ((is_no_id and (words or are_dashes)) or (is_odd and words[1:])):
            return row
    return n_rows


def _with_names(table: Table, names: list[str]) -> Table:
    """The second column of a name becomes `name (2)`, and so on."""
    if cells.UNSAVED_FORMULA in names:
        raise ValueError(f"{table.source} has formulas with no saved value as names. {RECALCULATE}")
    taken, seen, distinct = set(names), collections.Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    table.cells.columns = pd.Index(distinct)
    if not (repeated := [name for name, times in seen.items() if times > 1]):
        return table
    note = (
        f"{table.source} repeats {count(len(repeated), 'name')}: {examples(repeated)}. They are "
        f"told apart by their order, as in {f'{repeated[0]} (2)'!r}."
    )
    return replace(table.noting(note), repeated=frozenset(repeated))
