"""From the columns that flags name to a family's `y`, and to the column beside it."""

import argparse
import shlex
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from spinn_keras._utils.frames import as_dense
from spinn_keras._utils.phrases import count
from spinn_keras.cli import targets
from spinn_keras.families import FAMILIES
from spinn_keras.families.missing_codes import likely_code
from spinn_keras.families.outcomes import Column
from spinn_keras.fitting.follow_up import Coding
from spinn_keras.tables.cells import as_label, case_twins
from spinn_keras.tables.numerals import parse_numbers
from spinn_keras.tables.samples import Samples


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
            gaps |= _coded_as_missing(samples, names, column, options)
        listed = " or ".join(map(repr, names[:5]))
        if gaps.all():
            raise ValueError(f"Every row of {source} has a missing value in {role}{listed}.")
        if gaps.any():
            rows = count(gaps.sum(), "row")
            notes.append(f"Left out {rows} of {source} with no value of {listed}.")
        samples = samples.where(~gaps)
    return samples


def _coded_as_missing(
    samples: Samples, names: list[str], column: Column, options: argparse.Namespace
) -> np.ndarray:
    """The rows with one of `--missing-codes`. Without that flag, a likely code is refused."""
    coded, codes = np.zeros(len(samples), bool), set(map(as_label, options.missing_codes or ()))
    for name in names:
        table = samples.part_with(name)
        text = table.text(name)
        labels = np.array([as_label(cell, table.marks.decimal) for cell in text], object)
        coded |= pd.Index(labels).isin(codes)
        values = parse_numbers(text.to_numpy(), table.marks)[0]
        # The events of a survival outcome have a check of their own for words.
        words = text if options.target else text[:0]
        found = likely_code(values, words, column.holds_counts)
        if found and options.missing_codes is None:
            code, row = found
            far = "" if isinstance(code, str) else ", far from the other values"
            raise ValueError(
                f"{table.source} has {code!r} in {table.place(row, name)}{far}. If it means "
                f"unknown, pass --missing-codes {shlex.quote(str(code))}. If it is an outcome, "
                "pass --missing-codes with nothing after it."
            )
    return coded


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
        return as_dense(samples.known(names)), task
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
        values = samples.known([name]).to_numpy()[:, 0]
        faults = column.faults(values)
    if faults.any():
        row = int(faults.argmax())
        raise ValueError(
            f"{table.source} has {text.iloc[row]!r} in {table.place(row, name)}, which must be "
            f"{column.rule}."
        )
    return values
