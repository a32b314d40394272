"""From the columns that flags name to a family's `y`, and to the column beside it."""

import argparse
import re
import shlex
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from spinn_keras.cli import targets
from spinn_keras.families import FAMILIES
from spinn_keras.families.outcomes import Column
from spinn_keras.fitting.follow_up import Coding
from spinn_keras.tables.cells import as_label, case_twins
from spinn_keras.tables.numerals import parse_numbers
from spinn_keras.tables.samples import Samples
from spinn_keras.tables.table import count

# What PLINK, SPSS and many code books put for an unknown value.
_USUAL_CODES = [sign * int(digit * n) for sign in (1, -1) for digit in "98" for n in range(1, 6)]
_USUAL_CODES.remove(8)
_UNKNOWN = re.compile(
    r"unknown|unk|(not|un).?(known|reported|available|evaluable|assessed|recorded)", re.IGNORECASE
)
# A value that this many rows have is no stray in a thin tail.
_COMMON = 3
_FEW_VALUES = 10


def outcome_names(options: argparse.Namespace) -> list[str]:
    return options.target or list(filter(None, [options.time, options.event, options.entry]))


def asked_task(samples: Samples, options: argparse.Namespace) -> str:
    """The task that the flags or a target of words imply. It stays "auto" for one of numbers."""
    if options.target is None:
        return "survival"
    if len(options.target) > 1:
        return "regression"
    name = options.target[0]
    words = options.task == "auto" and targets.holds_words(samples.part_with(name), name)
    return "classification" if words else options.task


def columns_of(task: str, options: argparse.Namespace) -> tuple[Column, Column | None, str | None]:
    """What the target holds, and the family's side column with its name in the table, if any."""
    family = FAMILIES.get(task, FAMILIES["regression"])
    name = getattr(options, family.side.name) if family.side else None
    return family.target, family.side if name else None, name


def complete_rows(
    samples: Samples, task: str, options: argparse.Namespace, notes: list[str]
) -> Samples:
    """Leaves out the rows that lack the outcome, or the exposure or stratum."""
    (target, side, side_name), source = columns_of(task, options), samples.parts[0].source
    notes += samples.notes + samples.unmatched()
    needed = [("the target ", outcome_names(options), target)]
    needed += [("", [str(side_name)], side)] if side else []
    for role, names, column in needed:
        gaps = targets.gaps(samples, names, as_words=column.holds_labels)
        if column is target or not column.holds_labels:
            gaps |= _coded_as_missing(samples, names, options)
        listed = " or ".join(map(repr, names[:5]))
        if gaps.all():
            raise ValueError(f"Every row of {source} has a missing value in {role}{listed}.")
        if gaps.any():
            rows = count(gaps.sum(), "row")
            notes.append(f"Left out {rows} of {source} with no value of {listed}.")
        samples = samples.where(~gaps)
    return samples


def _coded_as_missing(
    samples: Samples, names: list[str], options: argparse.Namespace
) -> np.ndarray:
    """The rows with one of `--missing-codes`. Without that flag, a likely code is refused."""
    coded, codes = np.zeros(len(samples), bool), set(map(as_label, options.missing_codes or ()))
    for name in names:
        table = samples.part_with(name)
        text = table.text(name)
        labels = np.array([as_label(cell, table.marks.decimal) for cell in text], object)
        coded |= pd.Index(labels).isin(codes)
        values = parse_numbers(table.text(name).to_numpy(), table.marks)[0]
        if options.missing_codes is None and (code := _likely_code(values)) is not None:
            raise ValueError(
                f"{table.source} has {code} in {table.place((values == code).argmax(), name)}, "
                f"far from the other values. If it means unknown, pass --missing-codes {code}. If "
                "it is an outcome, pass --missing-codes with nothing after it."
            )
        # The events of a survival outcome have a check of their own.
        vague = text.str.fullmatch(_UNKNOWN).to_numpy(bool) & (options.target is not None)
        if options.missing_codes is None and vague.any() and text[~vague].nunique() > 1:
            word = text.iloc[vague.argmax()]
            raise ValueError(
                f"{table.source} has {word!r} in {table.place(vague.argmax(), name)}. If it is a "
                f"gap, pass --missing-codes {shlex.quote(word)}. If it is a class, pass "
                "--missing-codes with nothing after it."
            )
    return coded


def _likely_code(values: np.ndarray) -> int | None:
    """One such as -9 or 999 that lies well beyond all the values that are none."""
    known = values[np.isfinite(values)]
    for code in np.intersect1d(known, [*_USUAL_CODES, -1, 0]).astype(int).tolist():
        others, sizes = np.unique(known[~np.isin(known, [*_USUAL_CODES, code])], return_counts=True)
        low, high = others.min(initial=np.inf), others.max(initial=-np.inf)
        # Only beside a measurement that never comes near them are these two codes.
        if code in (-1, 0) and (len(others) <= _FEW_VALUES or low <= high - low):
            continue
        if not len(others) or (code < -1 and low >= 0):
            return code
        n_coded, n_nearest = (known == code).sum(), sizes[-1 if code > high else 0]
        # The thin tail of counts, or of changes, has stray small numbers.
        are_counts = len(others) > 2 and low <= 0 and not (others % 1).any()
        if are_counts and abs(code) < 10 and max(n_coded, n_nearest) < _COMMON:
            continue
        # A measurement may be far out once, but hardly twice on the very same number.
        margin = (high - low) / (4 if n_coded > 1 else 1)
        if max(low - code, code - high) > max(margin, 3, np.diff(others).max(initial=0)):
            return code
    return None


def read_outcome(
    samples: Samples,
    task: str,
    options: argparse.Namespace,
    causes: Sequence[Hashable] | None = None,
) -> tuple[np.ndarray | pd.DataFrame, str]:
    """`y`, and the task, which is no longer "auto".

    For rows other than the training rows, `causes` are those that these have names for.
    """
    names = outcome_names(options)
    if options.target is None:
        known = () if causes is None else causes or [options.event_value]
        coding = Coding(options.event_value, options.censored_value, known)
        return targets.survival(samples, names, coding), task
    if len(names) > 1:
        return samples.typed(names, numeric=names), task
    if task == "auto" or FAMILIES[task].target.holds_labels:
        return targets.single_target(samples, names[0], task)
    return read_column(samples, names[0], FAMILIES[task].target), task


def read_side(samples: Samples, task: str, options: argparse.Namespace) -> np.ndarray | None:
    _, side, name = columns_of(task, options)
    return read_column(samples, name, side) if side and name else None


def read_column(samples: Samples, name: str, column: Column) -> np.ndarray:
    """The values of the column `name`, which must all be what `column` describes."""
    table = samples.part_with(name)
    text = table.text(name)
    if column.holds_labels:
        values = np.array([as_label(cell, table.marks.decimal) for cell in text], dtype=str)
        if twins := case_twins(pd.unique(values).tolist()):
            raise ValueError(
                f"{table.source} has both {twins[0]!r} and {twins[1]!r} in {name!r}. Spell each "
                "label one way."
            )
        faults = targets.gaps(samples, [name], as_words=True)
    else:
        values = samples.typed([name], numeric=[name]).to_numpy()[:, 0]
        faults = column.faults(values)
    if faults.any():
        row = int(faults.argmax())
        raise ValueError(
            f"{table.source} has {text.iloc[row]!r} in {table.place(row, name)}, which must be "
            f"{column.rule}."
        )
    return values
