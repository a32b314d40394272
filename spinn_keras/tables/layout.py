"""The rows of a text file or a sheet, and the header among those at the top."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras.tables.cells import is_missing, looks_like_number
from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table

# The line in the file, and the cells. As Python's strings, a million would outweigh their numbers.
Row = tuple[int, pd.Index]
Block = tuple[np.ndarray, pa.ListArray]

_TOP_ROWS, _TOP_CELLS = 100, 50_000


class Rows(NamedTuple):
    """Those of one file, in blocks that can be read at once, and read again.

    Attributes:
        first_lines: That of each block which `load` gives, and one past the last.
        outline: A table with no cells yet, for the file's name and the notes on it. If it has
            `annotations`, the features are in rows, and those samples in the last columns.
        content: The text of a block, where any full row with a number in it is data.
        comment: What begins a row that is no data.
        is_ragged: Whether the format lets a row leave out its last, empty cells.
    """

    load: Callable[[int], Block]
    first_lines: Sequence[int]
    outline: Table
    request: Request
    separator: str = ""
    content: Callable[[int], bytes] | None = None
    comment: str = ""
    is_ragged: bool = False

    def filled(self) -> Iterator[Row]:
        """The rows with content, stripped. This is slow, and meant for the top of a file."""
        for block in range(len(self.first_lines) - 1):
            for line, row in zip(*self.load(block), strict=True):
                if any(cells := pd.Index(pc.utf8_trim_whitespace(row.values), str)):
                    yield int(line), cells


def block_of(rows: Sequence[tuple[int, list[str]]]) -> Block:
    cells = pa.array([cells or [""] for _, cells in rows], pa.list_(pa.string()))
    return np.array([line for line, _ in rows], np.int64), cells


def top_of(rows: Iterable[Row]) -> list[Row]:
    """Of a wide table, just enough rows to outnumber its titles."""
    top, n_wide = list[Row](), 0
    for line, cells in rows:
        top.append((line, cells))
        n_wide += len(cells) > _TOP_CELLS / _TOP_ROWS
        is_enough = 2 * n_wide > len(top) + 3 and n_wide * len(cells) > _TOP_CELLS
        if is_enough or len(top) == _TOP_ROWS:
            break
    return top


def find_header(top: list[Row], table: Table) -> tuple[Row, Table]:
    """With the notes on how it was found."""
    if not top:
        raise ValueError(f"{table.source} has no header: it is empty.")
    start = title_rows([cells for _, cells in top])
    (line, header), its_name = top[start], f"The header of {table.source}"
    if start:
        table = table.noting(f"{its_name} is {table.row_word} {line}: the title was skipped.")
    if _lacks_row_names(header, [cells for _, cells in top[start + 1 :]]):
        note = f"{its_name} is one cell short: its first column names the rows."
        header, table = header.insert(0, ""), table.noting(note)
    return (line, header), table


def title_rows(top: list[pd.Index]) -> int:
    """How many rows come before the header, which is the first about as wide as the data."""
    # The header may be among the lines that begin with #, as QIIME's `#OTU ID` is.
    n_comments = next((row for row, cells in enumerate(top) if cells[0][:1] != "#"), 0)
    if n_comments and _begins_table(top[n_comments:]):
        return n_comments + title_rows(top[n_comments:])
    widths = [(cells != "").sum() for cells in top]
    full = sorted(widths)[len(widths) * 3 // 4]
    first_full = next(row for row, width in enumerate(widths) if width >= full)
    is_plain = _begins_table(top[first_full:])
    for start, (cells, width) in enumerate(zip(top, widths, strict=True)):
        # HTSeq names no column before the samples, however many there are.
        n_nameless = (cells != "").argmax()
        may_lack_names = n_nameless <= 1 or (start == first_full - 1 and not is_plain)
        if width >= full or (width + n_nameless == full and may_lack_names):
            # Nothing but numbers is a row of data, so what came before it was the header.
            return max(start - 1, 0) if all(map(looks_like_number, cells)) else start
        # Nearly as wide as the data: a title only if what follows is plainly the header.
        if width > full / 2 and not is_plain:
            return start
    return 0


def _begins_table(rows: list[pd.Index]) -> bool:
    """Whether the first has only names, and the second has numbers."""
    has_numbers = [any(map(looks_like_number, cells)) for cells in rows[:2]]
    if has_numbers != [False, True]:
        return False
    # Only the corner and the margins of a header may be empty.
    names = (name for name, cell in list(zip(*rows[:2], strict=False))[1:] if name or cell)
    return not any(map(is_missing, [*filter(None, rows[0][:1]), *names]))


def _lacks_row_names(header: pd.Index, body: list[pd.Index]) -> bool:
    """R writes no header cell above its row names."""
    return (
        len(header) > 1  # Or else it may be one column of decimal commas.
        and all(len(cells) == len(header) + 1 for cells in body)
        and any(cells[-1] for cells in body)
        and len({cells[0] for cells in body}) == len(body)
    )
