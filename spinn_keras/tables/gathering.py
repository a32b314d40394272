"""From files to samples: a table, transposed if need be, and joined by ID to a table of labels."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame
from spinn_keras.tables import features, reading
from spinn_keras.tables.cells import as_text, is_unnamed, numbers_rows
from spinn_keras.tables.grid import Body, Stored
from spinn_keras.tables.matrices import has_features_in_rows
from spinn_keras.tables.non_samples import without_non_samples
from spinn_keras.tables.request import TRANSPOSE, FilePath, Request
from spinn_keras.tables.samples import Samples
from spinn_keras.tables.table import Table, other_cases

_ON_JOINING = Advice(
    *(" ", Argument("labels"), " joins by it: name another with ", Argument("id")),
    *(", or pass ", TRANSPOSE, " if the IDs are in the header."),
)


def read_samples(body: Body, request: Request) -> Samples:
    """With `label_columns`, the labels give only those, and `wanted` ones that the data lack."""
    id, labels_id, label_columns = request.id, request.labels_id, request.label_columns
    own_id, labels = request.usual_id if id is None else id, None
    if request.labels is not None:
        labels = reading.read_labels(request.labels, request)
        labels = _screened(labels, labels_id or id, request, keep_empty=True)
        keys = labels.columns.isin([own_id, labels_id, *labels.columns[:2]])
        request = replace(request, listed={*map(as_text, labels.only(keys).cells.values.flat)})
    if request.sheet and isinstance(body, Stored) and body.outline.annotations:
        raise ValueError(f"{body.outline.source} has no layer {request.sheet[0]!r}.")
    # A column that is asked for says more of the layout than the format's usual one.
    is_implied = has_features_in_rows(body) and {id, *request.wanted}.isdisjoint(body.header)
    turn = reading.transposed if request.transpose or is_implied else reading.upright
    data = _screened(turn(body, request), own_id, request, request.keep_unmatched)
    if request.measure is not None and request.measure.lower() not in ("all", data.kind):
        lack = f"{data.source} has no columns of the kind {request.measure!r} for each sample, so "
        data = data.noting(Advice(lack, Argument("measure"), " was not used."))
    asked = {*request.wanted, *(label_columns or ())}
    if labels is None:
        if label_columns and not data.annotations:
            raise ValueError(Advice(Argument("label_columns"), " needs ", Argument("labels"), "."))
        samples = _alone(data.respelled(other_cases([own_id, *asked], data)), asked, request)
    else:
        # Each table has its own key, while any other column may be in either.
        labels = labels.respelled(other_cases([labels_id or own_id], labels))
        data = data.respelled(other_cases([own_id or labels_id or labels.columns[0]], data))
        names = other_cases(asked, data, labels)
        samples = _joined(data.respelled(names), labels.respelled(names), asked, request)
    samples.require([name for name in label_columns or () if name != samples.id_name])
    return samples


def _alone(data: Table, asked: set[str | None], request: Request) -> Samples:
    samples, id, first = _described(data, {request.id, *asked}), request.id, data.columns[0]
    if id is None and request.usual_id is not None and request.usual_id in samples.names:
        id = request.usual_id
    names_rows = is_unnamed(first) and data.idle.get(first) != features.COUNTER
    has_ids = id is not None or data.column_lines is not None or names_rows
    return _identified(samples, id, request.usual_id) if has_ids else samples


def _joined(data: Table, labels: Table, asked: set[str | None], request: Request) -> Samples:
    asked = data.lacking({request.id, *asked})
    offered = set(labels.columns) - {request.id if request.labels_id else None}
    samples = _described(data, asked - offered)
    counters = {n for n, why in labels.idle.items() if why == features.COUNTER and numbers_rows(n)}
    id, key = _keys(samples, labels, counters, request)
    if request.id is None and data.column_lines is None and request.usual_id != (id or ""):
        features.require_sure_key(data, id or data.columns[0], "id")
    if request.labels_id is None and key not in (request.id, request.usual_id):
        features.require_sure_key(labels, key, "labels_id")
    samples = _identified(samples, id, key, _ON_JOINING)
    advice = Advice(" Name its column of IDs with ", Argument("labels_id"), ".")
    Samples((labels,), None).require([key], "" if request.labels_id else advice)
    if request.label_columns is None and not labels.annotations:
        asked |= set(labels.columns) - counters
    samples = samples.joined(labels.only(labels.are_named([key, *asked])), key)
    return samples if request.keep_unmatched else samples.matched()


def _described(data: Table, asked: Collection[str | None]) -> Samples:
    own = (about := data.annotations) and about.only(about.are_named(data.lacking(asked)))
    return Samples((data, own) if own and own.cells.shape[1] else (data,), None)


def _keys(
    samples: Samples, labels: Table, counters: set[str], request: Request
) -> tuple[str | None, str]:
    """The columns of IDs in the data and in the labels. `None` is the data's own row names."""
    id, labels_id, usual_id = request.id, request.labels_id, request.usual_id
    data, names = samples.parts[0], labels.columns.tolist()
    is_turned, first, own = data.column_lines is not None, names[0], data.columns[0]
    if id is None and (labels_id or usual_id in names) and (is_turned or usual_id in samples.names):
        id = usual_id
    # R and pandas put row numbers before the IDs.
    for second in names[1:2] if first in counters else ():
        if second in samples.names or features.is_better_key(labels, second, data.cells.index):
            first = second
    key = first if id is None or (id not in names and is_unnamed(first)) else id
    key = key if labels_id is None else labels_id
    if id is not None or is_turned:
        return id, key
    if labels_id is None and (key in samples.names or not (is_unnamed(key) or is_unnamed(own))):
        return key, key
    return None if is_unnamed(own) else own, key


