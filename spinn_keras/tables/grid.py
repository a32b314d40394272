"""The cells below a header: their numbers, and their text where that is wanted."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras._utils.frames import Frame
from spinn_keras._utils.phrases import count, examples
from spinn_keras.tables.cells import Pattern, as_text, is_unnamed
from spinn_keras.tables.columns import as_numbers, interleaved
from spinn_keras.tables.delimited import read_csv
from spinn_keras.tables.layout import Row, Rows
from spinn_keras.tables.numerals import marks_of, parse_text
from spinn_keras.tables.table import Table, span
from spinn_keras.tables.unpacking import WIDE, check_size

_ALL = slice(None)
_may_begin_no_data = Pattern(r"[\W_]*|\s*!.*")


class Grid:
    """It keeps the text of the first column, the written ones and those of words, and parses it
    on demand. Of the others it keeps the numbers, and reads the text again on demand."""

    def __init__(self, file: Rows, header: Row) -> None:
        self._file, (self._header_line, self.header), self._width = file, header, len(header[1])
        self._named = np.flatnonzero(self.header != "")
        # Of each empty line: it may be a sample if it has separators, or needs none.
        self._is_row: dict[int, bool] = {}
        blocks, shape = range(len(file.first_lines) - 1), (file.first_lines[-1], self._width)
        check_size(file.outline.source, n_cells=shape[0] * shape[1])
        top = next(filter(len, (self._cells(n)[1] for n in blocks)), pa.array([], pa.string()))
        sample = top[: max(20_000, 3 * self._width) // self._width * self._width]
        given, is_shared = file.request.decimal, bool(file.request.labels or file.request.is_shared)
        marks = marks_of(top, file.separator, given, is_shared)
        self.outline = replace(file.outline, marks=marks)
        if given not in (None, marks.decimal):
            note = f"{file.outline.source} has no number with the decimal mark {given!r}"
            self.outline = self.outline.noting(f"{note}, and was read with its own.")
        values, stray = parse_text(sample, marks)
        self._gaps = ["", "NA", *sample.filter(np.isnan(values) & ~stray).unique().to_pylist()]
        stray = stray.reshape(-1, self._width)
        kept = file.request.are_written(self.header) | is_unnamed.among(self.header)
        kept[: 1 if file.request.labels is None else 2] = True
        self._has_words = stray.sum(axis=0) > np.where(kept, 0, len(stray) / 2)
        self._is_kept = kept | self._has_words
        # Each of the file's lines has its row in these. pandas keeps each column in one piece.
        self._values, self._stray = np.empty(shape, order="F"), np.zeros(shape, bool, order="F")
        pa.default_memory_pool().release_unused()
        # A block at work takes ten times the room of its numbers, so only a few may be.
        with ThreadPoolExecutor(min(pa.cpu_count(), len(blocks) // 12 + 1)) as threads:
            self._held = list(threads.map(lambda n: self._convert(n) or self._parse(n), blocks))
        self.lines = np.r_[tuple(lines for lines, _ in self._held)]
        empty_rows = sorted(filter(self._is_row.__getitem__, self._is_row))
        self.outline = replace(self.outline, empty_lines=empty_rows)
        last = max([0, *self.lines[-1:], *empty_rows[-1:]])
        if empty := sorted(line for line in self._is_row if line <= last):
            what = f"{count(len(empty), 'empty row')} of {file.outline.source}"
            place = f"{file.outline.row_word} {examples(empty)}"
            self.outline = self.outline.noting(f"Skipped {what} ({place}).")

    def numbers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `parse_numbers` gives them."""
        self._parse_kept(np.arange(self._width), lines := self.lines[rows])
        return self._values[span(lines)], self._stray[span(lines)]

    def text(self, columns: np.ndarray, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        """The stripped cells of these columns, in these sorted rows. Equal ones share a string."""
        coded = self._strings(columns, lines := self.lines[rows]).dictionary_encode()
        words = pc.utf8_trim_whitespace(coded.dictionary).to_numpy(zero_copy_only=False)
        return words[coded.indices.to_numpy()].reshape(len(lines), len(columns))

    def frame(self, columns: np.ndarray, transpose: bool, written: np.ndarray | bool) -> Frame:
        """Its columns are numbers, unless they hold a word or are marked as `written`."""
        known = np.asarray(written if transpose else written | self._has_words[columns])
        self._parse_kept(columns if transpose else columns[~known], self.lines)
        rows, own = span(self.lines), span(columns)
        values, stray = self._values[rows][:, own], self._stray[rows][:, own]
        is_text = np.logical_or(known, stray.any(axis=int(transpose)))
        if transpose:
            values, texts = values.T, pd.DataFrame(self.text(columns, is_text).T, dtype=object)
        else:
            cells, n = self._strings(columns[is_text], self.lines), is_text.sum()
            texts = pd.DataFrame({j: cells[j::n].to_pandas() for j in range(n)})
        pa.default_memory_pool().release_unused()
        return interleaved(pd.DataFrame(values, copy=False), is_text, texts)

    def _convert(self, block: int) -> tuple[slice, pa.Array] | None:
        """As `_parse`, by Arrow alone, unless a cell or a row needs a closer look."""
        file, decimal = self._file, self.outline.marks.decimal
        (first, end), numeric = file.first_lines[block : block + 2], np.flatnonzero(~self._is_kept)
        is_worth_it = len(numeric) and self._width < WIDE
        if not (file.content and decimal and is_worth_it and first > self._header_line):
            return None
        # A quote that is left open swallows the empty row that is added here.
        types = [pa.string() if own else pa.float64() for own in self._is_kept]
        found = read_csv(file.content(block) + b"\n", file.separator, types, self._gaps, decimal)
        if not found or len(found := found[:-1]) != end - first:
            return None
        numbers = found.select(numeric.tolist()).to_tensor(null_to_nan=True, row_major=False)
        self._values[first:end, span(numeric)] = numbers
        is_empty = np.isnan(numbers).all(axis=1)
        if is_empty.any() and _may_begin_no_data.among(found[0].filter(is_empty)).any():
            return None
        texts = pa.concat_arrays(found.select(np.flatnonzero(self._is_kept).tolist()).columns)
        by_rows = np.arange(len(texts)).reshape(-1, len(found)).T.ravel()
        return slice(first, end), texts.take(by_rows) if len(texts) > len(found) else texts

    def _parse(self, block: int) -> tuple[np.ndarray | slice, pa.Array]:
        """Fills in its numbers, and gives its lines with data and their kept cells."""
        lines, cells = self._cells(block)
        parsed = parse_text(cells, self.outline.marks, np.tile(~self._is_kept, len(lines)))
        rows = span(lines)
        self._values[rows], self._stray[rows] = (a.reshape(-1, self._width) for a in parsed)
        starts = np.arange(len(lines)) * self._width
        return rows, cells.take((starts[:, None] + np.flatnonzero(self._is_kept)).ravel())

    def _parse_kept(self, columns: np.ndarray, lines: np.ndarray) -> None:
        if len(own := columns[self._is_kept[columns]]):
            parsed = parse_text(self._strings(own, lines), self.outline.marks)
            places = np.ix_(lines, own)
            self._values[places], self._stray[places] = (a.reshape(-1, len(own)) for a in parsed)

    def _strings(self, columns: np.ndarray, lines: np.ndarray) -> pa.Array:
        """In reading order."""
        is_held = self._is_kept[columns].all()
        is_there = self._is_kept if is_held else np.ones(self._width, bool)
        places, parts = np.cumsum(is_there)[columns] - 1, []
        is_wanted = np.zeros(len(self._values), bool)
        is_wanted[span(lines)] = len(columns) > 0
        for block, (own, held) in enumerate(self._held):
            if len(starts := np.flatnonzero(is_wanted[own]) * is_there.sum()):
                cells = held if is_held else self._cells(block)[1]
                is_whole = len(starts) == len(cells) and len(places) == 1
                parts.append(cells if is_whole else cells.take((starts[:, None] + places).ravel()))
        return pa.chunked_array(parts, pa.string()).cast(pa.large_string()).combine_chunks()

    def _cells(self, block: int) -> tuple[np.ndarray, pa.Array]:
        """The lines with data, and their cells in reading order, as many a line as the header's."""
        lines, rows = self._file.load(block)
        starts, lengths = np.array(rows.offsets[:-1]), np.array(rows.value_lengths())
        keys = rows.values.take(starts + np.minimum(self._named[0], lengths - 1))
        is_odd = np.array(pc.match_substring_regex(keys, r"^\s*([#!]|---|===|$)"))
        is_odd |= lengths != self._width
        is_data = lines > self._header_line
        for row in np.flatnonzero(is_data & is_odd).tolist():
            is_data[row] = self._is_data(int(lines[row]), rows[row].values.to_pylist())
        if (lengths[is_data] == self._width).all():
            return lines[is_data], (rows if is_data.all() else rows.filter(is_data)).flatten()
        padded = pc.list_slice(rows.filter(is_data), 0, self._width, return_fixed_size_list=True)
        return lines[is_data], padded.flatten().fill_null("")

    def _is_data(self, line: int, cells: list[str]) -> bool:
        filled, table = [cell.strip() for cell in cells if cell.strip()], self._file.outline
        if not filled:
            self._is_row[line] = len(cells) > 1 or self._width == 1
            return False
        is_alone = len(cells) == 1 < self._width
        is_comment = filled[0].startswith(self._file.comment or ("#" if is_alone else ()))
        is_rule = (is_alone or len(filled[0]) > 2) and not any(map(str.isalnum, "".join(filled)))
        if is_comment or is_rule:
            return False
        # Words alone in their line are a footnote, which is left out by name with the like.
        is_short = len(cells) <= self._named[-1] and not (is_alone and " " in filled[0])
        if (is_short and not self._file.is_ragged) or any(map(str.strip, cells[self._width :])):
            raise ValueError(
                f"{table.source} has {count(len(cells), 'cell')} in {table.row_word} {line}, but "
                f"{self._width:,} in its header, {table.row_word} {self._header_line}. Give each "
                "row one cell a column, and put quotes around a cell that holds the separator."
            )
        return True


class Stored:
    """Cells that a file gives with their types, to be read as a `Grid` is."""

    def __init__(self, header: Iterable[object], cells: Frame, outline: Table) -> None:
        self.header, self.outline = pd.Index(map(as_text, header), str), outline
        self.lines = cells.index.to_numpy() + 1
        self._cells = cells.set_axis(self.lines)

    def numbers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return as_numbers(self.outline.holding(self._cells.loc[self.lines[rows]]))

    @np.errstate(invalid="ignore")
    def text(self, columns: np.ndarray, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        cells = self._cells.iloc[:, columns].loc[self.lines[rows]]
        return np.frompyfunc(as_text, 1, 1)(np.asarray(cells, object))

    def frame(self, columns: np.ndarray, transpose: bool, written: np.ndarray | bool) -> Frame:
        frame = self._cells.iloc[-len(self.lines) :, span(columns)]
        return frame.T if transpose else frame


Body = Grid | Stored
