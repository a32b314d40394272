"""From tables on disk to the features and the target of a fit."""

import argparse
import dataclasses
import os
import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spinn_keras._utils.frames import Frame, is_category
from spinn_keras._utils.phrases import count, examples
from spinn_keras.cli import outcome_columns, targets
from spinn_keras.cli.assays import Blocks, read_assays
from spinn_keras.cli.data_flags import RECORDED_FLAGS, SIDE_FLAGS, reading_options
from spinn_keras.cli.feature_groups import read_feature_groups
from spinn_keras.cli.main import with_flags
from spinn_keras.cli.outcome_columns import outcome_names
from spinn_keras.families import FAMILIES
from spinn_keras.families.survival import CENSORED, causes_of
from spinn_keras.fitting.id_columns import id_codes, names_ids, repeated_ids
from spinn_keras.tables import features
from spinn_keras.tables.cells import case_twins
from spinn_keras.tables.samples import Samples


class HeldOutData(NamedTuple):
    X: Frame
    y: np.ndarray | pd.DataFrame
    groups: np.ndarray | None
    side: np.ndarray | None


class TrainingData(NamedTuple):
    X: Frame
    y: np.ndarray | pd.DataFrame
    task: str
    groups: np.ndarray | None
    keep: list[str]
    feature_groups: dict[str, str] | None
    test: HeldOutData | None
    columns: dict[str, Any]
    notes: list[str]
    cautions: list[str]
    side: np.ndarray | None
    n_left_out: int
    blocks: Blocks


def read_training_data(options: argparse.Namespace) -> TrainingData:
    """`options` are those of `data_flags.add_training_flags`, after `data_flags.check`."""
    samples, blocks = read_assays(options.data, reading_options(options))
    _check_roles(samples, options)
    held_out = None
    if options.test is not None:
        reading = reading_options(options)
        # A column of words here may hold only numbers there, and they are labels all the same.
        for types in (part.cells.dtypes for part in samples.parts):
            reading["written"] += [name for name, dtype in types.items() if dtype.kind == "O"]
        held_out, _ = read_assays(options.test, reading, blocks)
        # One labels file serves both tables, so neither misses the IDs of the other.
        tested = set() if held_out.ids is None else set(held_out.ids)
        unused = tuple(id for id in samples.without_data if id not in tested)
        samples = dataclasses.replace(samples, without_data=unused)
        held_out = dataclasses.replace(held_out, without_data=())

    outcomes, task = outcome_names(options), outcome_columns.asked_task(samples, options)
    notes: list[str] = []
    n_read = len(samples) + len(samples.without_labels) + len(samples.without_data)
    n_read += samples.parts[0].n_empty * (options.labels is None)
    samples = outcome_columns.complete_rows(samples, task, options, notes)
    for name in options.target or []:
        targets.require_variety(samples, name)
    y, task = outcome_columns.read_outcome(samples, task, options)
    side = outcome_columns.read_side(samples, task, options)
    if causes := causes_of(y):
        n_censored = int(np.sum(y["event"] == CENSORED))
        notes.append(
            f"The event is {causes[0]!r}, and {count(n_censored, 'row')} are censored. Taken to "
            f"compete with it: {examples(causes[1:], 10)}."
        )

    X = _read_features(samples, options, notes)
    cautions = features.describe_dates(X.columns)
    notes = [with_flags(sentence) for sentence in notes]
    for sentence in cautions:
        warnings.warn(sentence, stacklevel=1)
    feature_groups = None
    if options.feature_groups is not None:
        feature_groups, unknown = read_feature_groups(
            options.feature_groups, list(X), options.encoding
        )
        notes += unknown
    columns = {
        "target": outcomes[0] if len(outcomes) == 1 else options.target,
        "id": samples.id_name,
        **{name: getattr(options, name) for name in RECORDED_FLAGS},
        **_side_columns(options),
    }
    groups, keep = read_groups(samples, options.group_by), list(dict.fromkeys(options.keep))
    if groups is None:
        groups = _subjects(samples, options, notes)
    data = TrainingData(
        X,
        y,
        task,
        groups,
        keep,
        feature_groups,
        None,
        columns,
        notes,
        cautions,
        side,
        n_read - len(X),
        _blocks_among(blocks, set(X.columns.tolist())),
    )
    if held_out is None:
        return data
    test = _read_test(held_out, data, samples.ids, options)
    n_lost = len(held_out) + len(held_out.without_labels) - len(test.X)
    return data._replace(test=test, n_left_out=data.n_left_out + n_lost)


def _subjects(samples: Samples, options: argparse.Namespace, notes: list[str]) -> np.ndarray | None:
    """From a column such as `patient_id` that has repeats, whether it is a feature or dropped."""
    others = [*outcome_names(options), *_side_columns(options).values(), *options.keep]
    names = [name for name in filter(names_ids, samples.names) if name not in others]
    texts = {name: samples.part_with(name).text(name).to_numpy() for name in names}
    known = {
        name: pd.Series(texts[name]).mask(targets.gaps(samples, [name], True)) for name in names
    }
    if (ids := repeated_ids(pd.DataFrame(known))) is None:
        return None
    codes = id_codes(ids)
    notes.append(
        f"Rows with the same {ids.name!r} stay together in every split. It has "
        f"{len(set(codes)):,} labels. For another column, pass --group-by."
    )
    # A row with no ID is a group of its own.
    labels = ids.fillna(pd.Series([f"unknown {code}" for code in codes]))
    return labels.groupby(codes).transform("first").to_numpy(str)


