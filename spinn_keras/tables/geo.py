"""GEO's series matrix: lines about the study and its samples, and then a table between marks."""

import re

import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.rows import Rows

BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
_ACCESSION = ("geo_accession", "Sample_geo_accession")
# A key may explain its codes in brackets: `status (0: alive, 1: dead): 1`.
_TRAIT = re.compile(r"((?:\([^()]*\)|[^:])*+):(.*)")


def read_series_matrix(file: Rows) -> Rows:
    """A characteristic such as `age: 54` is known by its key, whichever line it is in."""
    # Each has a short name, and a long one for when another has taken that.
    traits: dict[tuple[str, str], dict[int, set[str]]] = {}
    own: dict[tuple[str, str], dict[int, set[str]]] = {_ACCESSION: {}}
    rows, source = file.filled(), file.outline.source
    for _, (name, *values) in rows:
        if name == BEGIN:
            break
        for sample, value in enumerate(values if name.startswith("!Sample_") else ()):
            found, names = own, (name.removeprefix("!Sample_"), name[1:])
            if name.startswith("!Sample_characteristics") and (pair := _TRAIT.fullmatch(value)):
                key, value = map(str.strip, pair.groups())
                found, names = traits, (key, f"{key}:{name.rpartition('_')[2]}")
            if value:
                found.setdefault(names, {}).setdefault(sample, set()).add(value)
    fields, taken = {}, set()
    for (short, long), field in ({_ACCESSION: own[_ACCESSION]} | traits | own).items():
        # A sample may have several values, such as two drugs.
        joined = {sample: "; ".join(sorted(values)) for sample, values in field.items()}
        fields[long if short.lower() in taken else short] = joined
        taken.add(short.lower())
    line, header = next(rows, (0, []))
    ids = list(filter(None, header[1:]))
    if not ids:
        raise ValueError(f"{source} is cut short: it has no header after {BEGIN}.")
    listed = list(fields["geo_accession"].values()) or ids
    if sorted(listed) != sorted(ids):
        raise ValueError(f"{source} has other samples in its table than in the lines above.")
    about = pd.DataFrame(fields, range(len(ids)), dtype=object).assign(geo_accession=listed)
    about = about.iloc[[*map({id: row for row, id in enumerate(listed)}.get, ids)]]

    def check(n_read: int) -> None:
        if _END not in (cells[0] for _, cells in file.filled(-2)):
            raise ValueError(f"{source} is cut short: it does not end with {_END}.")
        if not n_read:
            fault = (
                f"{source} describes its samples but holds no measurements. Download the series' "
                "supplementary table, and give this file as "
            )
            raise ValueError(Advice(fault, Argument("labels"), "."))

    outline = file.outline.described_by(about)
    return file._replace(outline=outline, header=(line, header), comment=_END, check=check)
