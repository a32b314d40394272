"""The cells below a header, held compactly until it is known which of them are numbers."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spinn_keras.tables.cells import as_text, parse_text

_BLOCK_CELLS = 1 << 17


class Grid:
    """Rows of text, compressed: as Python's strings they take eight times the room of numbers."""

    def __init__(self, rows: Iterable[list[str]], width: int) -> None:
        self._width, self._blocks, self._length = width, [], 0
        self.has_commas = False
        joined = map("\0".join, rows)
        while block := list(itertools.islice(joined, _BLOCK_CELLS // width + 1)):
            text = "\0".join(block).encode(errors="replace")
            self._blocks.append((pa.compress(text, "zstd", asbytes=True), len(text)))
            self._length += len(block)
            self.has_commas |= b"," in text

    def __iter__(self) -> Iterator[pa.Array]:
        """The stripped cells of some rows at a time, in reading order."""
        for packed, size in self._blocks:
            text = pa.array([pa.decompress(packed, size, "zstd", asbytes=True)], pa.large_string())
            yield pc.utf8_trim_whitespace(pc.split_pattern(text, "\0").flatten())

    def text(self, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The cells at these sorted positions. Equal ones share a string."""
        rows = np.arange(self._length) if rows is None else rows
        found = np.empty((len(rows), len(columns)), object)
        for span, cells in self._pieces(columns, rows):
            coded = cells.dictionary_encode()
            words = coded.dictionary.to_numpy(zero_copy_only=False)
            found[span] = words[coded.indices.to_numpy()].reshape(-1, len(columns))
        return found

    def frame(
        self, columns: np.ndarray, transpose: bool, written: np.ndarray, decimal: str | None
    ) -> pd.DataFrame:
        """Its columns are numbers, unless they hold a word or are marked as `written`."""
        values, as_written = np.empty((self._length, len(columns))), written.copy()
        for span, cells in () if written.all() else self._pieces(columns, np.arange(self._length)):
            numbers, stray = (a.reshape(-1, len(columns)) for a in parse_text(cells, decimal))
            values[span] = numbers
            as_written[span if transpose else slice(None)] |= stray.any(axis=int(transpose))
        wordy = np.flatnonzero(as_written)
        words = self.text(columns, wordy).T if transpose else self.text(columns[wordy])

        def text_run(span: slice) -> pd.DataFrame:
            own = slice(*np.searchsorted(wordy, [span.start, span.stop]))
            return pd.DataFrame(words[:, own], dtype=object, copy=False)

        return side_by_side(values.T if transpose else values, as_written, text_run)

    def _pieces(self, columns: np.ndarray, rows: np.ndarray) -> Iterator[tuple[slice, pa.Array]]:
        first = 0
        for cells in self if len(rows) and len(columns) else ():
            last = first + len(cells) // self._width
            span = slice(*np.searchsorted(rows, [first, last]))
            yield span, cells.take(((rows[span, None] - first) * self._width + columns).ravel())
            if (first := last) > rows[-1]:
                return


class Stored:
    """Cells that a file gives with their types, to be read as a `Grid` is."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def text(self, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        cells = self._frame.iloc[slice(None) if rows is None else rows, columns].to_numpy(object)
        return np.frompyfunc(as_text, 1, 1)(cells)

    def frame(
        self, columns: np.ndarray, transpose: bool, written: np.ndarray, decimal: str | None
    ) -> pd.DataFrame:
        frame = (
            self._frame if len(columns) == self._frame.shape[1] else self._frame.iloc[:, columns]
        )
        return frame.T if transpose else frame


def side_by_side(
    values: np.ndarray, replaced: np.ndarray, other_run: Callable[[slice], pd.DataFrame]
) -> pd.DataFrame:
    """The columns of `values`, with others in the places `replaced`.

    Run by run, because reordering or dropping columns splits pandas' block into thousands.
    """
    edges = np.unique([0, *np.flatnonzero(np.diff(replaced)) + 1, len(replaced)]).tolist()
    runs = [
        other_run(span) if replaced[span.start] else pd.DataFrame(values[:, span], copy=False)
        for span in itertools.starmap(slice, itertools.pairwise(edges))
    ]
    return pd.concat([pd.DataFrame(values[:, :0]), *runs], axis=1, ignore_index=True)
