"""The bytes of a file, and what kind they are. A file's name says nothing that they do not."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from spinn_keras._utils.memory import available_memory, in_units
from spinn_keras._utils.phrases import examples

BLOCK_BYTES = 1 << 20
# Arrow has a cost for each column of a block. A larger block repays it, but not for so many.
WIDE = 1500
_MOST_LAYERS, _SAMPLE_BYTES, _LONGEST_LINE = 3, 1 << 13, 1 << 26
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY" % level: "bzip2" for level in range(1, 10)},
    b"\xfd7zXZ": "xz",
    b"PK\x03\x04": "zip",
    b"PAR1\x15": "parquet",
    b"\x89HDF": "h5ad",
    b"\xd0\xcf\x11\xe0": "xls",
}
_UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_WORKBOOK_PARTS = {"xl/workbook.xml": "xlsx", "content.xml": "ods"}
# In bytes: a number with the copies that reading makes, and a row's name with its index.
_CELL, _ROW = 24, 400


class SoundFileError(ValueError):
    """The refusal of a file that is not damaged."""


def check_size(
    source: object, n_bytes: int = 0, n_cells: int = 0, n_rows: int = 0, free: int = 0
) -> None:
    """If a file does not fit in memory, a quick refusal beats being killed."""
    free = free or available_memory()
    if (needed := max(n_bytes, _CELL * n_cells + _ROW * n_rows)) > free:
        raise SoundFileError(
            f"{source} is too large: reading it needs over {in_units(needed)} of memory, and "
            f"{in_units(free)} is free. Keep fewer rows or columns, or give the job more memory."
        )


@contextmanager
def naming_damage(source: object, kind: str) -> Iterator[None]:
    """On bad bytes, the libraries raise errors of any class, which do not name the file."""
    try:
        yield
    except (MemoryError, SoundFileError):
        raise
    except Exception as error:
        raise ValueError(f"{source} is damaged, or no {kind}: {error}") from error


@contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """An unpacked file that can be read twice, and its kind: that of a signature, or "text"."""
    with ExitStack() as files:

        def copy_of(stream: IO[bytes]) -> IO[bytes]:
            copy = files.enter_context(tempfile.SpooledTemporaryFile(BLOCK_BYTES))
            for piece, _ in pieces(stream, path):
                copy.write(piece)
            return copy

        check_size(path, n_bytes=path.stat().st_size)
        file: IO[bytes] = files.enter_context(path.open("rb"))
        file = file if path.is_file() else copy_of(file)
        with naming_damage(path, "archive of a table"):
            for _ in range(_MOST_LAYERS):
                if (kind := _kind(file)) not in (*_UNPACKERS, "zip"):
                    break
                file = copy_of(files.enter_context(_UNPACKERS.get(kind, _only_member)(file)))
            else:
                raise ValueError("it holds archives within archives")
        yield file, kind


def pieces(file: IO[bytes], source: object) -> Iterator[tuple[bytes, int]]:
    """Whole rows of text and the number of their lines, for as long as all would fit in memory."""
    sizes, size, free = np.zeros(3, np.int64), BLOCK_BYTES, available_memory()
    # Until it has freed a larger buffer, glibc asks the system anew for that of each piece.
    np.empty(8 * BLOCK_BYTES, np.uint8)
    while piece := file.read(size) + file.readline(_LONGEST_LINE):
        # A line may end within quotes. If none closes them soon, it was an inch sign or the like.
        is_open, more = occurrences(piece, b'"') % 2, list[bytes]()
        while is_open and len(more) < 100:
            more.append(file.readline(_LONGEST_LINE))
            is_open ^= more[-1].count(b'"') % 2
        piece, start = b"".join([piece, *more]), piece[:_SAMPLE_BYTES]
        n_lines = occurrences(piece, b"\n") + (not piece.endswith(b"\n"))
        n_cells = max(map(start.count, b",\t;| ")) * len(piece) // len(start)
        sizes += len(piece), n_cells, n_lines
        n_bytes, all_cells, n_rows = sizes.tolist()
        check_size(source, n_bytes, all_cells, n_rows, free)
        yield piece, n_lines
        size = BLOCK_BYTES * (1 + width // 300 if (width := n_cells // n_lines) < WIDE else 1)


def occurrences(piece: bytes, mark: bytes) -> int:
    """Of one byte, in a fraction of the time of `bytes.count`."""
    return mark in piece and int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(mark)))


def _kind(file: IO[bytes]) -> str:
    file.seek(0)
    start = file.read(8)
    kind = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), "text")
    if kind == "zip":
        names = {name.lower() for name in zipfile.ZipFile(file).namelist()}
        kind = next((kind for part, kind in _WORKBOOK_PARTS.items() if part in names), kind)
    file.seek(0)
    return kind


def _only_member(file: IO[bytes]) -> IO[bytes]:
    """Folders, and the hidden files that macOS adds, do not count."""
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if n[-1:] != "/" and PurePosixPath(n).name[:1] != "."]
    if len(names) != 1:
        raise ValueError(f"it must hold just one file, the table, and has {examples(names)}")
    return archive.open(names[0])
