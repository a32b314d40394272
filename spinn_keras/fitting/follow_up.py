"""A survival outcome as users give it, brought into one table: time, event and any entry."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_list_like
from sklearn.utils import check_array

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.phrases import examples
from spinn_keras._utils.types import PerRow
from spinn_keras.core.survival import concordant_pairs
from spinn_keras.families.outcomes import Outcomes, check_not_times
from spinn_keras.families.survival import CENSORED, causes_of
from spinn_keras.fitting.containers import index_of
from spinn_keras.fitting.data import Data, aligned
from spinn_keras.tables.cells import as_label

ENTRY = "entry"
# cBioPortal puts the code before each word, as in 0:LIVING.
_CENSORING = re.compile(
    r"0(:\D.*)?|false|f|no|n|no.event|event.free|alive|living|diseasefree|censor(ed|ing)?"
    r"|lost(.to.follow.?up)?"
)
_UNKNOWN = re.compile(r"unknown|unk|not.(known|reported|available)")
_MOST_CAUSES = 10


class Coding(NamedTuple):
    """What the values of a column of events mean. With no `event_value`, they are 0 and 1.

    Attributes:
        causes: Those of the training rows, the event first, when other rows are read.
    """

    event_value: Hashable = None
    censored_value: Hashable | Sequence[Hashable] = None
    causes: Sequence[Hashable] = ()

    def named(self, events: pd.Series, source: str) -> pd.Categorical:
        """With the categories `CENSORED`, the event and the competing causes."""
        values: dict[str, Hashable] = {}
        for value in events.dropna().drop_duplicates().tolist():
            is_whole = isinstance(value, float) and value.is_integer()
            values.setdefault(_key(value), int(value) if is_whole else value)
        has = f"{source} has {examples(values.values(), _MOST_CAUSES)}"
        event = _key(self.event_value)
        if event not in values and not self.causes:
            given = Argument("event_value", as_label(self.event_value))
            raise ValueError(Advice("No row has the event, ", given, f": {has}."))
        known = [_key(cause) for cause in self.causes] or [event]
        # Other rows may spell the event otherwise, but cannot make another cause the event.
        if event != known[0] and (event in known or known[0] in values):
            given = Argument("event_value", as_label(self.event_value))
            fault = f"{has}. The model was fitted for the event {self.causes[0]!r}, not for "
            raise ValueError(Advice(fault, given, "."))
        others = sorted(set(values).difference(known, [event]))
        rivals = sorted(set(others).difference(self._censoring(others, has)))
        if rivals and self.causes:
            fault = (
                f"{has}, but the training rows have no cause {values[rivals[0]]!r}, only "
                f"{examples(self.causes, _MOST_CAUSES)}. If it means censored, say so with "
            )
            raise ValueError(Advice(fault, Argument("censored_value"), "."))
        if self.censored_value is None and (vague := list(filter(_UNKNOWN.fullmatch, rivals))):
            fault = (
                f"{has}, and {values[vague[0]]!r} would compete with the event. If it is a gap, "
                "leave those rows out. Otherwise name all the values that mean censored with "
            )
            raise ValueError(Advice(fault, Argument("censored_value"), "."))
        if len(rivals) >= _MOST_CAUSES:
            raise ValueError(f"{has}. Join the rarer causes: there may be {_MOST_CAUSES} at most.")
        numbers = {key: number for number, key in enumerate(known + rivals, start=1)} | {event: 1}
        codes = [-1 if pd.isna(each) else numbers.get(_key(each), 0) for each in events.tolist()]
        names = list(self.causes) or [values[key] for key in known + rivals]
        return pd.Categorical.from_codes(codes, pd.Index([CENSORED, *names], dtype=object))

    def _censoring(self, others: list[str], has: str) -> list[str]:
        """Among the `others` than the event, or than the known causes."""
        usual = [key for key in others if _CENSORING.fullmatch(key)]
        if self.censored_value is None:
            if usual or not others or len(self.causes) > 1:
                return usual
            if len(others) == 1:
                return others
            fault = f"{has}, and none beside the event is 0 or a word for censoring. Name it with "
            raise ValueError(Advice(fault, Argument("censored_value"), ": the rest then compete."))
        given = self.censored_value
        keys = list(map(_key, given if is_list_like(given) else [given]))  # type: ignore[arg-type]
        if _key(self.event_value) in keys:
            parts = Argument("event_value"), " and ", Argument("censored_value")
            raise ValueError(Advice(*parts, " name the same value."))
        for key in () if self.causes else set(keys).difference(others):
            # Every row may have an event. But a slip must not make censoring a cause.
            if not _CENSORING.fullmatch(key) or set(usual).difference(keys):
                raise ValueError(
                    Advice("No row has ", Argument("censored_value", key), f": {has}.")
                )
        return [*keys, CENSORED]


def follow_up(data: Data, entry: PerRow | None, coding: Coding) -> Data:
    """`data` with a checked table as `y`, which may have gaps. A second call changes nothing."""
    data = aligned(data, "strata")
    y = _table(data.y)
    if entry is not None:
        entry = aligned(data._replace(side=entry), ENTRY).side
        y = _with_entry(y, entry)
    indexes = (index for part in (*data, entry) if (index := index_of(part)) is not None)
    y = y.set_axis(next((index for index in indexes if len(index) == len(y)), y.index))

    if coding.event_value is None:
        if coding.censored_value is not None:
            parts = Argument("censored_value"), " needs ", Argument("event_value")
            raise ValueError(Advice(*parts, "."))
        y.isetitem(1, _zeros_and_ones(y.iloc[:, 1]))
    elif not _is_named(y, coding):
        y.isetitem(1, coding.named(y.iloc[:, 1], "the second column of `y`"))
    _check_times(y.iloc[:, ::2])
    return data._replace(y=y)


def check_events(outcomes: Outcomes) -> None:
    """Refuses training rows from which the hazard of the event cannot be learnt."""
    y, weights, strata, _ = outcomes
    if (n_events := np.count_nonzero((y[:, 1] == 1) * weights)) < 2:
        raise ValueError(f"A survival model needs two events or more, and `y` has {n_events}.")
    n_strata = 1 if strata is None else len(np.unique(strata[weights > 0]))
    if n_strata > 1 and not concordant_pairs(y, weights, 0 * weights, strata)[1].any():
        raise ValueError(
            f"No row outlives an event of its own stratum, so there is nothing to learn: "
            f"`strata` has {n_strata:,} labels for {len(y):,} rows."
        )


def _key(value: object) -> str:
    return as_label(value).lower()


def _is_named(y: pd.DataFrame, coding: Coding) -> bool:
    """Then a part of the rows keeps the causes of the whole, whichever of them it lacks."""
    causes = causes_of(y)
    if not causes or _key(causes[0]) != _key(coding.event_value):
        return False
    return y.dtypes.iloc[1].categories.dtype == object and list(coding.causes) in ([], causes)


def _table(given: PerRow) -> pd.DataFrame:
    """The time, the event and any column named `entry`, in that order."""
    fields = getattr(getattr(given, "dtype", None), "names", None)
    is_named = isinstance(given, pd.DataFrame) or fields is not None
    y = pd.DataFrame(given).infer_objects() if is_named or np.ndim(given) == 2 else pd.DataFrame()
    places = list(range(y.shape[1]))
    if len(places) == 3 and ENTRY in y.columns:
        places.append(places.pop(y.columns.tolist().index(ENTRY)))
    elif len(places) != 2:
        raise ValueError(
            "`y` must have two columns, the time and the event, and may have a third that is "
            f"named {ENTRY!r}. Received: shape {np.shape(given)}"
        )
    first = y.iloc[:, places[0]]
    has_words = pd.to_numeric(first.astype(object), errors="coerce").isna().all()
    if str(first.name).lower() == "event" or (is_named and is_bool_dtype(first)) or has_words:
        places[:2] = places[1::-1]
    y = y.iloc[:, places].copy()
    has_names = all(isinstance(name, str) for name in y.columns)
    return y if has_names else y.set_axis(["time", "event", ENTRY][: len(places)], axis=1)


def _with_entry(y: pd.DataFrame, entry: PerRow) -> pd.DataFrame:
    check_not_times(ENTRY, entry)
    if y.shape[1] > 2:
        raise ValueError(f"`y` has a column {ENTRY!r}, and `{ENTRY}` is given too. Give one.")
    if np.shape(entry) not in ((), (len(y),), (len(y), 1)):
        raise ValueError(
            f"`{ENTRY}` must hold one value for each of the {len(y)} rows. "
            f"Received: shape {np.shape(entry)}"
        )
    y.insert(2, ENTRY, np.broadcast_to(np.ravel(entry), len(y)), allow_duplicates=True)
    return y


def _zeros_and_ones(events: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(events.astype(object), errors="coerce").to_numpy(float)
    if (wrong := ~np.isin(numbers, (0, 1)) & events.notna().to_numpy()).any():
        fault = (
            "The event, the second column of `y`, must be 0 or 1. Received: "
            f"{as_label(events.iloc[wrong.argmax()])} in row {wrong.argmax()}. For other values, "
            "or competing risks, name the event of interest with "
        )
        raise ValueError(Advice(fault, Argument("event_value"), "."))
    return numbers


def _check_times(table: pd.DataFrame) -> None:
    values = check_array(table, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y")
    subjects = "The time, the first column of `y`,", f"`{ENTRY}`"
    for subject, own in zip(subjects, values.T, strict=False):
        if (own < 0).any():
            row = np.argmax(own < 0)
            raise ValueError(f"{subject} must not be negative. Received: {own[row]:g} in row {row}")
    if (wrong := values[:, 1:] >= values[:, :1]).any():
        time, entry = values[row := wrong.argmax()]
        raise ValueError(
            f"A row must enter before its time, and {wrong.sum():,} do not: row {row} has an "
            f"`{ENTRY}` of {entry:g} and a time of {time:g}. Both count from the same origin."
        )
