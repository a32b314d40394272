"""Finding the header and the data among the rows of a text file or a sheet."""

import numpy as np

from spinn_keras.tables.cells import (
    Pattern,
    is_missing,
    is_missing_number,
    is_reading,
    looks_like_number,
)
from spinn_keras.tables.grid import Body, Grid
from spinn_keras.tables.rows import Row, Rows

# What stands in place of an ID, in a row that describes the columns.
_names_units = Pattern(r"\W*(units?|einheit(en)?|unit[éàe]s?|unidad(es)?)\W*")
# Not those that are also words for a failure, such as nm and n/s.
_is_unit = Pattern(
    r"\W*(%|°[cf]|(?-i:[kmµμunp]g|[cm]m|[mµμ][lLM]|I?U|kDa)|mmhg|bpm|(year|month|week|day)s?)\W*"
    r"|numeric|number|float|double|integer"
    r"|.*/(?-i:[dmµμu]?[lL]|k?g|m[2²]|min)\W*"
)


def arrange(file: Rows, top: list[Row]) -> Grid:
    """It uses up the `top` rows: those of a wide file take as much room as its numbers."""
    table, source, word = file.outline, file.outline.source, file.outline.row_word
    if not top:
        raise ValueError(f"{source} has no header: it is empty.")
    start = title_rows([cells for _, cells in top])
    line, header = top[start]
    if start:
        table = table.noting(f"The header of {source} is {word} {line}: the title was skipped.")
    if _lacks_row_names(header, [cells for _, cells in top[start + 1 :]]):
        note = f"The header of {source} is one cell short: its first column names the rows."
        header, table = ["", *header], table.noting(note)
    top.clear()
    return Grid(file._replace(outline=table), (line, header))


def title_rows(top: list[list[str]]) -> int:
    """How many rows come before the header, which is the first about as wide as the data."""
    # The header may be among the lines that begin with #, as QIIME's `#OTU ID` is.
    n_comments = next((row for row, cells in enumerate(top) if cells[0][:1] != "#"), 0)
    if n_comments and _begins_table(top[n_comments:]):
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


def _begins_table(rows: list[list[str]]) -> bool:
    """Whether the first has only names, and the second has numbers."""
    has_numbers = [any(map(looks_like_number, cells)) for cells in rows[:2]]
    if has_numbers != [False, True]:
        return False
    # Only the corner and the margins of a header may be empty.
    names = (name for name, cell in list(zip(*rows[:2], strict=False))[1:] if name or cell)
    return not any(map(is_missing, [*filter(None, rows[0][:1]), *names]))


def rows_of_units(body: Body, columns: np.ndarray, is_upright: bool) -> int:
    """How many rows under the header describe the columns. Words for numbers do not show that."""
    top = np.arange(min(len(body.lines), 12))
    is_number = np.isfinite(body.numbers(top)[0][:, columns])
    if (n_rows := int(is_number.any(axis=1).argmax())) not in (1, 2, 3):
        return 0
    is_numeric, n_found = is_number[n_rows:].mean(axis=0) > 0.5, 0
    above, below = np.split(body.text(columns, top), [n_rows])
    for row, texts in enumerate(above, 1):
        is_word = ~is_missing_number.among(texts)
        words = texts[is_word & is_numeric]
        # Whatever stands for its numbers, a row with a label that others have is a sample.
        if any(map(is_reading, words)) or (below == texts)[:, is_word].any():
            break
        is_nameless = not (is_word[0] or is_word[~is_numeric].any())
        if is_nameless or _names_units(texts[0]) or (is_upright and any(map(_is_unit, words))):
            n_found = n_found if is_missing.among(texts[is_numeric]).all() else row
    return n_found


def _lacks_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R writes no header cell above its row names."""
    return (
        len(header) > 1  # Or else it may be one column of decimal commas.
        and all(len(cells) == len(header) + 1 for cells in body)
        and any(cells[-1] for cells in body)
        and len({cells[0] for cells in body}) == len(body)
    )
