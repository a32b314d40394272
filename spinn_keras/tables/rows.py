"""The rows of a text file or a sheet, in blocks that can be read at once, and read again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table

# The line in the file, and the cells.
Row = tuple[int, list[str]]
Block = tuple[np.ndarray, pa.ListArray]

_TOP_ROWS, _TOP_CELLS = 100, 50_000


class Rows(NamedTuple):
    """Those of one file.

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
                if any(cells := [cell.strip() for cell in row.values.to_pylist()]):
                    yield int(line), cells


def top_of(rows: Iterable[Row]) -> list[Row]:
    top: list[Row] = []
    for line, cells in rows:
        top.append((line, cells))
        if len(top) == _TOP_ROWS or (len(top) > 7 and len(top) * len(cells) > _TOP_CELLS):
            break
    return top


def block_of(rows: Sequence[Row]) -> Block:
    cells = pa.array([cells or [""] for _, cells in rows], pa.list_(pa.string()))
    return np.array([line for line, _ in rows], np.int64), cells
