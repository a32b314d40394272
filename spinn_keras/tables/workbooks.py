"""The rows of one sheet of an Excel or OpenDocument workbook."""

from typing import IO

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.phrases import examples, suggestion
from spinn_keras.tables.cells import Pattern, as_text, looks_like_number
from spinn_keras.tables.layout import Rows, block_of, title_rows, top_of
from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table
from spinn_keras.tables.unpacking import naming_damage
from spinn_keras.tables.workbook_xml import Range, survey

_WIDEST_NOTES = 6
_heads_codebook = Pattern(r"(variable|field)([ _]name)?|definition|meaning")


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
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}
    tables = [name for name in filled if _is_table(sheets[name])]
    name, *rivals = [name for name in tables if name in shown] or tables or filled
    if rivals:
        fault = f"{source} has several sheets: {examples(filled, 10)}. Choose one with "
        raise ValueError(Advice(fault, Argument("sheet"), "."))
    if others := [each for each in filled if each != name]:
        note = f"Read the sheet {name!r} of {source}, and not the notes in {examples(others)}."
        table = table.noting(note)
    sheet, found = sheets.pop(name), surveys.get(name, {})
    cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
    for ((top, left), (bottom, right)), mark in found.items():
        if mark:
            cells[top : bottom + 1, left : right + 1] = mark
    np.frompyfunc(lambda cell: _text(cell, request.decimal), 1, 1)(cells, out=cells)
    merged = [each for each, mark in found.items() if mark is None]
    _fill_merged(cells, merged if kind == "ods" else sheet.merged_cell_ranges, source)
    block = block_of(list(enumerate(cells.tolist(), 1)))
    return Rows(lambda _: block, [1, len(cells) + 1], table, request)


def _is_table(sheet: CalamineSheet) -> bool:
    """Notes are prose, a codebook, or a few lines with no column of numbers."""
    rows = [texts for row in sheet.to_python(nrows=100) if any(texts := list(map(as_text, row)))]
    cells, columns = [cell for row in rows for cell in row if cell], list(zip(*rows, strict=True))
    n_phrases = sum(len(cell.split()) > 2 for cell in cells)
    is_prose = n_phrases > 0.3 * len(cells) and n_phrases >= sum(map(looks_like_number, cells))
    has_numbers = any(sum(map(looks_like_number, own)) >= len(rows) / 2 for own in columns)
    is_codebook = any(map(_heads_codebook, cells[: 2 * len(columns)]))
    is_long = len(rows) >= 10 and len(cells) > 1.5 * len(rows) and not is_codebook
    # Notes have few columns, while the answers to a questionnaire may be phrases too.
    is_wide = len(rows) > 2 and len(cells) > _WIDEST_NOTES * len(rows) and not is_codebook
    return is_wide or (not is_prose and (has_numbers or is_long))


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
    top = top_of((row, pd.Index(own)) for row, own in enumerate(cells) if any(own))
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
