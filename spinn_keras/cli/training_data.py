"""From a table on disk to the features and the target of a fit."""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from spinn_keras import tables


class TrainingData(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    classifies: bool


def read_training_data(options: argparse.Namespace) -> TrainingData:
    source = options.data
    table = tables.read_table(source)
    if options.id == options.target:
        raise ValueError(f"--id and --target both name the column {options.target!r}.")
    named = [name for name in (options.target, options.id) if name is not None]
    tables.require_columns(table, named, source)
    features = table.drop(columns=named)
    if features.columns.empty:
        raise ValueError(f"{source} has no feature columns beside {' and '.join(named)}.")
    if "" in features.columns:
        raise ValueError(
            f"Column {table.columns.get_loc('') + 1} of {source} has no name. "
            "If it names the rows, pass --id ''."
        )
    y, classifies = _read_target(table[options.target], options.task, source)
    try:
        return TrainingData(tables.numbers(features, source), y, classifies)
    except ValueError as error:
        first = features.iloc[:, 0]
        if options.id is None and pd.to_numeric(first, errors="coerce").isna().all():
            raise ValueError(f"{error} If it names the rows, pass --id {first.name}.") from error
        raise


def _read_target(cells: pd.Series, task: str, source: str) -> tuple[np.ndarray, bool]:
    missing = cells.map(tables.is_missing)
    if missing.any():
        raise ValueError(
            f"{source} has a missing value (NaN) in the target column {cells.name!r}, "
            f"line {missing.idxmax()}."
        )
    if cells.nunique() == 1:
        raise ValueError(
            f"The target {cells.name!r} has only one class or value, {cells.iloc[0]!r}, in its "
            f"{len(cells)} rows: there is nothing to predict."
        )
    # A stray word among numbers is a typing error, and must not turn them into classes.
    is_number = pd.to_numeric(cells, errors="coerce").notna()
    if task == "classification" or (task == "auto" and is_number.mean() < 0.5):
        return _labels(cells, all_numbers=is_number.all()), True
    values = tables.numbers(cells.to_frame(), source).to_numpy()[:, 0]
    distinct = np.unique(values)
    if task == "auto" and len(distinct) == 2:
        return _labels(cells, all_numbers=True), True
    if task == "auto" and len(distinct) <= 10 and (distinct == distinct.round()).all():
        warnings.warn(
            f"The target {cells.name!r} holds {len(distinct)} whole numbers, and is fitted as a "
            "regression. If they are classes, pass --task classification.",
            stacklevel=1,
        )
    return values, False


def _labels(cells: pd.Series, all_numbers: bool) -> np.ndarray:
    """The labels as written. Two spellings of what may be one class are refused."""
    spellings = cells.drop_duplicates()
    meanings = pd.to_numeric(spellings) if all_numbers else spellings.str.lower()
    # Single letters can differ by case alone, as alleles do.
    twins = spellings[meanings.duplicated(keep=False) & (all_numbers | (spellings.str.len() > 1))]
    if len(twins):
        alike = twins[meanings[twins.index] == meanings[twins.index[0]]]
        raise ValueError(
            f"The target {cells.name!r} has both {alike.iloc[0]!r} and {alike.iloc[1]!r} (line "
            f"{alike.index[1]}). Spell each class one way."
        )
    if len(spellings) > max(20, len(cells) // 2):
        raise ValueError(
            f"The target {cells.name!r} has {len(spellings)} different labels in {len(cells)} "
            "rows: too many to be classes."
        )
    return cells.to_numpy(dtype=str)
