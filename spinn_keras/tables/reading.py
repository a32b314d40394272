"""From a file to a table with a row for each sample, and a name of its own for each column."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from spinn_keras._utils.advice import Advice
from spinn_keras._utils.phrases import count, examples
from spinn_keras.tables import cells, matrices, unpacking
from spinn_keras.tables.conventions import by_convention
from spinn_keras.tables.delimited import read_delimited
from spinn_keras.tables.grid import Body
from spinn_keras.tables.headers import used_columns
from spinn_keras.tables.request import TRANSPOSE, FilePath, Request
from spinn_keras.tables.stored import read_h5ad, read_parquet
from spinn_keras.tables.table import RECALCULATE, Table, span
from spinn_keras.tables.workbooks import read_sheet


@contextmanager
def opened(path: FilePath, request: Request) -> Iterator[Body]:
    place, source = Path(path).expanduser(), str(path)
    if place.is_dir():
        yield read_parquet(place, source)
        return
    with unpacking.opened(place) as (file, kind):
        if kind == "parquet":
            yield read_parquet(file, source)
        elif kind == "h5ad":
            yield read_h5ad(file, source, request.sheet)
        elif kind == "text":
            yield by_convention(read_delimited(file, source, request))
        else:
            yield by_convention(read_sheet(file, kind, source, request))


def read_labels(path: FilePath, request: Request) -> Table:
    """A matrix that describes its samples gives just that, and as its `annotations` too."""
    with opened(path, request) as body:
        about = body.outline.annotations
        return replace(about, annotations=about) if about else upright(body, request)


def upright(body: Body, request: Request) -> Table:
    columns, table = used_columns(body, request, is_upright=True), body.outline
    names = body.header[span(columns)]
    written = request.are_written(names) | cells.is_unnamed.among(names)
    # Either may be the key.
    written[:2] |= request.labels is not None
    return _labelled(table.holding(body.frame(columns, False, written)), body.lines, names)


def transposed(body: Body, request: Request) -> Table:
    """The first column becomes the header, and the header the index."""
    columns = used_columns(body, request, is_upright=False)
    source, first, others = body.outline.source, columns[0], columns[1:]
    if body.outline.annotations and not matrices.has_features_in_rows(body):
        raise ValueError(Advice(f"{source} has a row for each sample: leave out ", TRANSPOSE, "."))
    matrices.require_names(body, columns)
    samples, ids = matrices.of_one_kind(body, others, request)
    describes = matrices.annotation_columns(body, samples, request.listed or ())
    describes &= ~ids.isin(request.keep_samples)
    if describes.all():
        raise ValueError(f"{source} has no column of a sample, so it cannot be transposed.")
    names, naming = matrices.feature_names(body, about := np.r_[first, samples[describes]])
    unread = body.header[np.delete(about, naming)]
    table = body.outline.noting_left_out(unread, "column", "about the features")
    for line in body.lines[names == ""][:1]:
        place = f"column {body.header[first]!r}, {table.row_word} {line}"
        raise ValueError(f"{source} has no feature name in {place}.")
    frame = body.frame(samples[~describes], True, request.are_written(names))
    table = _labelled(table.holding(frame), ids[~describes], names)
    return replace(table, column_lines=pd.Series(body.lines, table.columns, copy=False), idle={})


def _labelled(table: Table, index: np.ndarray | pd.Index, names: pd.Index) -> Table:
    """The second column of a name becomes `name (2)`, and so on."""
    if (names == cells.UNSAVED_FORMULA).any():
        raise ValueError(f"{table.source} has formulas with no saved value as names. {RECALCULATE}")
    table.cells.index, table.cells.columns = pd.Index(index, copy=False), names
    if _surely_differ(names) or names.is_unique:
        return table
    distinct, numbers = names.tolist(), dict[str, int]()
    for place in np.flatnonzero(names.duplicated()):
        name = names[place]
        while distinct[place] in names:
            numbers[name] = numbers.get(name, 1) + 1
            distinct[place] = f"{name} ({numbers[name]})"
    table.cells.columns = pd.Index(distinct, str)
    note = (
        f"{table.source} repeats {count(len(numbers), 'name')}: {examples(numbers)}. They are "
        f"told apart by their order, as in {f'{next(iter(numbers))} (2)'!r}."
    )
    return replace(table.noting(note), repeated=set(numbers))


def _surely_differ(names: pd.Index) -> bool:
    """By a number for each. A hash table of a million takes as long as reading their file."""
    text = cells.in_arrow(names)
    if (width := pc.max(pc.binary_length(text)).as_py() // 4 + 1) > 16:
        return False
    words = np.frombuffer(pc.ascii_rpad(text, 4 * width).buffers()[2], np.uint32, len(text) * width)
    weights = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)
    (sums := np.einsum("ij,j", words.reshape(-1, width), weights)).sort()
    return (sums[1:] != sums[:-1]).all()
