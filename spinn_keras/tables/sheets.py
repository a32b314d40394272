"""What calamine does not report of a sheet: its size, formulas with no value, and some merges."""

import functools
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

import numpy as np

from spinn_keras.tables import limits
from spinn_keras.tables.cells import UNSAVED_FORMULA, is_missing

# Its first and its last cell, each as a row and a column from 0.
Range = tuple[tuple[int, int], tuple[int, int]]
# What a cell and a character take with their copies, in bytes.
_CELL, _CHARACTER = 200, 16
_PLACE = rb'\sr="([A-Z]+)(\d+)"'
_FORMULA = rb"(<c\b[^>]*>)\s*<f\b(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:(<v\b[^>]*>)([^<\s]*))?"


@dataclass
class Survey:
    """`marks` are the texts for the cells that calamine would give as empty, or as 0."""

    n_bytes: int = 0
    marks: dict[Range, str] = field(default_factory=dict)
    merged: list[Range] = field(default_factory=list)


def survey(file: IO[bytes], kind: str, source: str, asked: str | None) -> dict[str, Survey]:
    """Refuses a small file that stands for more cells than fit in memory."""
    archive = zipfile.ZipFile(file)
    limits.check_size(source, n_bytes=4 * sum(each.file_size for each in archive.infolist()))
    found = dict(_open_document(archive) if kind == "ods" else _excel(archive, asked))
    limits.check_size(source, n_bytes=sum(each.n_bytes for each in found.values()))
    return found


def _excel(archive: zipfile.ZipFile, asked: str | None) -> Iterator[tuple[str, Survey]]:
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
        corner = np.max([(0, 0), *(_place(*each) for each in filled)], axis=0) + 1.0
        n_characters = sum(lengths[int(n)] for n in re.findall(rb't="s"[^>]*>\s*<v>(\d+)', xml))
        found = Survey(_CELL * int(corner.prod()) + _CHARACTER * n_characters)
        formulas = re.findall(_FORMULA, xml)
        # A program that computes nothing may save 0 for each formula, and ask for a recalculation.
        are_zeros = recalculates and {value for *_, value in formulas} <= {b"0", b""}
        for cell, value_tag, value in formulas:
            if are_zeros or not (value or (value_tag and b't="str"' in cell)):
                if not (address := re.search(_PLACE, cell)):
                    raise ValueError("a formula has no saved value")
                found.marks[(place := _place(*address.groups())), place] = UNSAVED_FORMULA
        yield sheet["name"], found


def _open_document(archive: zipfile.ZipFile) -> Iterator[tuple[str, Survey]]:
    """A cell has no address here, so its place is counted through the repeats before it."""
    found, row, height, width = Survey(), 0, 0, 0
    for element in _elements(archive.open("content.xml"), "table-row", "table"):
        if element.tag.endswith("}table"):
            found.n_bytes += _CELL * height * width
            yield _given(element).get("name", ""), found
            found, row, height, width = Survey(), 0, 0, 0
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
                found.n_bytes += _CHARACTER * n_rows * n_columns * (len(text) + n_spaces)
            if "formula" in given and (mark := _mark(cell, given)):
                found.marks[(row, column), (row + n_rows - 1, column + n_columns - 1)] = mark
            if down * across > 1:
                found.merged.append(((row, column), (row + down - 1, column + across - 1)))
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


def _place(letters: bytes, line: bytes) -> tuple[int, int]:
    return int(line) - 1, functools.reduce(lambda sum, code: 26 * sum + code - 64, letters, 0) - 1
