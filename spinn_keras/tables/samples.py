"""One row a sample: a table, transposed if need be, and joined by ID to a table of labels."""

import dataclasses
import warnings
from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import is_missing
from spinn_keras.tables.columns import typed
from spinn_keras.tables.joining import align, unmatched
from spinn_keras.tables.reading import FilePath, load_table
from spinn_keras.tables.table import Table, require_names
from spinn_keras.tables.workbooks import is_workbook

_TRANSPOSE = Argument("transpose", True)


@dataclasses.dataclass(frozen=True)
class Samples:
    """Tables with the same rows. They stay apart so that a fault names the file it is in."""

    parts: tuple[Table, ...]
    ids: pd.Series | None
    without_labels: tuple[str, ...] = ()
    without_data: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.parts[0].cells)

    @property
    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.cells.columns.tolist()]

    @property
    def id_name(self) -> str | None:
        return None if self.ids is None else self.ids.name

    @property
    def notes(self) -> list[str]:
        return [note for part in self.parts for note in part.notes]

    def unmatched(self, fate: str = "left out") -> list[str]:
        sources = self.parts[0].source, self.parts[-1].source
        return unmatched(self.without_labels, self.without_data, *sources, fate)

    def require(self, names: Sequence[str], advice: str = "") -> None:
        data, known = self.parts[0], set(self.names)
        if not (missing := set(names) - known):
            return
        if data.column_lines is not None:
            if missing & set(data.cells.index):
                advice = Advice(" It is in the header, so leave out ", _TRANSPOSE, ".")
        elif len(data.cells) and missing & set(map(str, data.cells.iloc[0].tolist())):
            advice = (
                f" It is in {data.row_word} {data.cells.index[0]}: if that is the header, delete "
                "what is above it."
            )
            if missing & {str(data.cells.iat[0, 0])}:
                advice = Advice(advice, " If the features are rows, pass ", _TRANSPOSE, ".")
        elif len(missing & set(data.text(data.cells.columns[0]))) > len(missing) / 2:
            advice = Advice(
                " It is in the first column: if the features are rows, pass ", _TRANSPOSE, "."
            )
        source = " joined with ".join(part.source for part in self.parts)
        require_names(known, names, source, Advice(advice, *(f" {note}" for note in data.notes)))

    def part_with(self, name: str) -> Table:
        return next(part for part in self.parts if name in part.cells.columns)

    def where(self, rows: np.ndarray) -> Self:
        if rows.all():
            return self
        parts = tuple(part.holding(part.cells.iloc[rows]) for part in self.parts)
        ids = None if self.ids is None else self.ids.iloc[rows].reset_index(drop=True)
        return dataclasses.replace(self, parts=parts, ids=ids)

    def features(self, without: Collection[str | None]) -> list[str]:
        """All columns but these and the ID."""
        has_id_column = self.parts[0].column_lines is None
        others = {*without, self.id_name if has_id_column else None}
        names = [name for name in self.names if name not in others]
        if "" in names:
            part = self.part_with("")
            fault = f"Column {part.cells.columns.get_loc('') + 1} of {part.source} has no name."
            raise ValueError(Advice(fault, " If it names the rows, pass ", Argument("id", ""), "."))
        return names

    def typed(
        self, names: Sequence[str], categorical: Collection[str] = (), numeric: Collection[str] = ()
    ) -> pd.DataFrame:
        frames = []
        for part in self.parts:
            frame = typed(part.only(part.among(names)), categorical=categorical, numeric=numeric)
            frames.append(frame.reset_index(drop=True))
        return pd.concat(frames, axis=1)[list(names)]


def read_samples(
    path: FilePath,
    *,
    id: str | None = None,
    transpose: bool = False,
    labels: FilePath | None = None,
    sheet: str | Sequence[str] | None = None,
    decimal: str | None = None,
    labels_id: str | None = None,
    label_columns: Sequence[str] | None = None,
    wanted: Collection[str | None] = (),
    usual_id: str | None = None,
    keep_unmatched: bool = False,
) -> Samples:
    """`usual_id` stands in for `id` if there is such a column. Workbooks take `sheet` in turn.

    With `label_columns`, the labels give only those, and any `wanted` ones that the data lack.
    """
    if labels is None and (labels_id is not None or label_columns):
        name = "label_columns" if labels_id is None else "labels_id"
        raise ValueError(Advice(Argument(name), " needs ", Argument("labels"), "."))
    sheets = iter(_listed(sheet or ()))
    data, *others = (
        load_table(file, sheet=next(sheets, None) if is_workbook(file) else None, decimal=decimal)
        for file in ([path] if labels is None else [path, labels])
    )
    if transpose:
        data = data.transposed()
    naming = [data] * (not transpose) + others * (labels_id is None)
    if id is None and all(usual_id in table.cells.columns for table in naming):
        id = usual_id
    if id is None and others:
        id = naming[-1].cells.columns[0] if naming else labels_id
    if transpose:
        ids = pd.Series(data.cells.index, dtype=object, name="id" if id is None else id)
    elif id is None:
        return Samples((data,), None)
    else:
        rename = Advice(Argument("labels"), " joins by it: name another with ", Argument("id"))
        advice = Advice(" ", rename, ", or pass ", _TRANSPOSE, " if the IDs are in the header.")
        Samples((data,), None).require([id], advice if others else "")
        ids = data.text(id)
    if not others:
        return Samples((data,), ids.reset_index(drop=True))
    table, key = others[0], str(ids.name if labels_id is None else labels_id)
    advice = Advice(" Name its column of IDs with ", Argument("labels_id"), ".")
    require_names(
        set(table.cells.columns), [key], table.source, advice if labels_id is None else ""
    )
    if label_columns is not None:
        require_names(set(table.cells.columns), label_columns, table.source)
        lacking = set(wanted) - set(data.cells.columns)
        table = table.only(table.among([key, *label_columns, *lacking]))
    aligned, matched, without_data = align(data, ids, table, key)
    joined = Samples(
        (data, aligned), ids.reset_index(drop=True), tuple(ids[~matched]), without_data
    )
    return joined if keep_unmatched else joined.where(matched)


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
) -> pd.DataFrame:
    """Reads a CSV, TSV, Parquet or Excel file as the `spinn` command does.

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

    Returns:
        Columns of float64 or `category`, and those in `text`, all with NaN for gaps.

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
        wanted=[*drop, *categorical, *text],
    )
    samples.require([*drop, *categorical, *text])
    for sentence in samples.unmatched():
        warnings.warn(sentence, stacklevel=2)
    names = samples.features(without=drop)
    frame = samples.typed([name for name in names if name not in text], categorical)
    written = {name: samples.part_with(name).text(name).to_numpy() for name in text}
    words = pd.DataFrame(written, frame.index, dtype=object)
    frame = pd.concat([frame, words.mask(words.map(is_missing).astype(bool))], axis=1)[names]
    return frame if samples.ids is None else frame.set_axis(pd.Index(samples.ids, dtype=str))


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
