"""From files to samples: a table, transposed if need be, and joined by ID to a table of labels."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.features import describe_categories, describe_dates, describe_gaps
from spinn_keras.tables.joining import align
from spinn_keras.tables.matrices import has_features_in_rows
from spinn_keras.tables.non_data import is_unnamed, row_counters
from spinn_keras.tables.non_samples import Roster, without_non_samples
from spinn_keras.tables.reading import TRANSPOSE, FilePath, Reader
from spinn_keras.tables.samples import Samples
from spinn_keras.tables.table import Table, other_cases, require_columns

_ON_JOINING = Advice(
    *(" ", Argument("labels"), " joins by it: name another with ", Argument("id")),
    *(", or pass ", TRANSPOSE, " if the IDs are in the header."),
)


def read_samples(
    path: FilePath,
    *,
    id: str | None = None,
    transpose: bool = False,
    labels: FilePath | None = None,
    sheet: str | Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    labels_id: str | None = None,
    label_columns: Sequence[str] | None = None,
    keep_samples: Sequence[str] = (),
    drop_samples: Sequence[str] = (),
    measure: str | None = None,
    wanted: Collection[str | None] = (),
    written: Collection[str | None] | None = None,
    usual_id: str | None = None,
    keep_unmatched: bool = False,
) -> Samples:
    """`usual_id` stands in for `id` if there is such a column. Workbooks take `sheet` in turn.

    With `label_columns`, the labels give only those, and any `wanted` ones that the data lack. So
    do a file's own annotations, always. The columns `written`, by default all, stay as text.
    """
    if labels is None and labels_id is not None:
        raise ValueError(Advice(Argument("labels_id"), " needs ", Argument("labels"), "."))
    written = None if written is None else [*written, id, labels_id, usual_id]
    reader = Reader(iter(_listed(sheet or ())), decimal, encoding, written, labels is not None)
    roster, table = Roster(_listed(keep_samples), _listed(drop_samples), measure), None
    with reader.opened(path) as body:
        if labels is not None:
            table = _screened(reader.labels(labels), labels_id or id, roster, keep_empty=True)
            keys = {id, labels_id, usual_id, *table.cells.columns[:2]} & {*table.cells.columns}
            roster = roster._replace(listed={*map(as_text, table.cells[[*keys]].to_numpy().flat)})
        # A column that is asked for says more of the layout than the format's usual one.
        if transpose or (not {id, *wanted} & {*body.header} and has_features_in_rows(body)):
            data = reader.transposed(body, roster)
        else:
            data = reader.upright(body)
    del body
    data = _screened(data, usual_id if id is None else id, roster, keep_empty=keep_unmatched)
    asked = {*wanted, *(label_columns or ())}
    data, table = _spelled_as_asked(data, table, asked, usual_id if id is None else id, labels_id)
    asked = {id, *asked} - set(data.cells.columns.tolist())
    if table is None:
        if label_columns and not data.annotations:
            raise ValueError(Advice(Argument("label_columns"), " needs ", Argument("labels"), "."))
        samples = _described(data, asked)
        id = usual_id if id is None and usual_id in samples.names else id
        names_rows = is_unnamed(samples.names[0]) and samples.names[0] not in data.counters
        if id is not None or data.column_lines or names_rows:
            samples = _identified(samples, id, usual_id)
    else:
        offered = set(table.cells.columns) - {id if labels_id else None}
        samples = _described(data, asked - offered)
        id, key = _keys(samples, table, id, labels_id, usual_id)
        advice = Advice(" Name its column of IDs with ", Argument("labels_id"), ".")
        samples = _identified(samples, id, key, _ON_JOINING)
        require_columns(table.cells, [key], table.source, "" if labels_id else advice)
        if label_columns is None and not table.annotations:
            counters = set(filter(is_unnamed, table.counters))
            asked |= set(table.cells.columns.tolist()) - counters
        samples = _joined(samples, table.only(table.among([key, *asked])), key)
        samples = samples if keep_unmatched else samples.matched()
    samples.require([name for name in label_columns or () if name != samples.id_name])
    return samples


def _spelled_as_asked(
    data: Table, labels: Table | None, asked: set[str | None], id: str | None, labels_id: str | None
) -> tuple[Table, Table | None]:
    """Each table has its own key, while any other column may be in either."""
    if labels is None:
        return data.respelled(other_cases([id, *asked], data)), None
    labels = labels.respelled(other_cases([labels_id or id], labels))
    data = data.respelled(other_cases([id or labels_id or labels.names()[0]], data))
    names = other_cases(asked, data, labels)
    return data.respelled(names), labels.respelled(names)


def _joined(samples: Samples, labels: Table, key: str) -> Samples:
    assert samples.ids is not None
    Samples((labels,), None).require_single([key])
    aligned, matched, without_data = align(samples.parts[0], samples.ids, labels, key)
    without_labels = tuple(samples.ids[~matched])
    return Samples((*samples.parts, aligned), samples.ids, without_labels, without_data)


def _described(data: Table, asked: Collection[str | None]) -> Samples:
    own = data.annotations and data.annotations.only(data.annotations.among(asked))
    return Samples((data, own) if own and own.cells.shape[1] else (data,), None)


def _keys(
    samples: Samples, labels: Table, id: str | None, labels_id: str | None, usual_id: str | None
) -> tuple[str | None, str]:
    """The columns of IDs in the data and in the labels. `None` is the data's own row names."""
    data, names = samples.parts[0], labels.cells.columns.tolist()
    is_upright, own = data.column_lines is None, samples.names
    if id is None and (labels_id or usual_id in names) and (usual_id in own or not is_upright):
        id = usual_id
    first = names[0]
    # R and pandas put row numbers before the IDs.
    is_numbered = is_unnamed(first) and first in labels.counters and len(names) > 1
    if is_numbered and (names[1] in own or data.cells.index.isin(labels.text(names[1])).any()):
        first = names[1]
    key = first if id is None or (id not in names and is_unnamed(first)) else id
    key = key if labels_id is None else labels_id
    if id is not None or not is_upright:
        return id, key
    is_shared = key in own or not (is_unnamed(key) or is_unnamed(own[0]))
    first_column = None if is_unnamed(own[0]) else own[0]
    return (key if labels_id is None and is_shared else first_column), key


