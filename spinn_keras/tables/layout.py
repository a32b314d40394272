"""Finding the header and the data among the rows of a text file or a sheet."""

import itertools
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from spinn_keras.tables.cells import is_missing, looks_like_number
from spinn_keras.tables.grid import Grid, Stored
from spinn_keras.tables.limits import check_size
from spinn_keras.tables.table import count, examples

# The line in the file, and the cells.
Row = tuple[int, list[str]]

TOP_ROWS, _TOP_CELLS = 100, 200_000
# The third of the comment lines in cBioPortal's clinical files.
_TYPE_NAMES = {"STRING", "NUMBER", "BOOLEAN"}


class Rows(NamedTuple):
    """Those of a file, which can be read once.

    Attributes:
        about_samples: Set by a format that has its features in rows and its samples in the last
            columns: a row for each of those, with its ID and then what the file says about it.
    """

    rows: Iterator[Row]
    source: str
    row_word: str
    separator: str = ""
    notes: tuple[str, ...] = ()
    about_samples: pd.DataFrame | None = None


class Body(NamedTuple):
    """The header, and below it the cells and the place of each row in the file.

    Attributes:
        features_in_rows: If the format settles it.
    """

    header: list[str]
    cells: Grid | Stored
    lines: pd.Index
    source: str
    row_word: str = "row"
    separator: str = ""
    notes: tuple[str, ...] = ()
    about_samples: pd.DataFrame | None = None
    features_in_rows: bool | None = None


def peek(rows: Iterator[Row], n_rows: int = TOP_ROWS) -> tuple[list[Row], Iterator[Row]]:
    """The first rows with content, stripped, and all the rows again."""
    seen: list[Row] = []
    top: list[Row] = []
    # Of a very wide table, fewer: each cell is an object here.
    room = _TOP_CELLS
    for line, cells in rows:
        if any(stripped := list(map(str.strip, cells))):
            top.append((line, stripped))
            room -= len(cells)
        if top:
            seen.append((line, stripped))
        if len(top) == n_rows or (room < 0 and len(top) > 7):
            break
    return top, itertools.chain(seen, rows)


def arrange(file: Rows) -> Body:
    source, word, notes = file.source, file.row_word, list(file.notes)
    top, rows = peek(file.rows)
    if not top:
        raise ValueError(f"{source} has no header: it is empty.")
    start = 0 if file.about_samples is not None else title_rows([cells for _, cells in top])
    header_line, header = top[start]
    if start:
        notes.append(
            f"The header of {source} is {word} {header_line}: the title above it was skipped."
        )
    if _lacks_row_names(header, [cells for _, cells in top[start + 1 :]]):
        header = ["", *header]
        notes.append(f"The header of {source} is one cell short: its first column names the rows.")
    width, needed = len(header), max(place for place, name in enumerate(header) if name) + 1
    lines, empty, n_skipped = array("q"), array("q"), 0

    def filled() -> Iterator[list[str]]:
        nonlocal n_skipped
        for line, cells in itertools.dropwhile(lambda row: row[0] <= header_line, rows):
            if not any(map(str.strip, cells)):
                empty.append(line)
                # A blank line at the end is no row, but one of separators may be a sample.
                n_skipped = len(empty) if len(cells) > 1 else n_skipped
                continue
            if len(cells) < needed or any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{source} has {count(len(cells), 'cell')} in {word} {line}, but {width:,} in "
                    f"its header, {word} {header_line}. Give each row one cell a column, and put "
                    "quotes around a cell that holds the separator."
                )
            lines.append(line)
            n_skipped = len(empty)
            if len(cells) != width:
                check_size(source, n_cells=len(lines) * width)
            yield cells if len(cells) == width else (cells + [""] * width)[:width]

    grid = Grid(filled(), width)
    if not lines:
        raise ValueError(f"{source} has no rows of data below a header.")
    if n_skipped:
        listed = examples(empty[:n_skipped])
        notes.append(f"Skipped {count(n_skipped, 'empty row')} of {source} ({word} {listed}).")
    index, about = pd.Index(np.array(lines), name="line"), file.about_samples
    in_rows = None if about is None else True
    return Body(header, grid, index, source, word, file.separator, tuple(notes), about, in_rows)


def title_rows(top: list[list[str]]) -> int:
    """How many rows come before the header, which is the first about as wide as the data."""
    if n_comments := _comment_rows(top):
        return n_comments + title_rows(top[n_comments:])
    widths = [sum(map(bool, cells)) for cells in top]
    full = sorted(widths)[len(widths) * 3 // 4]
    for start, (cells, width) in enumerate(zip(top, widths, strict=True)):
        lacks_only_a_corner = width == full - 1 and not cells[0]
        if width >= full or lacks_only_a_corner:
            # Nothing but numbers is a row of data, so what came before it was the header.
            return max(start - 1, 0) if all(map(looks_like_number, cells)) else start
        # Nearly as wide as the data: a title only if what follows is plainly the header.
        if width > full / 2 and not (_begins_table(top[start + 1 :]) and widths[start + 1] >= full):
            return start
    return 0


def _comment_rows(top: list[list[str]]) -> int:
    """Those that begin with #, unless the header may be among them, as QIIME's `#OTU ID` is."""
    comments = list(itertools.takewhile(lambda cells: cells[0].startswith("#"), top))
    has_types = any({cell.lstrip("#") for cell in row if cell} <= _TYPE_NAMES for row in comments)
    below = top[len(comments) :]
    return len(comments) if below and (has_types or _begins_table(below)) else 0


def _begins_table(rows: list[list[str]]) -> bool:
    """Whether the first has only names, and the second has numbers."""
    has_numbers = [any(map(looks_like_number, cells)) for cells in rows[:2]]
    if has_numbers != [False, True]:
        return False
    # Only the corner and the margins of a header may be empty.
    names = (name for name, cell in list(zip(*rows[:2], strict=False))[1:] if name or cell)
    return not any(map(is_missing, [*filter(None, rows[0][:1]), *names]))


def _lacks_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R writes no header cell above its row names."""
    return (
        len(header) > 1  # Or else it may be one column of decimal commas.
        and all(len(cells) == len(header) + 1 for cells in body)
        and any(cells[-1] for cells in body)
        and len({cells[0] for cells in body}) == len(body)
    )
