"""Finding the header and the data among the rows of a text file or a sheet."""

import numpy as np
import pandas as pd

from spinn_keras.tables.cells import looks_like_number
from spinn_keras.tables.limits import check_size
from spinn_keras.tables.table import count, examples

# The line in the file, and the stripped cells.
Row = tuple[int, list[str]]

TOP_ROWS = 100
_TOTALS = ("total", "totals", "grand total", "sum")


def arrange(rows: list[Row], source: str, row_word: str) -> tuple[pd.DataFrame, list[str]]:
    """The cells below the header, indexed by line, and notes on what was passed over."""
    filled = [row for row in rows if any(row[1])]
    if not filled:
        raise ValueError(f"{source} has no header: it is empty.")
    start = _title_rows([cells for _, cells in filled[:TOP_ROWS]])
    (header_line, header), body = filled[start], filled[start + 1 :]
    if not body:
        raise ValueError(f"{source} has no rows of data below a header.")
    notes = []
    if start:
        notes.append(
            f"The header of {source} is {row_word} {header_line}: the title above it was skipped."
        )
    # A blank line at the end is no row, but one of separators may be a sample with only gaps.
    below = [(line, cells) for line, cells in rows if line > header_line and not any(cells)]
    if empty := [line for line, cells in below if line < body[-1][0] or len(cells) > 1]:
        notes.append(
            f"Skipped {count(len(empty), 'empty row')} of {source} ({row_word} {examples(empty)})."
        )
    if _lacks_row_names(header, body):
        header = ["", *header]
        notes.append(f"The header of {source} is one cell short: its first column names the rows.")
    needed = max(position for position, name in enumerate(header) if name) + 1
    check_size(source, n_cells=len(body) * len(header))
    text = np.full((len(body), len(header)), "", dtype=object)
    for row, (line, cells) in enumerate(body):
        if len(cells) < needed or any(cells[len(header) :]):
            raise ValueError(
                f"{source} has {count(len(cells), 'cell')} in {row_word} {line}, but "
                f"{len(header):,} in its header, {row_word} {header_line}. Give each row one cell "
                "a column, and put quotes around a cell that holds the separator."
            )
        text[row, : len(cells)] = cells[: len(header)]
    first_cell = next(filter(None, body[-1][1]))
    if first_cell.lower().rstrip(":") in _TOTALS and (text == first_cell).sum() == 1:
        raise ValueError(
            f"{source} ends with a row of totals, {first_cell!r} in {row_word} {body[-1][0]}. "
            "Delete it, or rename it if it is data."
        )
    used = [position for position, name in enumerate(header) if name or any(text[:, position])]
    names = pd.Index([header[position] for position in used])
    if (names == "").sum() > 1:
        raise ValueError(
            f"{source} has columns with no name: is {row_word} {header_line} its header?"
        )
    lines = pd.Index([line for line, _ in body], name="line")
    text = text if len(used) == len(header) else text[:, used]
    return pd.DataFrame(text, lines, names, dtype=object, copy=False), notes


def _title_rows(top: list[list[str]]) -> int:
    """How many rows come before the header, which is the first about as wide as the data."""
    widths = [sum(map(bool, cells)) for cells in top]
    full = sorted(widths)[len(widths) * 3 // 4]
    for start, (cells, width) in enumerate(zip(top, widths, strict=True)):
        lacks_only_a_corner = width == full - 1 and not cells[0]
        if width >= full or lacks_only_a_corner:
            # Nothing but numbers is a row of data, so what came before it was the header.
            return max(start - 1, 0) if all(map(looks_like_number, cells)) else start
        # Nearly as wide as the data: a title only if what follows is plainly the header.
        has_numbers = [any(map(looks_like_number, row)) for row in top[start + 1 : start + 3]]
        if width > full / 2 and (has_numbers != [False, True] or widths[start + 1] < full):
            return start
    return 0


def _lacks_row_names(header: list[str], body: list[Row]) -> bool:
    """R writes no header cell above its row names."""
    return (
        len(header) > 1  # Or else it may be one column of decimal commas.
        and all(len(cells) == len(header) + 1 for _, cells in body)
        and any(cells[-1] for _, cells in body)
        and len({cells[0] for _, cells in body}) == len(body)
    )
