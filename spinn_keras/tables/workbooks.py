"""The rows of one sheet of an Excel or OpenDocument workbook."""

import functools
from typing import IO

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import UNSAVED_FORMULA, as_text, looks_like_number
from spinn_keras.tables.layout import title_rows
from spinn_keras.tables.rows import Block, Rows, block_of, top_of
from spinn_keras.tables.sheet_survey import Place, Survey, survey
from spinn_keras.tables.table import Table, examples, suggestion
from spinn_keras.tables.unpacking import naming_damage

_BLOCK_CELLS = 100_000


def read_sheet(
    file: IO[bytes], kind: str, source: str, name: str | None, decimal: str | None
) -> Rows:
    with naming_damage(source, "readable workbook"):
        surveys = survey(file, kind, source, name)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        asked = [each for each in book.sheet_names if name in (None, each)]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=kind != "ods") for each in asked]
    if not sheets:
        listed, hint = examples(book.sheet_names, 10), suggestion(str(name), book.sheet_names)
        raise ValueError(f"{source} has no sheet {name!r}, only {listed}.{hint}")
    sheet, notes = _chosen_sheet(sheets, source)
    found = surveys.get(sheet.name, Survey())
    cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
    for row, column in found.unsaved_formulas:
        cells[row : row + 1, column : column + 1] = UNSAVED_FORMULA
    if merged := found.merged if kind == "ods" else sheet.merged_cell_ranges:
        _fill_merged(cells, merged, source)
    size = _BLOCK_CELLS // (cells.shape[1] + 1) + 1
    first_lines = range(1, len(cells) + size + 1, size)

    @functools.cache
    def load(block: int) -> Block:
        rows = ([_text(cell, decimal) for cell in row] for row in cells[block * size :][:size])
        return block_of(list(enumerate(rows, first_lines[block])))

    return Rows(load, first_lines, Table.of(source, notes, "row"))


def _chosen_sheet(sheets: list[CalamineSheet], source: str) -> tuple[CalamineSheet, list[str]]:
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    chosen, *rivals = (list(filter(_is_table, filled)) or filled) if filled[1:] else filled
    if rivals:
        fault = f"{source} has several sheets: {examples([each.name for each in filled], 10)}."
        raise ValueError(Advice(fault, " Choose one with ", Argument("sheet"), "."))
    others = [each.name for each in filled if each is not chosen]
    note = f"Read the sheet {chosen.name!r} of {source}, and not the notes in {examples(others)}."
    return chosen, [note] if others else []


def _is_table(sheet: CalamineSheet) -> bool:
    """Notes are prose, or a few lines with no column of numbers."""
    rows = [texts for row in sheet.to_python(nrows=100) if any(texts := list(map(_text, row)))]
    cells, columns = [cell for row in rows for cell in row if cell], list(zip(*rows, strict=True))
    n_phrases = sum(len(cell.split()) > 2 for cell in cells)
    is_prose = n_phrases > 0.3 * len(cells) and n_phrases >= sum(map(looks_like_number, cells))
    has_numbers = any(sum(map(looks_like_number, own)) >= len(rows) / 2 for own in columns)
    return not is_prose and (has_numbers or (len(rows) >= 10 and len(cells) > 1.5 * len(rows)))


def _text(cell: object, decimal: str | None = None) -> str:
    text = as_text(cell).replace("\0", "")
    return text.replace(".", decimal) if decimal and isinstance(cell, float) else text


def _fill_merged(cells: np.ndarray, merged: list[tuple[Place, Place]], source: str) -> None:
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
    top = top_of(enumerate(list(map(_text, row)) for row in cells))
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
