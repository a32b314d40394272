"""What calamine does not report, found in the XML of a workbook."""

import functools
import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from spinn_keras.tables.cells import UNSAVED_FORMULA, is_missing
from spinn_keras.tables.unpacking import check_size

# Its first and its last cell, each as a row and a column from 0.
Range = tuple[tuple[int, int], tuple[int, int]]
# Each with the text for what calamine would give as empty or as 0, or with None if it is merged.
Ranges = dict[Range, str | None]
# What a cell and a character take with their copies, in bytes.
_CELL, _CHARACTER = 200, 16
_PLACE = rb'\sr="([A-Z]+)(\d+)"'
_FORMULA = rb"(<c\b[^>]*>)\s*<f\b(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:(<v\b[^>]*>)([^<\s]*))?"


def survey(file: IO[bytes], kind: str, source: str, asked: str | None) -> dict[str, Ranges]:
    """Of each sheet, the formulas with no value and some merges. It refuses too many cells."""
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
