"""Formats that say more than a table does: those of GEO, GCT, QIIME 2 and cBioPortal."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from spinn_keras.tables import geo
from spinn_keras.tables.cells import INSDC_GAPS
from spinn_keras.tables.grid import Stored
from spinn_keras.tables.layout import Body
from spinn_keras.tables.numerals import parse_numbers
from spinn_keras.tables.rows import Row, Rows, top_of


def by_convention(file: Rows) -> Rows:
    top = top_of(file.filled())
    firsts = [cells[0] for _, cells in top] or [""]
    if firsts[0].startswith(("!Series_", "!Sample_", geo.BEGIN)):
        return geo.read_series_matrix(file)
    if any(cell.lower().startswith("#q2:") for cell in firsts):
        return _read_qiime(file, top)
    return _read_gct(file) if firsts[0] in ("#1.2", "#1.3") else file


def _read_gct(file: Rows) -> Rows:
    """A version, the sizes, a header, in 1.3 rows about the samples, and then the features."""
    rows, source, word = file.filled(), file.outline.source, file.outline.row_word
    try:
        _, (_, sizes), (line, header) = itertools.islice(rows, 3)
        n_features, n_samples, *more = map(int, " ".join(sizes).split())
        n_annotations, n_about = more or (1, 0)
        own, fields = slice(1 + n_annotations, 1 + n_annotations + n_samples), {}
        for _ in range(n_about):
            line, cells = next(rows)
            fields[cells[0]] = cells[own]
        if sum(map(bool, header[own.start :])) != n_samples or min(n_annotations, n_samples) < 0:
            raise ValueError
        about = pd.DataFrame({header[0]: header[own]} | fields, dtype=object)
    except (ValueError, StopIteration) as error:
        raise ValueError(
            f"{source} begins as a GCT file, but its header does not fit the sizes in its second "
            f"{word}."
        ) from error

    def check(n_read: int) -> None:
        if n_read != n_features:
            raise ValueError(
                f"{source} has {n_read:,} features, and its second {word} says {n_features:,}. It "
                "is cut short, or was edited."
            )

    return file._replace(
        outline=file.outline.described_by(about), header=(line, header), check=check
    )


def _read_qiime(file: Rows, top: list[Row]) -> Rows:
    """Lines such as `#q2:types` follow the header at once. Any other `#` begins a comment."""
    given = {cells[0].lower(): cells for _, cells in top if cells[0].lower().startswith("#q2:")}
    *_, header = top[0], *itertools.takewhile(lambda row: row[1][0].lower() not in given, top)
    directives = (given.get(name, ()) for name in ("#q2:types", "#q2:missing"))
    categories: dict[str, Sequence[str]] = {
        name: INSDC_GAPS if scheme == "INSDC:missing" else ()
        for name, kind, scheme in itertools.zip_longest(header[1], *directives, fillvalue="")
        if kind.lower() == "categorical"
    }
    return file._replace(header=header, comment="#", categories=categories)


def widened(body: Body) -> Body:
    """The matrix of a cBioPortal file that has a row for each gene and sample."""
    places, source = {name.lower(): j for j, name in enumerate(body.header)}, body.outline.source
    genes = [places[name] for name in ("hugo_symbol", "entrez_gene_id") if name in places]
    if genes and "tumor_sample_barcode" in places:
        raise ValueError(f"{source} lists mutations. Make a table of genes by samples from it.")
    if not (genes and {"sample_id", "value"} <= places.keys()):
        return body
    text = body.cells.text(np.array([genes[0], genes[-1], places["sample_id"], places["value"]]))
    values, stray = parse_numbers(text[:, 3], body.outline.marks)
    long = pd.DataFrame(text[:, :3]).assign(value=values).drop_duplicates()
    for row in [*np.flatnonzero(stray), *long.index[long.duplicated([0, 1, 2])]][:1]:
        raise ValueError(
            f"{source} needs one number for {text[row, 0]!r} in {text[row, 2]!r}, and has "
            f"{text[row, 3]!r} in {body.outline.row_word} {body.cells.lines[row]}."
        )
    wide = long.pivot(index=[0, 1], columns=2, values="value").add_prefix("").reset_index()
    header = ["Hugo_Symbol", "Entrez_Gene_Id", *wide.columns[2:]]
    return Body(header, Stored(wide), body.outline, features_in_rows=True)
