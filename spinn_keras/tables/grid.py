"""The cells below a header: their numbers, and their text where that is wanted."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras.tables.cells import as_text
from spinn_keras.tables.columns import as_numbers, interleaved
from spinn_keras.tables.numerals import Marks, marks_of, parse_text
from spinn_keras.tables.rows import Row, Rows
from spinn_keras.tables.table import Table, count

_MOST_THREADS = 8


class Grid:
    """It holds the text of the `kept` columns and those of words. Other text is read again."""

    def __init__(self, file: Rows, header: Row, kept: np.ndarray, decimal: str | None) -> None:
        self._file, self._header, self._width = file, header, len(header[1])
        self._named = np.flatnonzero(np.array(header[1], bool))
        # A blank line at the end is no row, but one of separators may be a sample.
        self.empty_lines: dict[int, bool] = {}
        tops = (self._cells(block)[1] for block in range(len(file.blocks)))
        top = next(filter(len, tops), pa.array([], pa.string()))
        sample = top[: max(20_000, 3 * self._width) // self._width * self._width]
        self.marks = Marks(decimal, True) if decimal else marks_of(top, file.separator)
        stray = parse_text(sample, self.marks)[1].reshape(-1, self._width)
        self._is_kept = kept | (stray.sum(axis=0) > len(stray) / 2)
        with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
            parts = list(threads.map(self._read, range(len(file.blocks))))
        self._block_of_row = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
        joined = map(np.concatenate, zip(*parts, strict=True))
        self.lines, self._values, self._stray, self._text = joined

    def numbers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `parse_numbers` gives them."""
        return self._values[rows], self._stray[rows]

    def text(self, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The stripped cells of these columns, in these sorted rows."""
        rows = np.arange(len(self.lines)) if rows is None else rows
        if self._is_kept[columns].all() or not len(rows):
            return self._text[rows][:, np.cumsum(self._is_kept)[columns] - 1]
        blocks = map(self._cells, np.unique(self._block_of_row[rows]))
        wanted = ((cells, np.flatnonzero(np.isin(own, self.lines[rows]))) for own, cells in blocks)
        return np.concatenate([self._strings(cells, own, columns) for cells, own in wanted])

    def frame(
        self, rows: np.ndarray, columns: np.ndarray, transpose: bool, written: np.ndarray
    ) -> pd.DataFrame:
        """Its columns are numbers, unless they hold a word or are marked as `written`."""
        values, stray = (_part(each, rows, columns) for each in (self._values, self._stray))
        is_text = written | stray.any(axis=int(transpose))
        if transpose:
            values, words = values.T, self.text(columns, rows[is_text]).T
        else:
            words = self.text(columns[is_text], rows)
        texts = pd.DataFrame(words, dtype=object, copy=False)
        return interleaved(pd.DataFrame(values, copy=False), is_text, texts)

    def _read(self, block: int) -> tuple[np.ndarray, ...]:
        lines, cells = self._cells(block)
        parsed = parse_text(cells, self.marks, np.tile(~self._is_kept, len(lines)))
        text = self._strings(cells, np.arange(len(lines)), np.flatnonzero(self._is_kept))
        return lines, *(each.reshape(-1, self._width) for each in parsed), text

    def _strings(self, cells: pa.Array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Equal cells share a string."""
        chosen = cells.take((rows[:, None] * self._width + columns).ravel())
        coded = pc.utf8_trim_whitespace(chosen).dictionary_encode()
        words = coded.dictionary.to_numpy(zero_copy_only=False)
        return words[coded.indices.to_numpy()].reshape(len(rows), len(columns))

    def _cells(self, block: int) -> tuple[np.ndarray, pa.Array]:
        """The lines with data, and their cells in reading order, as many a line as the header's."""
        lines, rows = self._file.blocks[block]()
        starts, lengths = np.array(rows.offsets[:-1]), np.array(rows.value_lengths())
        keys = rows.values.take(starts + np.minimum(self._named[0], lengths - 1))
        is_odd = np.array(pc.match_substring_regex(keys, r"^\s*([#!]|$)")) | (
            lengths != self._width
        )
        is_data = lines > self._header[0]
        for row in np.flatnonzero(is_data & is_odd).tolist():
            is_data[row] = self._is_data(int(lines[row]), rows[row].values.to_pylist())
        if (lengths[is_data] == self._width).all():
            return lines[is_data], (rows if is_data.all() else rows.filter(is_data)).flatten()
        padded = pc.list_slice(rows.filter(is_data), 0, self._width, return_fixed_size_list=True)
        return lines[is_data], padded.flatten().fill_null("")

    def _is_data(self, line: int, cells: list[str]) -> bool:
        filled, table = [cell.strip() for cell in cells if cell.strip()], self._file.outline
        if not filled:
            self.empty_lines[line] = len(cells) > 1
            return False
        is_alone = len(cells) == 1 < self._width
        if filled[0].startswith(self._file.comment or ("#" if is_alone else ())):
            return False
        # Words alone in their line are a footnote, which is left out by name with the like.
        is_short = len(cells) <= self._named[-1] and not (is_alone and " " in filled[0])
        if is_short or any(map(str.strip, cells[self._width :])):
            raise ValueError(
                f"{table.source} has {count(len(cells), 'cell')} in {table.row_word} {line}, but "
                f"{self._width:,} in its header, {table.row_word} {self._header[0]}. Give each "
                "row one cell a column, and put quotes around a cell that holds the separator."
            )
        return True


class Stored:
    """Cells that a file gives with their types, to be read as a `Grid` is."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self.lines = frame, np.arange(1, len(frame) + 1)

    def numbers(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return as_numbers(Table(self._frame.iloc[rows], ""))

    def text(self, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        cells = self._frame.iloc[:, columns].iloc[slice(None) if rows is None else rows]
        return np.frompyfunc(as_text, 1, 1)(cells.to_numpy(object))

    def frame(
        self, rows: np.ndarray, columns: np.ndarray, transpose: bool, written: np.ndarray
    ) -> pd.DataFrame:
        frame = self._frame if len(rows) == len(self.lines) else self._frame.iloc[rows]
        frame = frame if len(columns) == frame.shape[1] else frame.iloc[:, columns]
        return frame.T if transpose else frame


def _part(array: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """No copy, where they follow one another."""
    spans = [slice(a[0], a[-1] + 1) if a[-1] - a[0] < len(a) else a for a in (rows, columns)]
    return array[spans[0]][:, spans[1]]
