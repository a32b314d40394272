"""Formats that say more than a table does: those of GEO, GCT, QIIME 2 and cBioPortal."""

import itertools
import re

import numpy as np
import pandas as pd

from spinn_keras.tables import cells
from spinn_keras.tables.cells import is_missing
from spinn_keras.tables.columns import are_few
from spinn_keras.tables.grid import Body, Grid, Stored
from spinn_keras.tables.layout import Row, Rows, find_header, top_of
from spinn_keras.tables.numerals import parse_numbers

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
_is_end = cells.Pattern(rf"\s*{_END}\s*")
_ACCESSION = ("geo_accession", "Sample_geo_accession")
_QIIME_SIGN = re.compile(r"(?i:#q2:.*)|#Sample ?ID")
# A key may explain its codes in brackets: `status (0: alive, 1: dead): 1`.
_TRAIT = re.compile(r"((?:\([^()]*\)|[^:])*+):(.*)")


def by_convention(file: Rows) -> Body:
    top = top_of(file.filled())
    firsts = [row[0] for _, row in top] or [""]
    if firsts[0].startswith(("!Series_", "!Sample_", _BEGIN)):
        return _read_series_matrix(file)
    has_qiime_id = "sample-id" in firsts and file.separator == "\t"
    if has_qiime_id or any(map(_QIIME_SIGN.fullmatch, firsts)):
        return _read_qiime(file, top)
    n_comments = next((place for place, first in enumerate(firsts) if first[:1] != "#"), 0)
    for _, row in top[:n_comments]:
        types = {place: cell.lstrip("#").upper() for place, cell in enumerate(row) if cell}
        if {*types.values()} <= {"STRING", "NUMBER", "BOOLEAN"}:
            return _with_types(Grid(file, top[n_comments]), types, {})
    if firsts[0] in ("#1.2", "#1.3"):
        return _read_gct(file)
    header, outline = find_header(top, file.outline)
    del top  # That of a wide file takes half the room of its numbers.
    return _widened(Grid(file._replace(outline=outline), header))


def _read_series_matrix(file: Rows) -> Body:
    """A characteristic such as `age: 54` is known by its key, whichever line it is in."""
    # Each has a short name, and a long one for when another has taken that.
    traits: dict[tuple[str, str], dict[int, set[str]]] = {}
    own: dict[tuple[str, str], dict[int, set[str]]] = {_ACCESSION: {}}
    rows, source = file.filled(), file.outline.source
    for _, (name, *values) in itertools.takewhile(lambda row: row[1][0] != _BEGIN, rows):
        for sample, value in enumerate(values if name.startswith("!Sample_") else ()):
            found, names = own, (name.removeprefix("!Sample_"), name[1:])
            if name.startswith("!Sample_characteristics") and (pair := _TRAIT.fullmatch(value)):
                key, value = map(str.strip, pair.groups())
                found, names = traits, (key, f"{key}:{name.rpartition('_')[2]}")
            if value:
                found.setdefault(names, {}).setdefault(sample, set()).add(value)
    fields, taken = {}, set()
    for (short, long), field in ({_ACCESSION: own[_ACCESSION]} | traits | own).items():
        # A sample may have several values, such as two drugs, and a gap beside them is none.
        joined = {
            sample: "; ".join(sorted(itertools.filterfalse(is_missing, values))) or max(values)
            for sample, values in field.items()
        }
        fields[long if short.lower() in taken else short] = joined
        taken.add(short.lower())
    line, header = next(rows, (0, pd.Index([])))
    ids = list(filter(None, header[1:]))
    last_blocks = (file.load(block)[1] for block in range(len(file.first_lines) - 1)[-2:])
    if not (ids and any(_is_end.among(block.values).any() for block in last_blocks)):
        raise ValueError(f"{source} is cut short: it has no table from {_BEGIN} to {_END}.")
    listed = list(fields["geo_accession"].values()) or ids
    if sorted(listed) != sorted(ids):
        raise ValueError(f"{source} has other samples in its table than in the lines above.")
    about = pd.DataFrame(fields, range(len(ids)), dtype=object).assign(geo_accession=listed)
    about = about.iloc[[*map({id: row for row, id in enumerate(listed)}.get, ids)]]
    outline = file.outline.described_by(about)
    return Grid(file._replace(outline=outline, comment=_END), (line, header))


