"""What a workbook's XML says that calamine does not, or finds out only by running out of memory.

It reserves the whole rectangle around a sheet's cells, and gives each cell its own copy of a text.
"""

import functools
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

from spinn_keras.tables import limits

# A row and a column, from 0.
Place = tuple[int, int]
# What calamine and the copies after it take, in bytes.
_CELL, _CHARACTER = 200, 16
_PLACE = rb'\sr="([A-Z]+)(\d+)"'
_FORMULA = rb"(<c\b[^>]*>)\s*<f\b(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:(<v\b[^>]*>)([^<\s]*))?"


@dataclass
class Survey:
    """Of one sheet. A merged range is its first and its last cell."""

    unsaved_formulas: set[Place] = field(default_factory=set)
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    height: int = 0
    width: int = 0
    n_characters: int = 0

    def fill(self, height: int, width: int, n_characters: int) -> None:
        self.height, self.width = max(self.height, height), max(self.width, width)
        self.n_characters += n_characters


def survey(file: IO[bytes], kind: str, source: str, sheet: str | None) -> dict[str, Survey]:
    """Refuses a workbook that does not fit in memory. With a `sheet`, the others may go unread."""
    if kind == "xls":  # The format itself is small.
        return {}
    with zipfile.ZipFile(file) as archive:
        limits.check_size(source, n_bytes=4 * sum(each.file_size for each in archive.infolist()))
        sheets = dict(_open_document(archive) if kind == "ods" else _excel(archive, sheet))
    sizes = (_CELL * s.height * s.width + _CHARACTER * s.n_characters for s in sheets.values())
    limits.check_size(source, n_bytes=sum(sizes))
    return sheets


def _excel(archive: zipfile.ZipFile, sheet: str | None) -> Iterator[tuple[str, Survey]]:
    members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book, links = (
        ElementTree.parse(archive.open(members[name]))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): link.get("Target", "").lower() for link in links.getroot()}
    shared = members.get("xl/sharedstrings.xml")
    texts = _elements(archive.open(shared), "si") if shared else ()
    lengths = [len("".join(text.itertext())) for text in texts]
    recalculates = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    for each in book.iterfind(".//{*}sheet"):
        if sheet in (None, name := each.attrib["name"]):
            link = next((value for key, value in each.items() if key.endswith("}id")), None)
            member = members["xl/" + targets[link].lstrip("/").removeprefix("xl/")]
            yield name, _excel_sheet(archive.read(member), lengths, recalculates)


def _excel_sheet(xml: bytes, lengths: list[int], recalculates: bool) -> Survey:
    """Searched as text: only calamine parses it."""
    xml, found = re.sub(rb"<(/?)\w+:", rb"<\1", xml), Survey()
    for letters, line in re.findall(rb"<c\b[^>]*?" + _PLACE + rb"[^>]*(?<!/)>", xml):
        found.fill(int(line), _column(letters), 0)
    found.n_characters = sum(lengths[int(n)] for n in re.findall(rb't="s"[^>]*>\s*<v>(\d+)', xml))
    formulas = re.findall(_FORMULA, xml)
    # A program that computes nothing may save 0 for each formula, and ask for a recalculation.
    are_zeros = recalculates and {value for *_, value in formulas} <= {b"0", b""}
    for cell, value_tag, value in formulas:
        if are_zeros or not (value or (value_tag and b't="str"' in cell)):
            if not (place := re.search(_PLACE, cell)):
                raise ValueError("a formula has no saved value")
            found.unsaved_formulas.add((int(place[2]) - 1, _column(place[1]) - 1))
    return found


def _open_document(archive: zipfile.ZipFile) -> Iterator[tuple[str, Survey]]:
    """Rows, cells and spaces can each be repeated, and all the sheets are loaded at once."""
    found, line = Survey(), 0
    for element in _elements(archive.open("content.xml"), "table-row", "table"):
        if element.tag.endswith("}table"):
            yield _given(element).get("name", ""), found
            found, line = Survey(), 0
            continue
        n_rows, column = int(_given(element).get("number-rows-repeated", 1)), 0
        for cell in element:
            given = _given(cell)
            n_columns, down, across = (
                int(given.get(f"number-{what}", 1))
                for what in ("columns-repeated", "rows-spanned", "columns-spanned")
            )
            length = len(given.get("string-value", "") + "".join(cell.itertext()).strip())
            length += sum(int(_given(space).get("c", 1)) for space in cell.iterfind(".//{*}s"))
            has_value = length or any("value" in name for name in given)
            if has_value or "formula" in given:
                found.fill(line + n_rows, column + n_columns, length * n_columns * n_rows)
            if "formula" in given and not has_value:
                found.unsaved_formulas.add((line, column))
            if down * across > 1:
                found.merged.append(((line, column), (line + down - 1, column + across - 1)))
            column += n_columns
        line += n_rows


def _elements(xml: IO[bytes], *tags: str) -> Iterator[ElementTree.Element]:
    for _, element in ElementTree.iterparse(xml):
        if element.tag.rpartition("}")[2] in tags:
            yield element
            element.clear()


def _given(element: ElementTree.Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


@functools.cache
def _column(letters: bytes) -> int:
    return functools.reduce(lambda sum, letter: 26 * sum + letter - ord("A") + 1, letters, 0)
