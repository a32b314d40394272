"""Finding the header and the data among the rows of a text file or a sheet."""

import itertools
from dataclasses import replace
from typing import NamedTuple

from spinn_keras.tables.cells import is_missing, looks_like_number
from spinn_keras.tables.grid import Grid, Stored
from spinn_keras.tables.rows import Rows, top_of
from spinn_keras.tables.table import Table, count, examples

# The third of the comment lines in cBioPortal's clinical files.
_TYPE_NAMES = {"STRING", "NUMBER", "BOOLEAN"}


class Body(NamedTuple):
    """A header and the cells below it."""

    header: list[str]
    cells: Grid | Stored
    outline: Table


def arrange(file: Rows) -> Body:
    table, top = file.outline, [file.header] if file.header else top_of(file.filled())
    source, word = table.source, table.row_word
    if not top:
        raise ValueError(f"{source} has no header: it is empty.")
    start = 0 if file.header else title_rows([cells for _, cells in top])
    (line, header), below = top[start], [cells for _, cells in top[start + 1 :]]
    if start:
        table = table.noting(f"The header of {source} is {word} {line}: the title was skipped.")
    if _lacks_row_names(header, below):
        header = ["", *header]
        table = table.noting(
            f"The header of {source} is one cell short: its first column names the rows."
        )
    grid = Grid(file, (line, header))
    last = max([0, *grid.lines[-1:], *filter(grid.empty_lines.get, grid.empty_lines)])
    if empty := sorted(line for line in grid.empty_lines if line <= last):
        what = count(len(empty), "empty row")
        table = table.noting(f"Skipped {what} of {source} ({word} {examples(empty)}).")
    return Body(header, grid, replace(table, marks=grid.marks))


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
