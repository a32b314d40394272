"""The header and the rows right below it: whether they are names, units or data."""

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.phrases import examples
from spinn_keras.tables import cells
from spinn_keras.tables.cells import Pattern, is_missing
from spinn_keras.tables.grid import Body, Grid
from spinn_keras.tables.likeness import are_unlike, spread
from spinn_keras.tables.matrices import is_counted
from spinn_keras.tables.numerals import parse_numbers
from spinn_keras.tables.request import Request

_SOME_COLUMNS = 200
_is_corner = cells.names_subject | Pattern(
    r"(gene|feature|ensembl|probe|protein|peptide|metabolite|compound|marker)?"
    r"[ _.]?(id|name|symbol)?s?"
)
# What stands in place of an ID, in a row that describes the columns.
_names_units = Pattern(r"\W*(units?|einheit(en)?|unit[éàe]s?|unidad(es)?)\W*")
# TCGA's Firehose has a second header, which says what was measured.
_names_units |= Pattern(r"gene(_id)?|composite.element.ref")
# Not those that are also words for a failure, such as nm and n/s.
_is_unit = Pattern(
    r"\W*(%|°[cf]|(?-i:[kmµμunp]g|[cm]m|[mµμ][lLM]|I?U|kDa)|mmhg|bpm|(year|month|week|day)s?)\W*"
    r"|\W*(pp[mb]|a\.u|r[fl]u|cps|c[tq]|(peak )?area|intensity|counts)\W*"
    r"|numeric|number|float|double|integer"
    r"|.*/(?-i:[dmµμu]?[lL]|k?g|m[2²]|min)\W*"
)


def used_columns(body: Body, request: Request, is_upright: bool) -> np.ndarray:
    """Those with a name or content. The `body` loses its rows of units."""
    table, used = body.outline, np.array(body.header != "")
    if not len(body.lines):
        advice = Advice(" If they are in another file, give this one as ", Argument("labels"), ".")
        fault = f"{table.source} has no rows of data below a header."
        raise ValueError(Advice(fault, advice if table.annotations else ""))
    nameless = np.flatnonzero(~used)
    # HTSeq names no column before the samples.
    most_nameless = 1 if is_upright else max(used.argmax(), 1)
    for rows in (slice(1), slice(None)):
        used[~used] = (body.text(np.flatnonzero(~used), rows) != "").any(axis=0)
    if used[nameless].sum() > most_nameless:
        raise ValueError(f"{table.source} has columns with no name: is its header right?")
    columns, lines = np.flatnonzero(used), body.lines
    if n_units := 0 if table.annotations else _rows_of_units(body, columns, is_upright):
        place = f"{table.row_word} {examples(lines[:n_units].tolist())} of {table.source}"
        note = f"Skipped {place}, which has units or other words above numbers."
        body.outline, body.lines = table.noting(note), lines[n_units:]
    some = columns[:_SOME_COLUMNS]
    is_known = body.header[some].isin([request.id, *request.wanted, *(request.listed or ())]).any()
    if isinstance(body, Grid) and not (table.annotations or is_known) and _is_data(body, some):
        raise ValueError(
            f"{table.source} needs a header: its first {table.row_word} holds numbers like those "
            "below. Add one that names each column. If those are names, call the first 'id'."
        )
    return columns


def _rows_of_units(body: Body, columns: np.ndarray, is_upright: bool) -> int:
    """How many rows under the header describe the columns. Words for numbers do not show that."""
    top = np.arange(min(len(body.lines), 12))
    is_number = np.isfinite(body.numbers(top)[0])[:, columns]
    if (n_rows := int(is_number.any(axis=1).argmax())) not in (1, 2, 3):
        return 0
    is_numeric, n_found = is_number[n_rows:].mean(axis=0) > 0.5, 0
    above, below = np.split(body.text(columns, top), [n_rows])
    for row, texts in enumerate(above, 1):
        is_word = ~cells.is_missing_number.among(texts)
        words = texts[is_word & is_numeric]
        # Whatever stands for its numbers, a row with a label that others have is a sample.
        if any(map(cells.is_reading, words)) or (below == texts)[:, is_word].any():
            break
        is_nameless = not (is_word[0] or is_word[~is_numeric].any())
        if is_nameless or _names_units(texts[0]) or (is_upright and any(map(_is_unit, words))):
            n_found = n_found if is_missing.among(texts[is_numeric]).all() else row
    return n_found


def _is_data(body: Body, columns: np.ndarray) -> bool:
    """Whether the header is. Numbers may be names too, such as wavelengths or IDs."""
    header = body.header[columns].to_numpy()
    names, is_word = parse_numbers(header, body.outline.marks)
    if is_word[1:].all() or _is_corner(header[0]):
        return False
    values = body.numbers(spread(len(body.lines)))[0][:, columns]
    is_numeric = np.isfinite(values).mean(axis=0) > 0.5
    if not is_numeric.any() or is_word[is_numeric].any():
        return False
    corner, *below = cells.shapes_of([header[0], *body.text(columns[:1], slice(3)).flat])
    if is_counted(body) or (is_word[0] and corner in below and is_numeric.sum() > 1):
        return True
    own = pd.Series(names[is_numeric]).dropna()
    is_ordered = own.is_monotonic_increasing or own.is_monotonic_decreasing
    are_counts = is_word[0] and not (values[:, is_numeric] % 1 > 0).any()
    if own.is_unique and (is_ordered or ((own % 1 == 0).all() and not are_counts)):
        return False
    rows = np.vstack([names, values])[:, is_numeric]
    is_like_the_rest = not are_unlike(rows, np.arange(len(rows)) > 0)[0]
    return is_like_the_rest or not (own.is_unique or is_word.any())
