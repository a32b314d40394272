"""The cells of a workbook's sheets. A small file may stand for more of them than fit in memory."""

import functools
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineWorkbook

from spinn_keras.tables import limits
from spinn_keras.tables.cells import UNSAVED_FORMULA, is_missing

# A row and a column, from 0.
Place = tuple[int, int]
# What a cell and a character take with their copies, in bytes.
_CELL, _CHARACTER = 200, 16
_PLACE = rb'\sr="([A-Z]+)(\d+)"'
_FORMULA = rb"(<c\b[^>]*>)\s*<f\b(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:(<v\b[^>]*>)([^<\s]*))?"
_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")
_SPACING = {"s": " ", "tab": "\t", "line-break": "\n"}


class Sheet(NamedTuple):
    """A merged range is its first and its last cell."""

    cells: np.ndarray
    merged: list[tuple[Place, Place]]


def read_sheets(file: IO[bytes], kind: str, source: str, asked: str | None) -> dict[str, Sheet]:
    """If one is `asked` for, the others may be left empty."""
    unsaved = {}
    if kind != "xls":  # That format is always small.
        archive = zipfile.ZipFile(file)
        limits.check_size(source, n_bytes=4 * sum(each.file_size for each in archive.infolist()))
        if kind == "ods":
            return dict(_open_document(archive.open("content.xml"), source))
        unsaved = dict(_unsaved_formulas(archive, source, asked))
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    sheets = dict.fromkeys(book.sheet_names, Sheet(np.empty((0, 0)), []))
    for name in filter(lambda name: asked in (None, name), book.sheet_names):
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
        for row, column in unsaved.get(name, ()):
            cells[row : row + 1, column : column + 1] = UNSAVED_FORMULA
        sheets[name] = Sheet(cells, sheet.merged_cell_ranges)
    return sheets


def _unsaved_formulas(
    archive: zipfile.ZipFile, source: str, asked: str | None
) -> Iterator[tuple[str, list[Place]]]:
    """calamine reports neither these nor the size of a sheet, so the XML is searched as text."""
    members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book, links = (
        ElementTree.parse(archive.open(members[name]))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): link.get("Target", "").lower() for link in links.getroot()}
    shared = members.get("xl/sharedstrings.xml")
    texts = _elements(archive.open(shared), "si") if shared else ()
    lengths, n_bytes = [len("".join(text.itertext())) for text in texts], 0
    recalculates = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    for sheet in map(_given, book.iterfind(".//{*}sheet")):
        if asked not in (None, sheet["name"]):
            continue
        xml = archive.read(members["xl/" + targets[sheet["id"]].lstrip("/").removeprefix("xl/")])
        xml = re.sub(rb"<(/?)\w+:", rb"<\1", xml)
        filled = re.findall(rb"<c\b[^>]*?" + _PLACE + rb"[^>]*(?<!/)>", xml)
        corner = np.max([(0, 0), *(_place(*each) for each in filled)], axis=0) + 1.0
        n_characters = sum(lengths[int(n)] for n in re.findall(rb't="s"[^>]*>\s*<v>(\d+)', xml))
        limits.check_size(
            source, n_bytes := n_bytes + _CELL * corner.prod() + _CHARACTER * n_characters
        )
        formulas = re.findall(_FORMULA, xml)
        # A program that computes nothing may save 0 for each formula, and ask for a recalculation.
        are_zeros = recalculates and {value for *_, value in formulas} <= {b"0", b""}
        unsaved = [
            re.findall(_PLACE, cell)
            for cell, value_tag, value in formulas
            if are_zeros or not (value or (value_tag and b't="str"' in cell))
        ]
        if not all(unsaved):
            raise ValueError("a formula has no saved value")
        yield sheet["name"], [_place(*each[0]) for each in unsaved]


def _open_document(xml: IO[bytes], source: str) -> Iterator[tuple[str, Sheet]]:
    """calamine would give no merged cells, and make every repeat of a row before it is counted."""
    filled, merged, line = list[Any](), list[Any](), 0
    for element in _elements(xml, "table-row", "table"):
        if element.tag.endswith("}table"):
            shape = [max((each[axis] for each in filled), default=0) for axis in (1, 3)]
            sizes = ((b - a) * (d - c) * len(str(value)) for a, b, c, d, value in filled)
            limits.check_size(source, _CELL * shape[0] * shape[1] + _CHARACTER * sum(sizes))
            cells = np.full(shape, "", object)
            for top, bottom, left, right, value in filled:
                cells[top:bottom, left:right] = value
            # One with no name only keeps the values of a link to another file.
            if name := _given(element).get("name"):
                yield name, Sheet(cells, merged)
            filled, merged, line = [], [], 0
            continue
        n_rows, column = int(_given(element).get("number-rows-repeated", 1)), 0
        for cell, given in zip(element, map(_given, element), strict=True):
            n_columns, down, across = (
                int(given.get(f"number-{what}", 1))
                for what in ("columns-repeated", "rows-spanned", "columns-spanned")
            )
            if (value := _value(cell, given)) != "":
                filled.append((line, line + n_rows, column, column + n_columns, value))
            if down * across > 1:
                merged.append(((line, column), (line + down - 1, column + across - 1)))
            column += n_columns
        line += n_rows


def _value(cell: ElementTree.Element, given: dict[str, str]) -> float | str:
    for part in cell.iter():
        if spacing := _SPACING.get(part.tag.rpartition("}")[2]):
            part.text = spacing * min(int(_given(part).get("c", 1)), 100)
    paragraphs = ["".join(paragraph.itertext()) for paragraph in cell.iterfind("{*}p")]
    shown = "\n".join(paragraphs)
    # An error, such as #DIV/0!, may have the value 0. LibreOffice marks it in any language.
    is_marked = any(name.endswith("}value-type") and own == "error" for name, own in cell.items())
    if is_marked or (shown.startswith(("#", "Err:")) and is_missing(shown)):
        return "#N/A"
    if "value" in given:
        return float(given["value"])
    stored = (
        given.get("date-value", "").replace("T", " ")
        or _DURATION.sub(r"\1\2:\3:\4", given.get("time-value", ""))
        or given.get("boolean-value", "").capitalize()
        or given.get("string-value")
    )
    # A formula that gives "" is saved with no type, and an empty paragraph.
    is_unsaved = "formula" in given and "value-type" not in given and not paragraphs
    return stored or shown or (UNSAVED_FORMULA if is_unsaved else "")


def _elements(xml: IO[bytes], *tags: str) -> Iterator[ElementTree.Element]:
    for _, element in ElementTree.iterparse(xml):
        if element.tag.rpartition("}")[2] in tags:
            yield element
            element.clear()


def _given(element: ElementTree.Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _place(letters: bytes, line: bytes) -> Place:
    return int(line) - 1, functools.reduce(lambda sum, code: 26 * sum + code - 64, letters, 0) - 1
