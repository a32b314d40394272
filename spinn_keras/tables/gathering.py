"""From files to samples: a table, transposed if need be, and joined by ID to a table of labels."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import as_text
from spinn_keras.tables.features import describe_dates
from spinn_keras.tables.formats import FilePath
from spinn_keras.tables.joining import align
from spinn_keras.tables.non_data import is_unnamed, row_counters, summary_rows
from spinn_keras.tables.reading import TRANSPOSE, Reader
from spinn_keras.tables.samples import Samples
from spinn_keras.tables.table import Table, count, examples, other_cases, require_names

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
    data = _without_summaries(reader.table(path, transpose or None, [id, *wanted]), id)
    table = None if labels is None else _without_summaries(reader.labels(labels), labels_id or id)
    asked = {*wanted, *(label_columns or ())}
    data, table = _spelled_as_asked(data, table, asked, usual_id if id is None else id, labels_id)
    asked = {id, *asked} - set(data.cells.columns.tolist())
    if table is None:
        if label_columns and not data.annotations:
            raise ValueError(Advice(Argument("label_columns"), " needs ", Argument("labels"), "."))
        samples = _described(data, asked)
        id = usual_id if id is None and usual_id in samples.names else id
        first = samples.names[0]
        if (
            id is not None
            or data.column_lines
            or (is_unnamed(first) and first not in data.counters)
        ):
            samples = _identified(samples, id, usual_id)
    else:
        offered = set(table.cells.columns) - {id if labels_id else None}
        samples = _described(data, asked - offered)
        id, key = _keys(samples, table, id, labels_id, usual_id)
        advice = Advice(" Name its column of IDs with ", Argument("labels_id"), ".")
        samples = _identified(samples, id, key, _ON_JOINING)
        require_names(set(table.cells.columns), [key], table.source, "" if labels_id else advice)
        samples = _joined(
            samples, table, key, asked, label_columns is None and not table.annotations
        )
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


def _joined(
    samples: Samples, labels: Table, key: str, asked: Collection[str | None], whole: bool
) -> Samples:
    """Of the `labels`, the columns that are `asked` for, or else the `whole` but its counters."""
    assert samples.ids is not None
    Samples((labels,), None).require_single([key])
    unnamed_counters = labels.among(name for name in labels.counters if is_unnamed(name))
    labels = labels.only(labels.among([key, *asked]) | (whole & ~unnamed_counters))
    aligned, matched, without_data = align(samples.parts[0], samples.ids, labels, key)
    return Samples(
        (*samples.parts, aligned), samples.ids, tuple(samples.ids[~matched]), without_data
    )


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
    if labels_id is None and key in own:
        return key, key
    if labels_id is not None or is_unnamed(key) or is_unnamed(own[0]):
        return (None if is_unnamed(own[0]) else own[0]), key
    return key, key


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


def _without_summaries(table: Table, id: str | None) -> Table:
    """A label such as Mean stands among the IDs, or else in one of the first columns."""
    if table.annotations:
        return table
    candidates = [pd.Series(table.cells.index, dtype=object)]
    if table.column_lines is None:
        names = table.cells.columns
        names = dict.fromkeys([*names[names == id], *names[:2]])
        wordy = (table.cells[name] for name in names if table.cells[name].dtype.kind == "O")
        candidates = [pd.Series(list(map(as_text, column.array)), dtype=object) for column in wordy]
    eligible = np.ones(len(table.cells), bool)
    for labels in candidates:
        if (found := summary_rows(labels, table, eligible)).any():
            what = count(found.sum(), "row" if table.column_lines is None else "column")
            listed = examples(labels[found], 10)
            note = f"Left out {what} of {table.source} with a summary or a note: {listed}."
            table = replace(table, cells=table.cells.iloc[~found], changes=(*table.changes, note))
            return replace(table, counters=row_counters(table))
        # A row with an ID of its own is a sample, whatever its other cells say.
        if labels.nunique() > len(labels) / 2:
            eligible &= (labels == "").to_numpy()
    return table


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

    Returns:
        Columns of float64 or `category`, and those in `text`, all with NaN for gaps. Those of a
        sparse matrix are sparse. Rows and columns that are no data are left out with a warning.

    Example:
        >>> X = read_data("genes.tsv.gz", transpose=True, labels="clinical.csv", text=["relapse"])
        >>> y = X.pop("relapse")
    """
    drop, categorical, text = _listed(drop), _listed(categorical), _listed(text)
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
        wanted=[*drop, *categorical, *text],
        written=[*categorical, *text],
    )
    samples.require([*drop, *categorical, *text])
    samples.require_single([*drop, *categorical, *text])
    names, notes = samples.features(drop, [*categorical, *text, *_listed(label_columns or ())])
    for sentence in samples.unmatched() + samples.changes + notes + describe_dates(names):
        warnings.warn(sentence, stacklevel=2)
    frame = samples.typed([name for name in names if name not in text], categorical)
    for position, name in enumerate(names):
        if name in text:
            table = samples.part_with(name)
            frame.insert(
                position, name, table.text(name).mask(table.gaps(name)).set_axis(frame.index)
            )
    return frame if samples.ids is None else frame.set_axis(pd.Index(samples.ids, dtype=str))


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
