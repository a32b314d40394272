"""From the target columns of a table to what an estimator is fitted on."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.phrases import examples
from spinn_keras.families.survival import causes_of, names_censoring
from spinn_keras.fitting.follow_up import Coding
from spinn_keras.tables import cells
from spinn_keras.tables.numerals import parse_numbers
from spinn_keras.tables.samples import Samples
from spinn_keras.tables.table import Table

_FEW_VALUES = 10
_AS_CLASSES = Argument("task", "classification")
_YES, _NO = ["1", "true", "t", "yes", "y"], ["0", "false", "f", "no", "n"]
_DEATHS, _OTHER_EVENTS = ["dead", "died", "death", "deceased"], ["event", "recurred/progressed"]
_EVENTS = {
    **{word: word in _YES for word in _YES + _NO},
    **dict.fromkeys(_DEATHS + _OTHER_EVENTS, True),
    **dict.fromkeys(["no event", "alive", "living", "censored", "diseasefree"], False),
}
# cBioPortal puts the code before each word, as in 1:PROGRESSION.
_CODE_AND_WORD = r"^(\d):\D.*"


def holds_words(table: Table, name: str) -> bool:
    """A stray word among numbers is a typing error, and must not turn them into classes."""
    if isinstance(table.cells[name].dtype, pd.CategoricalDtype):
        return True
    text = table.text(name)
    values, stray = parse_numbers(text, table.marks)
    words = text[stray]
    # "<60" and ">60" are classes, but a column of many values like "12%" is not.
    if words.nunique() > _FEW_VALUES and words.map(cells.looks_like_number).mean() > 0.5:
        return False
    # Nor are measurements beside "<LOD", "<0.5" or one other word, however often that stands.
    numbers, spellings = np.unique(values[np.isfinite(values)]), words.unique()
    is_censored = any(cells.is_beyond_limit(w) or re.match("[<>≤≥]", w) for w in spellings)
    are_many = len(numbers) > (2 if len(spellings) == 1 else max(_FEW_VALUES, len(spellings)))
    if len(numbers) and (is_censored or are_many or (numbers != numbers.round()).any()):
        return False
    return len(words) > np.isfinite(values).sum()


def gaps(samples: Samples, names: Sequence[str], as_words: bool) -> np.ndarray:
    """The rows that lack any of these columns."""
    lacking = np.zeros(len(samples.parts[0].cells), bool)
    for name in names:
        table = samples.part_with(name)
        text = table.text(name)
        missing = table.gaps(name)
        if as_words and text[~missing].nunique() == 1:
            # Beside a single class, such as "present", the word is the other class.
            missing = missing & (text.str.lower() != "missing").to_numpy(bool)
        doubtful = text.map(cells.is_missing_number).to_numpy(bool) & ~missing & (not as_words)
        if doubtful.any() and text.nunique() <= _FEW_VALUES:
            row = int(doubtful.argmax())
            fault = (
                f"{table.source} has {text.iloc[row]!r} in {table.place(row, name)}, which may be "
                "a gap or an outcome. Write NA for a gap, and 0 for no event; for a class, pass "
            )
            raise ValueError(Advice(fault, _AS_CLASSES, "."))
        lacking |= missing | doubtful
    return lacking


def single_target(samples: Samples, name: str, task: str) -> tuple[np.ndarray, str]:
    """Numbers or class labels, and the task. `task` may be "auto" only if they are no words."""
    table = samples.part_with(name)
    if task != "classification":
        values = samples.known([name]).to_numpy()[:, 0]
        distinct = np.unique(values)
        if task == "regression" or len(distinct) != 2:
            if (
                task == "auto"
                and len(distinct) <= _FEW_VALUES
                and (distinct == distinct.round()).all()
            ):
                guess = (
                    f"The target {name!r} holds {len(distinct)} whole numbers, and is fitted as a "
                    "regression. If they are classes, pass "
                )
                warnings.warn(Advice(guess, _AS_CLASSES, "."), stacklevel=1)
            return values, "regression"
    return _class_labels(table, name), "classification"


def require_variety(samples: Samples, name: str) -> None:
    text = samples.part_with(name).text(name)
    if text.nunique() == 1:
        raise ValueError(
            f"The target {name!r} has only one class or value, {text.iloc[0]!r}, in its "
            f"{len(text)} rows: there is nothing to predict."
        )


def _class_labels(table: Table, name: str) -> np.ndarray:
    """The labels as written. Two spellings of what may be one class are refused."""
    text = table.text(name)
    spellings = text.unique()
    twins = cells.case_twins(list(spellings))
    values, stray = parse_numbers(spellings, table.marks)
    repeated = pd.Index(values).duplicated() & np.isfinite(values)
    if not stray.any() and repeated.any():
        twins = tuple(spellings[values == values[repeated][0]][:2])
    if twins:
        raise ValueError(
            f"The target {name!r} has both {twins[0]!r} and {twins[1]!r} "
            f"({table.place((text == twins[1]).argmax(), name)} of {table.source}). "
            "Spell each class one way."
        )
    if len(spellings) > max(20, len(text) // 2):
        raise ValueError(
            f"The target {name!r} has {len(spellings)} different labels in {len(text)} "
            "rows: too many to be classes."
        )
    return text.to_numpy(dtype=str)


def known_classes(samples: Samples, name: str, classes: Sequence[str]) -> np.ndarray:
    """The labels of test rows, spelled as the training rows spell them."""
    table = samples.part_with(name)
    text = table.text(name)
    spelling = {cells.as_label(label): label for label in classes} | {c: c for c in classes}
    labels = [spelling.get(cell) or spelling.get(cells.as_label(cell)) for cell in text]
    if None in labels:
        row = labels.index(None)
        raise ValueError(
            f"{table.source} has the class {text.iloc[row]!r} in {table.place(row, name)}, but "
            f"the training rows have only {examples(classes, 10)}."
        )
    return np.array(labels, dtype=str)


def survival(samples: Samples, names: Sequence[str], coding: Coding) -> pd.DataFrame:
    """From the columns `names`: the time, the event and any entry."""
    time, event, *entry = names
    times = samples.known([time, *entry]).to_numpy(float)
    for name, own in zip([time, *entry], times.T, strict=True):
        if (own < 0).any():
            table, row = samples.part_with(name), int(np.argmax(own < 0))
            raise ValueError(
                f"{table.source} has a negative time ({own[row]:g}) in {table.place(row, name)}."
            )
    if (wrong := times[:, 1:] >= times[:, :1]).any():
        table, row = samples.part_with(entry[0]), int(wrong.argmax())
        raise ValueError(
            f"{table.source} has an entry ({times[row, 1]:g}) in {table.place(row, entry[0])} that "
            f"is not before its time ({times[row, 0]:g}); of such rows it has {wrong.sum():,}. "
            f"{entry[0]!r} and {time!r} must count from the same origin."
        )
    table, y = samples.part_with(event), pd.DataFrame({"time": times[:, 0]})
    y["event"] = (
        _events(table, event) if coding.event_value is None else _causes(table, event, coding)
    )
    if len(causes := causes_of(y)) == 1:
        y["event"] = (y["event"] == causes[0]).astype(float)
    if not (y["event"] == (causes[0] if causes[1:] else 1)).any():
        raise ValueError(f"{table.source} has no events in {event!r}: no row has the event.")
    return y.assign(entry=times[:, 1]) if entry else y


def _causes(table: Table, name: str, coding: Coding) -> pd.Categorical:
    labels = table.text(name).map(lambda cell: cells.as_label(cell, table.marks.decimal))
    # A flag may give just the code of a cell such as 1:PROGRESSION.
    codes = labels.str.replace(_CODE_AND_WORD, r"\1", regex=True)
    given = np.array(coding.censored_value, object).ravel()
    asked = [cells.as_label(each) for each in (coding.event_value, *given)]
    return coding.named(labels.mask(codes.isin(asked), codes), f"{name!r} of {table.source}")


def _events(table: Table, name: str) -> np.ndarray:
    text = table.text(name)
    words = text.map(lambda cell: cells.as_label(cell, table.marks.decimal).lower())
    codes = words.str.replace(_CODE_AND_WORD, r"\1", regex=True)
    has = f"{table.source} has {examples(text.unique())} in {name!r}"
    rest = ": the others, but for censoring, then compete." if words.nunique() > 2 else "."
    settle = Advice("Say which value is the event with ", Argument("event_value"), rest)
    if names_censoring(name) and words.isin(_YES + _NO).all():
        raise ValueError(Advice(f"{has}, whose name suggests that 1 means censored. ", settle))
    if (unknown := ~codes.isin(_EVENTS).to_numpy()).any():
        fault = (
            f"{table.source} has {text.iloc[unknown.argmax()]!r} in "
            f"{table.place(unknown.argmax(), name)}. An event is 1, true, yes or dead, and a "
            "censored time is 0, false, no or alive. "
        )
        raise ValueError(Advice(fault, settle))
    if codes.isin(_DEATHS).any() and codes.isin(_OTHER_EVENTS).any():
        raise ValueError(Advice(f"{has}, which may be two kinds of event. ", settle))
    return codes.map(_EVENTS).to_numpy(float)
