"""The cells below a header: their numbers, and their text where that is wanted."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras._utils.frames import Frame
from spinn_keras.tables import limits
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.columns import as_numbers, interleaved
from spinn_keras.tables.numerals import Marks, marks_of, parse_text
from spinn_keras.tables.rows import Row, Rows
from spinn_keras.tables.table import Table, count, examples

_MOST_THREADS, _MOST_VOTES = 8, 1_000_000
_ALL = slice(None)


class Grid:
    """It holds the text of two columns, the written ones and those of words. The rest is reread."""

    def __init__(self, file: Rows, header: Row) -> None:
        self._file, (self._header_line, self.header), self._width = file, header, len(header[1])
        self._named = np.flatnonzero(np.array(self.header, bool))
        # Of each empty line: it may be a sample if it has separators, or needs none.
        self._is_row: dict[int, bool] = {}
        blocks, shape = range(len(file.first_lines) - 1), (file.first_lines[-1], self._width)
        limits.check_size(file.outline.source, n_cells=shape[0] * shape[1])
        tops = (self._cells(block)[1] for block in blocks)
        top = next(filter(len, tops), pa.array([], pa.string()))
        sample = top[: max(20_000, 3 * self._width) // self._width * self._width]
        decimal = file.request.decimal
        marks = Marks(decimal, True) if decimal else marks_of(top[:_MOST_VOTES], file.separator)
        self.outline = replace(file.outline, marks=marks)
        stray = parse_text(sample, marks)[1].reshape(-1, self._width)
        kept = file.request.are_written(self.header) | (np.arange(self._width) < 2)
        self._has_words = stray.sum(axis=0) > np.where(kept, 0, len(stray) / 2)
        self._is_kept = kept | self._has_words
        # Each of the file's lines has its row in these.
        self._values, self._stray = np.empty(shape), np.empty(shape, bool)
        self._text = np.empty((shape[0], self._is_kept.sum()), object)
        with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
            self.lines = np.concatenate(list(threads.map(self._read, blocks)))
        empty_rows = sorted(filter(self._is_row.__getitem__, self._is_row))
        self.outline = replace(self.outline, empty_lines=empty_rows)
        last = max([0, *self.lines[-1:], *empty_rows[-1:]])
        if empty := sorted(line for line in self._is_row if line <= last):
            what = f"{count(len(empty), 'empty row')} of {file.outline.source}"
            place = f"{file.outline.row_word} {examples(empty)}"
            self.outline = self.outline.noting(f"Skipped {what} ({place}).")

    def numbers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `parse_numbers` gives them."""
        return self._values[self.lines[rows]], self._stray[self.lines[rows]]

    def text(self, columns: np.ndarray, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        """The stripped cells of these columns, in these sorted rows."""
        lines = self.lines[rows]
        if self._is_kept[columns].all() or not len(lines):
            return self._text[np.ix_(lines, np.cumsum(self._is_kept)[columns] - 1)]
        blocks = np.unique(np.searchsorted(self._file.first_lines, lines, "right") - 1)
        wanted = (
            (cells, np.isin(own, lines).nonzero()[0]) for own, cells in map(self._cells, blocks)
        )
        return np.concatenate([self._strings(cells, own, columns) for cells, own in wanted])

    def frame(self, columns: np.ndarray, transpose: bool, written: np.ndarray) -> Frame:
        """Its columns are numbers, unless they hold a word or are marked as `written`."""
        rows, own = _span(self.lines), _span(columns)
        values, stray = self._values[rows][:, own], self._stray[rows][:, own]
        is_text = written | stray.any(axis=int(transpose))
        if transpose:
            values, words = values.T, self.text(columns, is_text).T
        else:
            words = self.text(columns[is_text])
        texts = pd.DataFrame(words, dtype=object, copy=False)
        return interleaved(pd.DataFrame(values, copy=False), is_text, texts)

    def _read(self, block: int) -> np.ndarray:
        lines, cells = self._cells(block)
        parsed = parse_text(cells, self.outline.marks, np.tile(~self._has_words, len(lines)))
        self._values[lines], self._stray[lines] = (a.reshape(-1, self._width) for a in parsed)
        self._text[lines] = self._strings(cells, np.arange(len(lines)), self._is_kept.nonzero()[0])
        return lines

    def _strings(self, cells: pa.Array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Equal cells share a string."""
        chosen = cells.take((rows[:, None] * self._width + columns).ravel())
        coded = pc.utf8_trim_whitespace(chosen).dictionary_encode()
        words = coded.dictionary.to_numpy(zero_copy_only=False)
        return words[coded.indices.to_numpy()].reshape(len(rows), len(columns))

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

    def __init__(self, header: list[str], cells: Frame, outline: Table) -> None:
        self.header, self.outline, self.lines = header, outline, cells.index.to_numpy() + 1
        self._cells = cells.set_axis(self.lines)

    def numbers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return as_numbers(self.outline.holding(self._cells.loc[self.lines[rows]]))

    def text(self, columns: np.ndarray, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        cells = self._cells.iloc[:, columns].loc[self.lines[rows]]
        return np.frompyfunc(as_text, 1, 1)(np.asarray(cells, object))

    def frame(self, columns: np.ndarray, transpose: bool, written: np.ndarray) -> Frame:
        frame = self._cells.iloc[-len(self.lines) :, _span(columns)]
        return frame.T if transpose else frame


Body = Grid | Stored


def _span(places: np.ndarray) -> np.ndarray | slice:
    """Where they follow one another, a slice picks them with no copy."""
    return slice(places[0], places[-1] + 1) if places[-1] - places[0] < len(places) else places
