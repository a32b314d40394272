"""Tables that have the same samples in their rows, and which of their columns are features."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.columns import Categorical, typed
from spinn_keras.tables.joining import unmatched
from spinn_keras.tables.matrices import COUNTING_TOTALS
from spinn_keras.tables.non_data import sorted_columns, summary_features
from spinn_keras.tables.reading import TRANSPOSE
from spinn_keras.tables.table import Table, examples, require_columns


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
    def source(self) -> str:
        return " joined with ".join(dict.fromkeys(part.source for part in self.parts))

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
        first_row = set(map(str, data.cells.iloc[:1].to_numpy(object).flat))
        if data.column_lines is not None:
            if missing & set(data.cells.index):
                advice = Advice(" It is in the header, so leave out ", TRANSPOSE, ".")
        elif len(missing & set(data.text(data.cells.columns[0]))) > len(missing) / 2:
            place = " It is in the first column: "
            advice = Advice(place, "if the features are rows, pass ", TRANSPOSE, ".")
        if data.column_lines is None and missing & first_row:
            place = f" It is in {data.row_word} {data.cells.index[0]}: "
            advice = Advice(place, "if that is the header, delete what is above it.", advice)
        for part in self.parts:
            if part.annotations:
                listed = examples([name for name in part.annotations.cells.columns if name], 20)
                advice = Advice(advice, f" {part.source} describes its samples by {listed}.")
        notes = (f" {note}" for note in data.notes)
        require_columns(known, names, self.source, Advice(advice, *notes))

    def require_single(self, names: Iterable[str | None]) -> None:
        for name, part in itertools.product(names, self.parts):
            if name in part.repeated:
                raise ValueError(
                    f"{part.source} has more than one column named {name!r}, so it is not clear "
                    "which is meant. Rename or delete all but one."
                )

    def require_repeats_as_in(self, names: Iterable[str], trained: Iterable[str]) -> None:
        """Of `names`, only one that the `trained` table repeated can be told apart by order."""
        known = set(trained)
        self.require_single(name for name in names if f"{name} (2)" not in known)

    def part_with(self, name: str) -> Table:
        return next(part for part in self.parts if name in part.cells.columns)

    def where(self, rows: np.ndarray) -> Self:
        if rows.all():
            return self
        parts = tuple(part.where(rows) for part in self.parts)
        ids = None if self.ids is None else self.ids.iloc[rows].reset_index(drop=True)
        return dataclasses.replace(self, parts=parts, ids=ids)

    def matched(self) -> Self:
        """Without the rows that the labels lack."""
        is_lacking = pd.Series(self.ids).isin(self.without_labels)
        return self.where(~is_lacking.to_numpy())

    def features(
        self, without: Collection[str | None], asked_for: Collection[str] = ()
    ) -> tuple[list[str], list[str]]:
        """All columns but these, the ID and those that measure nothing; and notes on the last."""
        is_a_feature_too = self.id_name in (self.parts[0].column_lines or ())
        others = {*without, None if is_a_feature_too else self.id_name}
        names = [name for name in self.names if name not in others]
        counters, notes = {name for part in self.parts for name in part.counters}, list[str]()
        row_names = {part.cells.columns[0] for part in self.parts if part.cells.shape[1]} & {""}
        summaries = {name for part in self.parts for name in summary_features(part)}
        for is_idle, cause in (
            (counters.__contains__, "column{} with nothing but numbers for the rows"),
            (row_names.__contains__, "column{} with no name before the others"),
            (summaries.__contains__, "row{} with a summary of the features"),
            (COUNTING_TOTALS.fullmatch, "total{} of the counting tool"),
        ):
            if idle := dict.fromkeys(n for n in names if is_idle(n) and n not in asked_for):
                what = cause.format("s" if len(idle) > 1 else "")
                note = f"Left out {len(idle):,} {what}: {examples(idle)}. For a feature, pass "
                notes.append(Advice(note, Argument("keep", list(idle)[:5]), "."))
                names = [name for name in names if name not in idle]
        if "" in names:
            part = self.part_with("")
            fault = f"Column {part.cells.columns.get_loc('') + 1} of {part.source} has no name."
            raise ValueError(Advice(fault, " If it names the rows, pass ", Argument("id", ""), "."))
        in_order = {name for part in self.parts for name in sorted_columns(part).index}
        if doubtful := [name for name in names if name in in_order and name not in asked_for]:
            notes.append(f"The rows are sorted by {examples(doubtful)}. If that is an ID, drop it.")
        return names, notes

    def typed(
        self, names: Sequence[str], categorical: Categorical = (), numeric: Collection[str] = ()
    ) -> pd.DataFrame:
        frames = []
        for part in self.parts:
            frame = typed(part.only(part.among(names)), categorical=categorical, numeric=numeric)
            frame.index = pd.RangeIndex(len(frame))
            frames.append(frame)
        joined = pd.concat(frames, axis=1) if len(frames) > 1 else frames[0]
        return joined if joined.columns.tolist() == list(names) else joined[list(names)]