def _identified(samples: Samples, id: str | None, name: str | None, advice: str = "") -> Samples:
    """Without an `id`, the header of a transposed table or else the first column, under `name`."""
    data, names = samples.parts[0], samples.names
    if data.column_lines is not None and id not in names[data.cells.shape[1] :]:
        ids = pd.Series(data.cells.index, dtype=object, name=(name or "id") if id is None else id)
        return replace(samples, ids=ids)
    if id is None:
        id = next((each for each in (name, "id") if each and each not in names), names[0])
        data = data.holding(data.cells.rename(columns={names[0]: id}))
        samples = replace(samples, parts=(data, *samples.parts[1:]))
    samples.require([id], advice)
    samples.require_single([id])
    return replace(samples, ids=samples.part_with(id).text(id).reset_index(drop=True))


def _screened(table: Table, id: str | None, roster: Roster, keep_empty: bool) -> Table:
    table = without_non_samples(table, id, roster, keep_empty)
    ids = table.cells.index
    if len(repeated := ids[ids.duplicated()]):
        raise ValueError(f"{table.source} has more than one column named {repeated[0]!r}.")
    if "" in ids:
        raise ValueError(f"{table.source} has a sample with no name: is its header right?")
    return replace(table, counters=row_counters(table))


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
) -> pd.DataFrame:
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
        Columns of float64 or `category`, and those in `text`, all with NaN for gaps. Those of a
        sparse matrix are sparse. Each note that the command would print is a warning.

    Example:
        >>> X = read_data("genes.tsv.gz", transpose=True, labels="clinical.csv", text=["relapse"])
        >>> y = X.pop("relapse")
    """
    drop, categorical, text, keep = map(_listed, (drop, categorical, text, keep))
    named = [*drop, *categorical, *text, *keep]
    samples = read_samples(
        path,
        id=id,
        transpose=transpose,
        labels=labels,
        sheet=sheet,
        decimal=decimal,
        labels_id=labels_id,
        label_columns=None if label_columns is None else _listed(label_columns),
        encoding=encoding,
        keep_samples=keep_samples,
        drop_samples=drop_samples,
        measure=measure,
        wanted=named,
        written=[*categorical, *text],
    )
    samples.require(named)
    samples.require_single(named)
    names, notes = samples.features(drop, [*named, *_listed(label_columns or ())])
    for sentence in samples.unmatched() + samples.notes + notes + describe_dates(names):
        warnings.warn(sentence, stacklevel=2)
    frame = samples.typed([name for name in names if name not in text], categorical)
    for sentence in describe_gaps(frame, str(path)) + describe_categories(frame):
        warnings.warn(sentence, stacklevel=2)
    for position, name in enumerate(names):
        if name in text:
            table = samples.part_with(name)
            column = table.text(name).mask(table.gaps(name))
            frame.insert(position, name, column.set_axis(frame.index))
    frame.index = frame.index if samples.ids is None else pd.Index(samples.ids, dtype=str)
    return frame


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
