"""The rows of one sheet of an Excel or OpenDocument workbook."""

import itertools
from collections.abc import Container, Iterator
from typing import IO
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import UNSAVED_FORMULA, as_text, looks_like_number
from spinn_keras.tables.layout import title_rows
from spinn_keras.tables.rows import Row, Rows, block_of, top_of
from spinn_keras.tables.sheet_survey import Survey, survey
from spinn_keras.tables.table import Table, examples, suggestion
from spinn_keras.tables.unpacking import ARCHIVE_ERRORS

_BLOCK_CELLS = 100_000
WORKBOOKS = ("xlsx", "xls", "ods")
_FAULTS = (*ARCHIVE_ERRORS, CalamineError, ParseError, LookupError, OSError)


def read_sheet(
    file: IO[bytes], kind: str, source: str, sheet: str | None, decimal: str | None
) -> Rows:
    try:
        surveys = survey(file, kind, source, sheet)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        chosen, notes = _chosen_sheet(book, sheet, source)
    except _FAULTS as error:
        raise ValueError(f"{source} is damaged, locked or no workbook: {error}") from error
    found = surveys.get(chosen.name, Survey())
    if kind != "ods":
        found.merged += chosen.merged_cell_ranges or []

    def rows(header_line: int, columns: Container[int]) -> Iterator[Row]:
        return _merged(_rows(chosen, found, decimal), found, header_line, columns, source)

    # A title that is merged across the table would pass for its header, so that is found first.
    top = top_of(rows(0, ()))
    top = top[title_rows([cells for _, cells in top]) :] if top else top
    used = {column for _, cells in top for column, cell in enumerate(cells) if cell}
    filled, size = rows(top[0][0] if top else 0, used), _BLOCK_CELLS // (chosen.width + 1) + 1
    blocks = list(map(block_of, iter(lambda: list(itertools.islice(filled, size)), [])))
    first_lines = range(1, size * len(blocks) + 2, size)
    return Rows(blocks.__getitem__, first_lines, Table.of(source, notes, "row"))


def _chosen_sheet(
    book: CalamineWorkbook, name: str | None, source: str
) -> tuple[CalamineSheet, list[str]]:
    names = book.sheet_names
    if name is not None and name not in names:
        hint = suggestion(name, names) or f" It has {examples(names, 10)}."
        raise ValueError(f"{source} has no sheet {name!r}.{hint}")
    sheets = list(map(book.get_sheet_by_name, names if name is None else [name]))
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    chosen, *rivals = list(filter(_is_table, filled)) or filled
    if rivals:
        fault = f"{source} has several sheets: {examples([each.name for each in filled], 10)}."
        raise ValueError(Advice(fault, " Choose one with ", Argument("sheet"), "."))
    others = [each.name for each in filled if each is not chosen]
    note = f"Read the sheet {chosen.name!r} of {source}, and not the notes in {examples(others)}."
    return chosen, [note] if others else []


def _is_table(sheet: CalamineSheet) -> bool:
    """Notes are prose, or a few lines with no column of numbers."""
    rows = [cells for _, cells in top_of(_rows(sheet, Survey(), None))]
    cells, columns = [cell for row in rows for cell in row if cell], list(zip(*rows, strict=True))
    is_prose = sum(len(cell.split()) > 2 for cell in cells) > 0.3 * len(cells)
    has_numbers = any(sum(map(looks_like_number, own)) >= len(rows) / 2 for own in columns)
    return not is_prose and (has_numbers or (len(rows) >= 10 and len(cells) > 1.5 * len(rows)))


def _rows(sheet: CalamineSheet, found: Survey, decimal: str | None) -> Iterator[Row]:
    """From the first column on, so that a cell's place is that in the sheet."""

    def text(cell: object) -> str:
        written = as_text(cell).replace("\0", "")
        return written.replace(".", decimal) if decimal and isinstance(cell, float) else written

    margin = [""] * sheet.start[1] if sheet.start else []
    for row, values in enumerate(sheet.iter_rows() if sheet.start else ()):
        cells = margin + list(map(text, values))
        if unsaved := found.unsaved_formulas:
            cells = [UNSAVED_FORMULA if (row, j) in unsaved else c for j, c in enumerate(cells)]
        yield row + 1, cells


def _merged(
    rows: Iterator[Row], found: Survey, header_line: int, columns: Container[int], source: str
) -> Iterator[Row]:
    """Copies a merged cell down its range, and from the header on across it, into `columns`.

    A row with nothing of its own stays empty: it only makes the one above it taller. A cell that
    is alone in its row, as a footnote is, is not copied across.
    """
    waiting = sorted(found.merged, reverse=True)
    active: list[tuple[int, int, range, str]] = []
    for line, cells in rows:
        while waiting and waiting[-1][0][0] < line:
            (first, left), (last, right) = waiting.pop()
            if left < len(cells):
                span = range(left, min(right + 1, len(cells)))
                active.append((first + 1, last + 1, span, cells[left]))
        active = [each for each in active if each[1] >= line]
        is_across = line >= header_line and (len(active) > 1 or sum(map(bool, cells)) > 1)
        for first, _, span, value in active if any(cells) else ():
            if first <= header_line < line:
                raise ValueError(
                    f"{source} has a header of merged cells in rows {first} to {line}. Give each "
                    "column one name, in one row."
                )
            for column in span:
                if column == span.start or (is_across and column in columns):
                    cells[column] = value
        yield line, cells
