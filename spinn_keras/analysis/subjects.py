"""Which rows are of one subject, where the user has not said so."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from spinn_keras._utils.frames import Frame
from spinn_keras._utils.phrases import count, examples
from spinn_keras._utils.types import PerRow
from spinn_keras.analysis.near_copies import near_copies
from spinn_keras.families import Family
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.id_columns import FEWEST_IDS, id_codes, names_ids, repeated_ids
from spinn_keras.search.copies import as_numbers, joined, with_copies


def units_of(data: Data, family: Family, keep: Collection[Hashable] = ()) -> PerRow | None:
    """The groups of `data`, joined wherever rows are copies or share an ID.

    A column that is in `keep` is a feature, whatever its name.
    """
    labels = family.fold_labels(data.y) if family.target.holds_labels else None
    groups, ties = with_copies(data.X, data.groups), [near_copies(as_numbers(data.X))]
    if isinstance(data.X, Frame):
        ties += [] if data.X.index.is_unique else [id_codes(data.X.index)]
        # Whoever gives groups has said which column counts.
        if data.groups is None and (ids := repeated_ids(data.X, keep)) is not None:
            ties.append(id_codes(ids))
    for each in ties:
        groups = joined(groups, each if labels is None else _without_classes(each, labels))
    return groups


def _without_classes(ties: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rows that make up most of a class are that class, and no subject."""
    classes = pd.factorize(labels)[0]
    sizes = pd.Series(classes).groupby([ties, classes]).transform("size").to_numpy()
    is_class = (sizes > 1) & (sizes > np.bincount(classes)[classes] / 2)
    return np.where(is_class, ties.max() + 1 + np.arange(len(ties)), ties)


def refuse_shared_ids(training: pd.Index, test: pd.Index) -> None:
    """Numbers with no name such as `patient_id` may only count the rows of each table."""
    are_ids = all(ids.inferred_type == "string" or names_ids(ids.name) for ids in (training, test))
    if not are_ids or training.nunique() < FEWEST_IDS:
        return
    if len(shared := training.intersection(test).dropna().difference([""])):
        raise ValueError(
            f"The index of the test rows shares {count(len(shared), 'ID')} with that of the "
            f"training rows, so their score would flatter the model: {examples(shared)}."
        )
