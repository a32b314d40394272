"""The GCT matrix: a version, the sizes, a header, in 1.3 rows about the samples, and features."""

import itertools
from collections.abc import Iterator

import pandas as pd

from spinn_keras.tables.layout import Row, Rows


def is_gct(first_cell: str) -> bool:
    return first_cell in ("#1.2", "#1.3")


def read_gct(file: Rows) -> Rows:
    filled = ((line, cells) for line, cells in file.rows if any(map(str.strip, cells)))
    try:
        _, (_, sizes), (line, header) = itertools.islice(filled, 3)
        n_features, n_samples, *more = map(int, " ".join(sizes).split())
        n_annotations, n_about = more or (1, 0)
        own = slice(1 + n_annotations, 1 + n_annotations + n_samples)
        fields = {cells[0].strip(): cells[own] for _, cells in itertools.islice(filled, n_about)}
        if sum(map(bool, header[own.start :])) != n_samples or min(n_annotations, n_samples) < 0:
            raise ValueError
        about = pd.DataFrame({header[0].strip(): header[own]} | fields, dtype=object)
    except ValueError as error:
        raise ValueError(
            f"{file.source} begins as a GCT file, but its header does not fit the sizes in its "
            f"second {file.row_word}."
        ) from error

    def table() -> Iterator[Row]:
        yield line, header
        n_read = 0
        for row in filled:
            n_read += 1
            yield row
        if n_read != n_features:
            raise ValueError(
                f"{file.source} has {n_read:,} features, and its second {file.row_word} says "
                f"{n_features:,}. It is cut short, or was edited."
            )

    return file._replace(rows=table(), about_samples=about)
