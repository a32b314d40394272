"""Columns that name the subject of each row. This imports nothing slow."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from spinn_keras._utils.frames import Frame, as_dense
from spinn_keras.tables.cells import NUMBER, Pattern, names_subject

# A column with fewer labels holds sites, visits or the like.
FEWEST_IDS = 10
# The others may name a measurement too, and so never keep a column from being a feature.
_may_name_subject = names_subject | Pattern(rf"iid|pid|(subj|person|donor|animal|mouse){NUMBER}")


def names_ids(name: Hashable) -> bool:
    return isinstance(name, str) and _may_name_subject(name)


def repeated_ids(table: Frame, without: Collection[Hashable] = ()) -> pd.Series | None:
    """Of the columns that are named as IDs and have repeats, the one with the most labels."""
    named = table.loc[:, [names_ids(name) and name not in without for name in table.columns]]
    found = [
        column
        for _, column in as_dense(named).items()
        if FEWEST_IDS <= column.nunique() < column.count() and not _has_fractions(column)
    ]
    return max(found, key=pd.Series.nunique, default=None)


def id_codes(ids: pd.Series | pd.Index) -> np.ndarray:
    """A number for each ID, in any letter case. Each row that has none gets a number of its own."""
    labels = pd.Series(ids.to_flat_index() if isinstance(ids, pd.Index) else ids, dtype=object)
    labels = labels.map(lambda id: (id.strip().casefold() or None) if isinstance(id, str) else id)
    codes = pd.factorize(labels)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _has_fractions(column: pd.Series) -> bool:
    return bool((pd.to_numeric(column.astype(object), errors="coerce") % 1 > 0).any())
