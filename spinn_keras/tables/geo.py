"""GEO's series matrix: lines about the study and its samples, and then a table between marks."""

from collections.abc import Iterator

import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.layout import Row, Rows

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def is_series_matrix(first_cell: str) -> bool:
    return first_cell.startswith(("!Series_", "!Sample_", _BEGIN))


def read_series_matrix(file: Rows) -> Rows:
    """A characteristic such as `age: 54` is known by its key, whichever line it is in."""
    fields: dict[str, dict[int, str]] = {"geo_accession": {}}
    for _, cells in file.rows:
        name, *values = [cell.strip() for cell in cells] or [""]
        if name == _BEGIN:
            break
        for sample, value in enumerate(values if name.startswith("!Sample_") else ()):
            key, colon, rest = value.partition(":")
            if not (colon and name.startswith("!Sample_characteristics")):
                key, rest = name.removeprefix("!Sample_"), value
            if rest.strip():
                fields.setdefault(key.strip(), {}).setdefault(sample, rest.strip())
    line, header = next((row for row in file.rows if any(row[1])), (0, []))
    ids = [cell.strip() for cell in header[1:] if cell.strip()]
    if not ids:
        raise ValueError(f"{file.source} is cut short: it has no header after {_BEGIN}.")
    listed = list(fields["geo_accession"].values()) or ids
    if sorted(listed) != sorted(ids):
        raise ValueError(f"{file.source} has other samples in its table than in the lines above.")
    about = pd.DataFrame(fields, range(len(ids)), dtype=object).assign(geo_accession=listed)
    about = about.iloc[[*map({id: row for row, id in enumerate(listed)}.get, ids)]]

    def table() -> Iterator[Row]:
        yield line, header
        for n_read, row in enumerate(file.rows):
            if not row[1] or row[1][0].strip() != _END:
                yield row
            elif n_read:
                return
            else:
                fault = (
                    f"{file.source} describes its samples but holds no measurements. Download the "
                    "series' supplementary table, and give this file as "
                )
                raise ValueError(Advice(fault, Argument("labels"), "."))
        raise ValueError(f"{file.source} is cut short: it does not end with {_END}.")

    return file._replace(rows=table(), about_samples=about)
