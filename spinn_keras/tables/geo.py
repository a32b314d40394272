"""GEO's series matrix: lines about the study and its samples, and then a table between marks."""

import re
from collections.abc import Iterator

import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.layout import Row, Rows

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
_ACCESSION = ("geo_accession", "Sample_geo_accession")
# A key may explain its codes in brackets: `status (0: alive, 1: dead): 1`.
_TRAIT = re.compile(r"((?:\([^()]*\)|[^:])*+):(.*)")


def is_series_matrix(first_cell: str) -> bool:
    return first_cell.startswith(("!Series_", "!Sample_", _BEGIN))


def read_series_matrix(file: Rows) -> Rows:
    """A characteristic such as `age: 54` is known by its key, whichever line it is in."""
    # Each has a short name, and a long one for when another has taken that.
    traits: dict[tuple[str, str], dict[int, str]] = {}
    own: dict[tuple[str, str], dict[int, str]] = {_ACCESSION: {}}
    for _, cells in file.rows:
        name, *values = [cell.strip() for cell in cells] or [""]
        if name == _BEGIN:
            break
        for sample, value in enumerate(values if name.startswith("!Sample_") else ()):
            found, names = own, (name.removeprefix("!Sample_"), name[1:])
            if name.startswith("!Sample_characteristics") and (pair := _TRAIT.fullmatch(value)):
                key, value = map(str.strip, pair.groups())
                found, names = traits, (key, f"{key}:{name.rpartition('_')[2]}")
            if value:
                found.setdefault(names, {}).setdefault(sample, value)
    fields, taken = {"geo_accession": own.pop(_ACCESSION)}, {"geo_accession"}
    for (short, long), field in (traits | own).items():
        fields[long if short.lower() in taken else short] = field
        taken.add(short.lower())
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
