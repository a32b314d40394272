"""What a workbook's XML says that calamine does not, or finds out only by running out of memory.

It reserves the whole rectangle around a sheet's cells, and gives each cell its own copy of a text.
"""

import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from spinn_keras.tables import limits

# A row and a column, from 0.
Place = tuple[int, int]
Attributes = dict[str, str]


@dataclass
class Survey:
    """Of one sheet. A merged range is its first and its last cell."""

    height: int = 0
    width: int = 0
    unsaved_formulas: set[Place] = field(default_factory=set)
    merged: list[tuple[Place, Place]] = field(default_factory=list)


def survey(file: IO[bytes], kind: str, source: str, sheet: str | None) -> dict[str, Survey]:
    """Refuses a workbook past the limits. With a `sheet`, the others may go unread."""
    if kind == "xls":  # The format itself is within them.
        return {}
    with zipfile.ZipFile(file) as archive:
        limits.check_size(source, n_bytes=sum(member.file_size for member in archive.infolist()))
        return (
            _OpenDocument(archive, source).sheets
            if kind == "ods"
            else _Excel(archive, source, sheet).sheets
        )


class _Scan:
    """Calls `start` and `end` with the local names of the elements, and counts text."""

    def __init__(self, archive: zipfile.ZipFile, source: str) -> None:
        self.sheets: dict[str, Survey] = {}
        self._archive, self._source = archive, source
        self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        self._sheet, self._text, self._n_bytes, self._earlier_cells = Survey(), "", 0, 0
        self._row, self._column, self._length = 0, 0, 0

    def start(self, tag: str, given: Attributes) -> None:
        raise NotImplementedError

    def end(self, tag: str) -> None:
        raise NotImplementedError

    def _scan(self, member: str) -> None:
        def characters(text: str) -> None:
            self._text, self._length = text, self._length + len(text)

        parser = expat.ParserCreate()
        parser.buffer_text, parser.CharacterDataHandler = True, characters
        parser.StartElementHandler = lambda tag, given: self.start(tag.rpartition(":")[2], given)
        parser.EndElementHandler = lambda tag: self.end(tag.rpartition(":")[2])
        parser.ParseFile(self._archive.open(self._members[member.lower()]))

    def _fill(self, height: int, width: int, n_bytes: int) -> None:
        sheet, self._n_bytes = self._sheet, self._n_bytes + n_bytes
        if height > sheet.height or width > sheet.width or n_bytes:
            sheet.height, sheet.width = max(sheet.height, height), max(sheet.width, width)
            n_cells = self._earlier_cells + sheet.height * sheet.width
            limits.check_size(self._source, n_bytes=self._n_bytes, n_cells=n_cells)


class _Excel(_Scan):
    def __init__(self, archive: zipfile.ZipFile, source: str, sheet: str | None) -> None:
        super().__init__(archive, source)
        self._lengths: list[int] = []
        self._type, self._has_formula = "", False
        self._value: str | None = None
        book, links = (
            ElementTree.parse(archive.open(self._members[name]))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links.getroot()}
        if "xl/sharedstrings.xml" in self._members:
            self._scan("xl/sharedstrings.xml")
        # A program that computes nothing may save 0 for each formula, and ask for a recalculation.
        recalculates = any(
            each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")
        )
        for each in book.iterfind(".//{*}sheet"):
            if sheet in (None, name := each.attrib["name"]):
                link = next((v for key, v in each.items() if key.endswith("}id")), None)
                self._sheet = self.sheets[name] = Survey()
                self._zeros: set[Place] | None = set() if recalculates else None
                self._row = 0
                path = targets[link].lstrip("/")
                self._scan(path if path.startswith("xl/") else posixpath.join("xl", path))
                self._sheet.unsaved_formulas |= self._zeros or set()

    def start(self, tag: str, given: Attributes) -> None:
        if tag == "c":
            self._type, self._has_formula, self._value = given.get("t", ""), False, None
            self._column += 1
            if place := re.fullmatch(r"([A-Z]+)(\d+)", given.get("r", "").upper()):
                self._row, self._column = int(place[2]), 0
                for letter in place[1]:
                    self._column = 26 * self._column + ord(letter) - ord("A") + 1
        elif tag == "row":
            self._row, self._column = int(given.get("r", self._row + 1)), 0
        elif tag in ("v", "si"):
            self._text, self._length = "", 0

    def end(self, tag: str) -> None:
        if tag in ("v", "is"):
            self._value = self._text
            is_shared = self._type == "s" and self._text.isdecimal()
            self._fill(self._row, self._column, self._lengths[int(self._text)] if is_shared else 0)
        elif tag == "f":
            self._has_formula = True
        elif tag == "si":
            self._lengths.append(self._length)
        elif tag == "c" and self._has_formula:
            place = self._row - 1, self._column - 1
            if self._value is None or not (self._value or self._type == "str"):
                self._sheet.unsaved_formulas.add(place)
            elif self._value != "0":
                self._zeros = None
            elif self._zeros is not None:
                self._zeros.add(place)


class _OpenDocument(_Scan):
    """Rows, cells and spaces can each be repeated, and all the sheets are loaded at once."""

    def __init__(self, archive: zipfile.ZipFile, source: str) -> None:
        super().__init__(archive, source)
        self._n_rows = 1
        self._cell: Attributes = {}
        self._scan("content.xml")

    def start(self, tag: str, given: Attributes) -> None:
        if tag == "table":
            self._earlier_cells += self._sheet.height * self._sheet.width
            self._sheet = self.sheets[given.get("table:name", "")] = Survey()
            self._row = 0
        elif tag == "table-row":
            self._n_rows, self._column = int(given.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table-cell", "covered-table-cell"):
            self._cell, self._length = given, len(given.get("office:string-value", ""))
        elif tag == "s":
            self._length += int(given.get("text:c", 1))

    def end(self, tag: str) -> None:
        if tag == "table-row":
            self._row += self._n_rows
        elif tag in ("table-cell", "covered-table-cell"):
            cell, first = self._cell, (self._row, self._column)
            n_columns = int(cell.get("table:number-columns-repeated", 1))
            self._column += n_columns
            has_value = self._length or any(name.endswith("value") for name in cell)
            if has_value or "table:formula" in cell or "office:value-type" in cell:
                n_bytes = self._length * n_columns * self._n_rows
                self._fill(self._row + self._n_rows, self._column, n_bytes)
            if "table:formula" in cell and not has_value and "office:value-type" not in cell:
                self._sheet.unsaved_formulas.add(first)
            down, across = (
                int(cell.get(f"table:number-{n}-spanned", 1)) for n in ("rows", "columns")
            )
            if down * across > 1:
                self._sheet.merged.append((first, (first[0] + down - 1, first[1] + across - 1)))
