"""The rows of one sheet of an Excel or OpenDocument workbook."""

from typing import IO

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import as_text, looks_like_number
from spinn_keras.tables.layout import title_rows
from spinn_keras.tables.request import Request
from spinn_keras.tables.rows import Rows, block_of, top_of
from spinn_keras.tables.sheets import Range, Survey, survey
from spinn_keras.tables.table import Table, examples, suggestion
from spinn_keras.tables.unpacking import naming_damage


def read_sheet(file: IO[bytes], kind: str, source: str, request: Request) -> Rows:
    asked, table = request.sheet.pop(0) if request.sheet else None, Table(source, row_word="row")
    with naming_damage(source, "readable workbook"):
        # An .xls file is always small.
        surveys = {} if kind == "xls" else survey(file, kind, source, asked)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        names = [name for name in book.sheet_names if asked in (None, name)]
        sheets = {n: book.get_sheet_by_name(n, load_merged_cells=kind != "ods") for n in names}
    if not sheets:
        known, hint = examples(book.sheet_names, 10), suggestion(str(asked), book.sheet_names)
        raise ValueError(f"{source} has no sheet {asked!r}, only {known}.{hint}")
    filled = [name for name in names if sheets[name].height] or names[:1]
    name, *rivals = [name for name in filled if _is_table(sheets[name])] or filled
    if rivals:
        fault = f"{source} has several sheets: {examples(filled, 10)}. Choose one with "
        raise ValueError(Advice(fault, Argument("sheet"), "."))
    if others := [each for each in filled if each != name]:
        note = f"Read the sheet {name!r} of {source}, and not the notes in {examples(others)}."
        table = table.noting(note)
    sheet, found = sheets.pop(name), surveys.get(name, Survey())
    cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
    for ((top, left), (bottom, right)), mark in found.marks.items():
        cells[top : bottom + 1, left : right + 1] = mark
    np.frompyfunc(lambda cell: _text(cell, request.decimal), 1, 1)(cells, out=cells)
    _fill_merged(cells, found.merged if kind == "ods" else sheet.merged_cell_ranges, source)
    block = block_of(list(enumerate(cells.tolist(), 1)))
    return Rows(lambda _: block, [1, len(cells) + 1], table, request)


def _is_table(sheet: CalamineSheet) -> bool:
    """Notes are prose, or a few lines with no column of numbers."""
    rows = [texts for row in sheet.to_python(nrows=100) if any(texts := list(map(as_text, row)))]
    cells, columns = [cell for row in rows for cell in row if cell], list(zip(*rows, strict=True))
    n_phrases = sum(len(cell.split()) > 2 for cell in cells)
    is_prose = n_phrases > 0.3 * len(cells) and n_phrases >= sum(map(looks_like_number, cells))
    has_numbers = any(sum(map(looks_like_number, own)) >= len(rows) / 2 for own in columns)
    return not is_prose and (has_numbers or (len(rows) >= 10 and len(cells) > 1.5 * len(rows)))


def _text(cell: object, decimal: str | None) -> str:
    text = as_text(cell).replace("\0", "")
    return text.replace(".", decimal) if decimal and isinstance(cell, float) else text


def _fill_merged(cells: np.ndarray, merged: list[Range], source: str) -> None:
    """Copies a merged cell down its range, and from the header on across the table's columns.

    A row with nothing of its own stays empty: it only makes the one above it taller. A cell that
    is alone in its row, as a footnote is, is not copied across.
    """
    n_filled, ranges = (cells != "").sum(axis=1), []
    for (first, left), (last, right) in merged:
        rows = first + np.flatnonzero(n_filled[first : last + 1])
        if len(rows) and left < cells.shape[1]:
            cells[rows, left] = cells[first, left]
            ranges.append((rows, left, right))
    top = top_of((row, list(own)) for row, own in enumerate(cells) if any(own))
    header = top[title_rows([row for _, row in top])][0] if top else 0
    is_used = (cells[header:] != "").any(axis=0)
    for rows, left, right in ranges:
        if rows[0] <= header < rows[-1]:
            raise ValueError(
                f"{source} has a header of merged cells in rows {rows[0] + 1} to {rows[-1] + 1}. "
                "Give each column one name, in one row."
            )
        if rows[0] >= header and n_filled[rows].sum() > 1:
            columns = left + np.flatnonzero(is_used[left : right + 1])
            cells[np.ix_(rows, columns)] = cells[rows[0], left]
