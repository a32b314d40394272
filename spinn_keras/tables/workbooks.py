"""The rows of one sheet of an Excel or OpenDocument workbook."""

import functools
import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import UNSAVED_FORMULA, as_text, is_missing, looks_like_number
from spinn_keras.tables.layout import Rows, block_of, title_rows, top_of
from spinn_keras.tables.request import Request
from spinn_keras.tables.table import Table, examples, suggestion
from spinn_keras.tables.unpacking import check_size, naming_damage

# Its first and its last cell, each as a row and a column from 0.
Range = tuple[tuple[int, int], tuple[int, int]]
# Each with the text for what calamine would give as empty or as 0, or with None if it is merged.
Ranges = dict[Range, str | None]
# What a cell and a character take with their copies, in bytes.
_CELL, _CHARACTER = 200, 16
_PLACE = rb'\sr="([A-Z]+)(\d+)"'
_FORMULA = rb"(<c\b[^>]*>)\s*<f\b(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:(<v\b[^>]*>)([^<\s]*))?"


def read_sheet(file: IO[bytes], kind: str, source: str, request: Request) -> Rows:
    asked, table = request.sheet.pop(0) if request.sheet else None, Table(source, row_word="row")
    with naming_damage(source, "readable workbook"):
        # An .xls file is always small.
        surveys = {} if kind == "xls" else _survey(file, kind, source, asked)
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


def _survey(file: IO[bytes], kind: str, source: str, asked: str | None) -> dict[str, Ranges]:
    """What calamine does not report: formulas with no value, some merges, and too many cells."""
    archive = zipfile.ZipFile(file)
    check_size(source, n_bytes=4 * sum(each.file_size for each in archive.infolist()))
    sheets = list(_open_document(archive) if kind == "ods" else _excel(archive, asked))
    check_size(source, n_bytes=sum(n_bytes for *_, n_bytes in sheets))
    return {name: ranges for name, ranges, _ in sheets}


def _excel(archive: zipfile.ZipFile, asked: str | None) -> Iterator[tuple[str, Ranges, int]]:
    """The XML of the sheets is only searched, as text."""
    members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book = ElementTree.parse(archive.open(members["xl/workbook.xml"]))
    links = ElementTree.parse(archive.open(members["xl/_rels/workbook.xml.rels"]))
    targets = {link.get("Id"): link.get("Target", "").lower() for link in links.getroot()}
    shared = members.get("xl/sharedstrings.xml")
    texts = _elements(archive.open(shared), "si") if shared else ()
    lengths = [len("".join(text.itertext())) for text in texts]
    recalculates = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    for sheet in map(_given, book.iterfind(".//{*}sheet")):
        if asked not in (None, sheet["name"]):
            continue
        xml = archive.read(members["xl/" + targets[sheet["id"]].lstrip("/").removeprefix("xl/")])
        xml = re.sub(rb"<(/?)\w+:", rb"<\1", xml)
        filled = re.findall(rb"<c\b[^>]*?" + _PLACE + rb"[^>]*(?<!/)>", xml)
        height = max((int(line) for _, line in filled), default=0)
        width = max(map(_column, {letters for letters, _ in filled}), default=0)
        n_characters = sum(lengths[int(n)] for n in re.findall(rb't="s"[^>]*>\s*<v>(\d+)', xml))
        formulas, ranges = re.findall(_FORMULA, xml), Ranges()
        # A program that computes nothing may save 0 for each formula, and ask for a recalculation.
        are_zeros = recalculates and {value for *_, value in formulas} <= {b"0", b""}
        for cell, value_tag, value in formulas:
            if are_zeros or not (value or (value_tag and b't="str"' in cell)):
                if not (address := re.search(_PLACE, cell)):
                    raise ValueError("a formula has no saved value")
                place = int(address[2]) - 1, _column(address[1]) - 1
                ranges[place, place] = UNSAVED_FORMULA
        yield sheet["name"], ranges, _CELL * height * width + _CHARACTER * n_characters


def _open_document(archive: zipfile.ZipFile) -> Iterator[tuple[str, Ranges, int]]:
    """A cell has no address here, so its place is counted through the repeats before it."""
    ranges, n_characters, row, height, width = Ranges(), 0, 0, 0, 0
    for element in _elements(archive.open("content.xml"), "table-row", "table"):
        if element.tag.endswith("}table"):
            n_bytes = _CELL * height * width + _CHARACTER * n_characters
            yield _given(element).get("name", ""), ranges, n_bytes
            ranges, n_characters, row, height, width = Ranges(), 0, 0, 0, 0
            continue
        n_rows, column = int(_given(element).get("number-rows-repeated", 1)), 0
        for cell, given in zip(element, map(_given, element), strict=True):
            n_columns, down, across = (
                int(given.get(f"number-{what}", 1))
                for what in ("columns-repeated", "rows-spanned", "columns-spanned")
            )
            if len(cell) or re.search("value|formula", " ".join(given)):
                height, width = row + n_rows, max(width, column + n_columns)
                n_spaces = sum(int(_given(run).get("c", 1)) for run in cell.iterfind(".//{*}s"))
                text = "".join([*cell.itertext(), given.get("string-value", "")])
                n_characters += n_rows * n_columns * (len(text) + n_spaces)
            if "formula" in given and (mark := _mark(cell, given)):
                ranges[(row, column), (row + n_rows - 1, column + n_columns - 1)] = mark
            if down * across > 1:
                ranges[(row, column), (row + down - 1, column + across - 1)] = None
            column += n_columns
        row += n_rows


def _mark(formula: ElementTree.Element, given: dict[str, str]) -> str:
    # One that gives "" is saved with no type, and an empty paragraph.
    if (shown := formula.findtext("{*}p")) is None:
        return "" if "value-type" in given else UNSAVED_FORMULA
    # An error, such as #DIV/0!, may have the value 0. LibreOffice marks it in any language.
    is_error = shown.startswith(("#", "Err:")) and is_missing(shown)
    return "#N/A" if is_error or "error" in formula.attrib.values() else ""


def _elements(xml: IO[bytes], *tags: str) -> Iterator[ElementTree.Element]:
    for _, element in ElementTree.iterparse(xml):
        if element.tag.rpartition("}")[2] in tags:
            yield element
            element.clear()


def _given(element: ElementTree.Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _column(letters: bytes) -> int:
    return functools.reduce(lambda sum, code: 26 * sum + code - 64, letters, 0)
