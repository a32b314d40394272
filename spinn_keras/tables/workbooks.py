"""The rows of one sheet of an Excel or OpenDocument workbook."""

import os
import re
import zipfile
import zlib
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables import limits
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.layout import Row
from spinn_keras.tables.table import examples, suggestion


def is_workbook(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


def read_sheet(path: Path, sheet: str | None, decimal: str | None) -> list[Row]:
    try:
        _check_archive(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        chosen = book.get_sheet_by_name(_sheet_name(book, sheet, path))
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, locked or no workbook: {error}") from error
    limits.check_size(path, n_cells=chosen.height * chosen.width)

    def text(cell: object) -> str:
        written = as_text(cell)
        return written.replace(".", decimal) if decimal and isinstance(cell, float) else written

    first = chosen.start[0] + 1 if chosen.start else 1
    return [(line, list(map(text, row))) for line, row in enumerate(chosen.to_python(), first)]


def _sheet_name(book: CalamineWorkbook, sheet: str | None, path: Path) -> str:
    names = book.sheet_names
    if sheet is None:
        filled = [name for name in names if book.get_sheet_by_name(name).height]
        if len(filled) > 1:
            fault = f"{path} has several sheets: {examples(filled, 10)}."
            raise ValueError(Advice(fault, " Choose one with ", Argument("sheet"), "."))
        return (filled or names)[0]
    if sheet not in names:
        hint = suggestion(sheet, names) or f" It has {examples(names, 10)}."
        raise ValueError(f"{path} has no sheet {sheet!r}.{hint}")
    return sheet


def _check_archive(path: Path) -> None:
    """Calamine reserves the whole rectangle around a sheet's cells, and aborts if it cannot."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_size(path, n_bytes=sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                xml = archive.read(name)
                # Only cells with content: an empty one that is merely formatted closes itself.
                letters = set(re.findall(rb'<c r="([A-Z]+)\d+"[^>/]*>', xml))
                rows = re.findall(rb'<c r="[A-Z]+(\d+)"[^>/]*>', xml)
                width = max(map(_column_number, letters), default=0)
                limits.check_size(path, n_cells=width * max(map(int, set(rows)), default=0))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