def _identified(samples: Samples, id: str | None, name: str | None, advice: str = "") -> Samples:
    """Without an `id`, the header of a transposed table or else the first column, under `name`."""
    data, names = samples.parts[0], samples.names
    if data.column_lines is not None and id not in names[data.cells.shape[1] :]:
        ids = pd.Series(data.cells.index, dtype=str, name=(name or "id") if id is None else id)
        return replace(samples, ids=ids)
    if id is None:
        id = next((each for each in (name, "id") if each and (names != each).all()), names[0])
        data = data.holding(data.cells.set_axis(data.columns[1:].insert(0, id), axis=1))
        samples = replace(samples, parts=(data, *samples.parts[1:]))
    samples.require([id], advice)
    return replace(samples, ids=samples.part_with(id).text(id).reset_index(drop=True))


def _screened(table: Table, id: str | None, request: Request, keep_empty: bool) -> Table:
    table = without_non_samples(table, id, request, keep_empty)
    ids = table.cells.index
    if len(repeated := ids[ids.duplicated()]):
        raise ValueError(f"{table.source} has more than one column named {repeated[0]!r}.")
    if "" in ids:
        raise ValueError(f"{table.source} has a sample with no name: is its header right?")
    return replace(table, idle=features.idle_columns(table))


def read_data(
    path: FilePath,
    *,
    id: str | None = None,
    transpose: bool = False,
    labels: FilePath | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    sheet: str | Sequence[str] | None = None,
    decimal: str | None = None,
    labels_id: str | None = None,
    label_columns: Sequence[str] | None = None,
    encoding: str | None = None,
    keep: Sequence[str] = (),
    keep_samples: Sequence[str] = (),
    drop_samples: Sequence[str] = (),
    measure: str | None = None,
) -> Frame:
    """Reads a table, in any of the formats of docs/tables.md, as the `spinn` command does.

    Args:
        path: The table, with one row a sample.
        id: The column that names the rows. It becomes the index, as written.
        transpose: The first column holds feature names, and the header holds IDs.
        labels: A second table to join by `id`, or else by its first column. Rows that are in
            only one of the two are left out with a warning.
        drop: Columns to leave out unread.
        categorical: Columns that are categories even if they hold numbers.
        text: Columns to keep as written, such as class labels and patient IDs.
        sheet: The sheet of a workbook, or two if `labels` is a workbook too.
        decimal: "." or ",", for a file that leaves it open.
        labels_id: The column of IDs in `labels`, if it has another name than `id`.
        label_columns: The columns of `labels` to read, beside those in `categorical` and `text`.
            Likewise of what a GEO, GCT or AnnData file says about its samples.
        encoding: That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        keep: Columns that are features even if they seem to number the rows.
        keep_samples: IDs of samples that could be taken for a summary or an annotation.
        drop_samples: IDs of samples to leave out.
        measure: Where each sample has several columns, the kind to read, such as "TPM".

    Returns:
        Columns of float64 or `category`, and those in `text`, all with NaN for gaps. A sparse
        matrix gives a `SparseTable`. Each note that the command would print is a warning.

    Example:
        >>> X = read_data("genes.tsv.gz", transpose=True, labels="clinical.csv", text=["relapse"])
        >>> y = X.pop("relapse")
    """
    drop, categorical, text, keep = map(_listed, (drop, categorical, text, keep))
    named = [*drop, *categorical, *text, *keep]
    request = Request(
        id=id,
        transpose=transpose,
        labels=labels,
        sheet=_listed(sheet or ()),
        decimal=decimal,
        labels_id=labels_id,
        label_columns=None if label_columns is None else _listed(label_columns),
        encoding=encoding,
        keep_samples=_listed(keep_samples),
        drop_samples=_listed(drop_samples),
        measure=measure,
        wanted=named,
        written=[*categorical, *text],
    )
    with reading.opened(path, request) as body:
        samples = read_samples(body, request)
    samples.require(named)
    chosen, notes = samples.features(drop, [*named, *(request.label_columns or ())])
    for sentence in samples.unmatched() + samples.notes + notes:
        warnings.warn(sentence, stacklevel=2)
    frame = chosen.without(text).typed(categorical)
    notes = features.describe_dates(frame.columns) + features.describe_gaps(frame, str(path))
    for sentence in notes + features.describe_categories(frame):
        warnings.warn(sentence, stacklevel=2)
    for position in np.flatnonzero((names := chosen.names).isin(text)).tolist():
        table = samples.part_with(name := names[position])
        written = table.text(name).astype(object).mask(table.gaps(name))
        frame.insert(position, name, written.set_axis(frame.index))
    frame.index = frame.index if samples.ids is None else pd.Index(samples.ids, dtype=str)
    return frame


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