def _read_gct(file: Rows) -> Body:
    """A version, the sizes, a header, in 1.3 rows about the samples, and then the features."""
    rows, source, word = file.filled(), file.outline.source, file.outline.row_word
    try:
        _, (_, sizes), (line, header) = itertools.islice(rows, 3)
        n_features, n_samples, *more = map(int, " ".join(sizes).split())
        n_annotations, n_about = more or (1, 0)
        own, fields = slice(1 + n_annotations, 1 + n_annotations + n_samples), {}
        for _ in range(n_about):
            line, row = next(rows)
            fields[row[0]] = row[own].where(row[own] != "-666", "")  # CMap's code for a gap.
        if sum(map(bool, header[own.start :])) != n_samples or min(n_annotations, n_samples) < 0:
            raise ValueError
        about = pd.DataFrame({header[0]: header[own]} | fields, dtype=object)
    except (ValueError, StopIteration) as error:
        fault = f"its header does not fit the sizes in its second {word}"
        raise ValueError(f"{source} begins as a GCT file, but {fault}.") from error
    body = Grid(file._replace(outline=file.outline.described_by(about)), (line, header))
    if (n_read := len(body.lines)) != n_features:
        fault = f"{source} has {n_read:,} features, and its second {word} says {n_features:,}"
        raise ValueError(f"{fault}. It is cut short, or was edited.")
    return body


def _read_qiime(file: Rows, top: list[Row]) -> Body:
    """Lines such as `#q2:types` follow the header at once. Any other `#` begins a comment."""
    given = {row[0].lower(): row for _, row in top if row[0].lower().startswith("#q2:")}
    headers = (row for row in top if re.match(r"[^#]|#(Sample|OTU) ?ID$", row[1][0]))
    body = Grid(file._replace(comment="#", is_ragged=True, content=None), next(headers, top[0]))
    types, schemes = (dict(enumerate(given.get(f"#q2:{n}", ()))) for n in ("types", "missing"))
    return _with_types(body, types, schemes) if given else body


def _with_types(body: Body, types: dict[int, str], schemes: dict[int, str]) -> Body:
    """Digits in cBioPortal's STRING are labels too, unless there are too many for categories."""
    frame = pd.DataFrame(body.text(np.arange(len(body.header))), body.lines - 1, dtype=object)
    for place, text in frame.items():
        kind = types.get(place, "").lower()
        gaps = ["", *cells.INSDC_GAPS] if schemes.get(place) == "INSDC:missing" else [""]
        dtype = "category" if kind == "categorical" else object
        frame[place] = text.mask(text.isin(gaps)).astype(dtype)
        labels = text.mask(is_missing.among(text))
        if kind == "string" and cells.looks_like_number.among(text).any() and are_few(labels):
            frame[place] = labels.astype("category")
    return Stored(body.header, frame, body.outline)


def _widened(body: Body) -> Body:
    """The matrix of a cBioPortal file that has a row for each gene and sample."""
    known = ["hugo_symbol", "entrez_gene_id", "sample_id", "value", "tumor_sample_barcode"]
    places = {body.header[j].lower(): j for j in cells.in_any_case(body.header, known).nonzero()[0]}
    genes, source = [places[name] for name in known[:2] if name in places], body.outline.source
    if genes and "tumor_sample_barcode" in places:
        raise ValueError(f"{source} lists mutations. Make a table of genes by samples from it.")
    if not (genes and {"sample_id", "value"} <= places.keys()):
        return body
    text = body.text(np.array([genes[0], genes[-1], places["sample_id"], places["value"]]))
    values, stray = parse_numbers(text[:, 3], body.outline.marks)
    long = pd.DataFrame(text[:, :3]).assign(value=values).drop_duplicates()
    for row in [*np.flatnonzero(stray), *long.index[long.duplicated([0, 1, 2])]][:1]:
        raise ValueError(
            f"{source} needs one number for {text[row, 0]!r} in {text[row, 2]!r}, and has "
            f"{text[row, 3]!r} in {body.outline.row_word} {body.lines[row]}."
        )
    wide = long.pivot(index=[0, 1], columns=2, values="value").add_prefix("").reset_index()
    header = ["Hugo_Symbol", "Entrez_Gene_Id", *wide.columns[2:]]
    return Stored(header, wide, body.outline)
