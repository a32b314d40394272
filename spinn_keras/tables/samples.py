"""Tables that have the same samples in their rows, and which of their columns are features."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Collection, Container, Sequence
from typing import Self

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame, side_by_side
from spinn_keras._utils.phrases import count, examples
from spinn_keras.tables.cells import as_text, stems_of
from spinn_keras.tables.columns import Categorical, typed
from spinn_keras.tables.features import SORTED
from spinn_keras.tables.request import TRANSPOSE
from spinn_keras.tables.table import Table, require_columns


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
    def names(self) -> pd.Index:
        return self.parts[0].columns.append([part.columns for part in self.parts[1:]])

    @property
    def source(self) -> str:
        return " joined with ".join(dict.fromkeys(part.source for part in self.parts))

    @property
    def id_name(self) -> str | None:
        return None if self.ids is None else self.ids.name

    @property
    def notes(self) -> list[str]:
        return [note for part in self.parts for note in part.notes]

    def unmatched(self, fate: str = "left out") -> list[str]:
        """A sentence for each table that has IDs which the other lacks."""
        data, labels, sentences = self.parts[0].source, self.parts[-1].source, list[str]()
        for ids, here, there, outcome in (
            (self.without_labels, data, labels, fate),
            (self.without_data, labels, data, "left out"),
        ):
            hint = "" if sentences else near_miss(self.without_labels, self.without_data)
            lack = f"{here} has {count(len(ids), 'ID')} that {there} lacks, {outcome}"
            sentences += [f"{lack}: {examples(ids)}.{hint}"] if ids else []
        return sentences

    def require(self, names: Sequence[str], advice: str = "", trained: Container[str] = ()) -> None:
        """Each just once. Only a name that the `trained` table repeated too can go by its order."""
        for name, part in itertools.product(names, self.parts):
            if name in part.repeated and f"{name} (2)" not in trained:
                raise ValueError(
                    f"{part.source} has more than one column named {name!r}, so it is not clear "
                    "which is meant. Rename or delete all but one."
                )
        if not (missing := set.intersection(*(part.lacking(names) for part in self.parts))):
            return
        data = self.parts[0]
        first_row = set(map(as_text, data.cells.iloc[:1].to_numpy(object).flat))
        if (is_turned := data.column_lines is not None) and missing & set(data.cells.index):
            advice = Advice(" It is in the header, so leave out ", TRANSPOSE, ".")
        if not is_turned and len(missing & set(data.text(data.columns[0]))) > len(missing) / 2:
            place = " It is in the first column: "
            advice = Advice(place, "if the features are rows, pass ", TRANSPOSE, ".")
        if not is_turned and missing & first_row:
            place = f" It is in {data.row_word} {data.cells.index[0]}: "
            advice = Advice(place, "if that is the header, delete what is above it.", advice)
        for part in self.parts:
            if part.annotations and any(about := part.annotations.columns):
                listed = examples([name for name in about if name], 20)
                advice = Advice(advice, f" {part.source} describes its samples by {listed}.")
        notes = (f" {note}" for note in data.notes)
        require_columns(set(self.names), names, self.source, Advice(advice, *notes))

    def part_with(self, name: str) -> Table:
        return next(part for part in self.parts if part.are_named([name]).any())

    def where(self, rows: np.ndarray) -> Self:
        parts = tuple(part.where(rows) for part in self.parts)
        ids = None if self.ids is None else self.ids.iloc[rows].reset_index(drop=True)
        return dataclasses.replace(self, parts=parts, ids=ids)

    def joined(self, labels: Table, key: str) -> Self:
        """Rows that the labels lack stay, with gaps."""
        assert self.ids is not None
        rows = _matching_rows(self.parts[0], self.ids, labels, label_ids := labels.text(key))
        parts = (*self.parts, labels.only(labels.columns != key).aligned(rows))
        without_data = np.delete(label_ids.to_numpy(), rows[rows >= 0])
        return type(self)(parts, self.ids, tuple(self.ids[rows < 0]), tuple(without_data))

    def matched(self) -> Self:
        """Without the rows that the labels lack."""
        is_lacking = pd.Series(self.ids).isin(self.without_labels)
        return self.where(~is_lacking.to_numpy())

    def features(
        self, without: Collection[str | None], asked_for: Collection[str] = ()
    ) -> tuple[Self, list[str]]:
        """All columns but these, the ID and those that measure nothing; and notes on the last."""
        # A transposed table has its IDs in the header, and may have a feature of their name.
        has_ids = (p.are_named([self.id_name]).any() for p in self.parts if p.column_lines is None)
        others, notes = {*without, self.id_name if any(has_ids) else None}, list[str]()
        idle, spared = collections.defaultdict(list), {*others, *asked_for}
        for part in self.parts:
            for name in part.columns[part.are_named(part.idle.keys() - spared)]:
                idle[part.idle[name]].append(name)
        for cause, own in idle.items():
            if cause == SORTED:
                notes.append(f"The rows are sorted by {examples(own)}. If that is an ID, drop it.")
                continue
            noun = "column" if self.part_with(own[0]).column_lines is None else "row"
            note = f"Left out {count(len(own), noun)} {cause}: {examples(own)}. For a feature, "
            notes.append(Advice(note, "pass ", Argument("keep", own[:5]), "."))
            others.update(own)
        if ((features := self.without(others)).names == "").any():
            part = self.part_with("")
            fault = f"Column {part.columns.get_loc('') + 1} of {part.source} has no name."
            raise ValueError(Advice(fault, " If it names the rows, pass ", Argument("id", ""), "."))
        return features, notes

    def without(self, names: Collection[str | None]) -> Self:
        parts = tuple(part.only(~part.are_named(names)) for part in self.parts)
        return dataclasses.replace(self, parts=parts)

    def typed(self, categorical: Categorical = (), numeric: Collection[str] = ()) -> Frame:
        frames = [typed(part, categorical, numeric) for part in self.parts]
        return side_by_side([frame.set_axis(pd.RangeIndex(len(self))) for frame in frames])

    def known(self, names: Sequence[str], categorical: Categorical = ()) -> Frame:
        """These columns in this order, as numbers but for the `categorical`."""
        own = tuple(part.only(part.are_named(names)) for part in self.parts)
        frame = type(self)(own, None).typed(categorical, set(names).difference(categorical))
        return frame if frame.columns.tolist() == list(names) else frame[list(names)]


def _matching_rows(data: Table, ids: pd.Series, labels: Table, label_ids: pd.Series) -> np.ndarray:
    """The position in `labels` of each of `ids`, or -1."""
    data.require_distinct(ids)
    labels.require_distinct(label_ids)
    if len(clashes := data.columns[data.are_named(labels.columns.drop(label_ids.name))]):
        raise ValueError(
            f"{data.source} and {labels.source} both have {count(len(clashes), 'column')} named "
            f"{examples(clashes)}. Rename or delete one of each pair."
        )
    if (rows := pd.Index(label_ids).get_indexer(ids)).max() >= 0:
        return rows
    other_key = _other_key(ids, labels)
    for stems in () if other_key else map(pd.Index, zip(*map(stems_of, ids), strict=True)):
        if stems.is_unique and (rows := pd.Index(label_ids).get_indexer(stems)).max() >= 0:
            return rows
    fault = (
        f"{data.source} and {labels.source} have no ID in common. The first has "
        f"{examples(ids, 3)}; the second, in column {label_ids.name!r}, {examples(label_ids, 3)}."
    )
    raise ValueError(Advice(fault, other_key or near_miss(ids.tolist(), label_ids.tolist())))


def _other_key(ids: pd.Series, labels: Table) -> str:
    described, wanted = (labels.annotations or labels).cells, set(ids)
    for name in described.columns[:100]:
        if len(wanted.intersection(map(as_text, described[name]))) > len(wanted) / 2:
            return Advice(f" Its column {name!r} has them: pass ", Argument("labels_id", name), ".")
    return ""


def near_miss(these: Sequence[str], those: Sequence[str]) -> str:
    for simplify, cause in (
        (lambda id: id.lstrip("0"), "leading zeros, which Excel drops unless a column is text"),
        (str.lower, "letter case"),
        (lambda id: re.sub(r"\W", ".", id.removeprefix("X")), "what R changes in a column's name"),
        (lambda id: re.sub(r"^(TCGA-\w+-\w+).*", r"\1", id), "that one names a patient's sample"),
    ):
        simple = {simplify(id): id for id in those}
        for id in these:
            if simplify(id) in simple:
                return f" {id!r} and {simple[simplify(id)]!r} differ only in {cause}."
    return ""