def _blocks_among(blocks: Blocks, features: set[str]) -> Blocks:
    among = {block: [name for name in own if name in features] for block, own in blocks.items()}
    return {block: own for block, own in among.items() if own}


def _side_columns(options: argparse.Namespace) -> dict[str, str]:
    return {flag: name for flag in SIDE_FLAGS if (name := getattr(options, flag)) is not None}


def _check_roles(samples: Samples, options: argparse.Namespace) -> None:
    roles = [("--id", samples.id_name), ("--time", options.time), ("--event", options.event)]
    roles += [("--entry", options.entry)]
    roles += [("--target", name) for name in options.target or []]
    roles += [(f"--{flag}", name) for flag, name in _side_columns(options).items()]
    roles += [("--group-by", options.group_by)]
    for flag in ("drop", "keep", "categorical"):
        roles += [(f"--{flag}", name) for name in dict.fromkeys(getattr(options, flag))]
    named = [(flag, name) for flag, name in roles if name is not None]
    compatible = [{"--group-by", other} for other in ("--id", "--drop", "--strata")]
    compatible.append({"--keep", "--categorical"})
    first: dict[str, str] = {}
    for flag, name in named:
        if name in first and {first[name], flag} not in compatible:
            raise ValueError(f"{first[name]} and {flag} both name the column {name!r}.")
        first[name] = flag
    samples.require([name for name in first if name != samples.id_name])


def _read_features(samples: Samples, options: argparse.Namespace, notes: list[str]) -> Frame:
    others = [*outcome_names(options), *_side_columns(options).values(), options.group_by]
    asked_for = [*options.keep, *options.categorical, *(options.label_columns or ())]
    chosen, left_out = samples.features([*others, *options.drop], asked_for)
    notes += left_out
    X = chosen.typed(options.categorical)
    is_empty = X.count().to_numpy() == 0
    empty = X.columns[is_empty]
    if len(kept := empty.intersection(options.keep)):
        raise ValueError(f"--keep names {kept[0]!r}, which has no values.")
    if len(empty):
        notes.append(f"Left out {count(len(empty), 'column')} with no values: {examples(empty)}.")
        X = X.loc[:, ~is_empty]
    if X.columns.empty:
        present = examples(samples.names)
        raise ValueError(f"{samples.source} has no feature columns beside {present}.")
    notes += features.describe_gaps(X, "The training set") + features.describe_categories(X)
    return X.set_axis(row_names(samples))


def row_names(samples: Samples) -> pd.Index:
    """The IDs, or else where each row is in its file."""
    table = samples.parts[0]
    return (
        table.cells.index.rename(table.row_word) if samples.ids is None else pd.Index(samples.ids)
    )


def read_groups(samples: Samples, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    if samples.ids is not None and name not in samples.names:
        return samples.ids.to_numpy(dtype=str)
    table = samples.part_with(name)
    if (gaps := targets.gaps(samples, [name], as_words=True)).any():
        raise ValueError(
            f"{table.source} has a missing value in {table.place(int(gaps.argmax()), name)}. "
            "--group-by needs a label in every row."
        )
    if twins := case_twins(table.text(name).unique().tolist()):
        raise ValueError(
            f"{table.source} has both {twins[0]!r} and {twins[1]!r} in {name!r}. Spell each "
            "--group-by label one way."
        )
    return table.text(name).to_numpy(dtype=str)


def _read_test(
    samples: Samples, training: TrainingData, ids: pd.Series | None, options: argparse.Namespace
) -> HeldOutData:
    if any(os.path.samefile(*pair) for pair in product(options.test, options.data)):
        raise ValueError("--test names the training table. It needs rows that the fit never sees.")
    outcomes, names = outcome_names(options), training.X.columns.tolist()
    grouping = [] if options.group_by in (None, samples.id_name) else [options.group_by]
    samples.require([*outcomes, *_side_columns(options).values(), *grouping, *names], trained=names)
    samples = outcome_columns.complete_rows(samples, training.task, options, training.notes)
    groups = read_groups(samples, options.group_by)
    pairs = ("ID", ids, samples.ids), (f"{options.group_by!r} label", training.groups, groups)
    for what, trained, tested in pairs:
        if trained is None or tested is None:
            continue
        if shared := sorted(set(trained.tolist()) & set(tested.tolist()) - {""}):
            raise ValueError(
                f"{options.test[0]} shares {count(len(shared), what)} with the training rows, so "
                f"its score would flatter the model: {examples(shared)}."
            )
    if FAMILIES[training.task].target.holds_labels:
        y = targets.known_classes(samples, outcomes[0], np.unique(training.y).tolist())
    else:
        y, _ = outcome_columns.read_outcome(samples, training.task, options, causes_of(training.y))
    known = {
        name: training.X[name].cat.categories
        for name in training.X.columns[is_category(training.X)]
    }
    X = samples.known(names, known)
    training.notes.extend(features.describe_gaps(X, "The test set"))
    return HeldOutData(
        X.set_axis(row_names(samples)),
        y,
        groups,
        outcome_columns.read_side(samples, training.task, options),
    )
