"""What an analyst should hear about the features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spinn_keras._utils.frames import is_sparse
from spinn_keras.tables.cells import SHORT_DATE, looks_like_date
from spinn_keras.tables.table import count, examples


def category_names(X: pd.DataFrame) -> list[str]:
    return [name for name, dtype in X.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]


def count_gaps(X: pd.DataFrame) -> np.ndarray:
    """In each column. pandas would fill a sparse one to count."""
    if not is_sparse(X).any():
        return np.count_nonzero(X.isna().to_numpy(), axis=0)
    arrays = (column.array for _, column in X.items())
    return np.array([pd.isna(getattr(array, "sp_values", array)).sum() for array in arrays])


def describe_gaps(X: pd.DataFrame, source: str) -> list[str]:
    gaps = count_gaps(X)
    if not gaps.any():
        return []
    return [
        f"{source} has {count(gaps.sum(), 'missing cell')}, in "
        f"{count(len(gaps[gaps > 0]), 'feature')}; the most, {gaps.max():,} of "
        f"{count(len(X), 'row')}, in {X.columns[gaps.argmax()]!r}."
    ]


def describe_categories(X: pd.DataFrame) -> list[str]:
    names = category_names(X)
    listed = [f"{name} ({examples(X[name].cat.categories, 4)})" for name in names[:10]]
    more = f"; and {len(names) - 10:,} more columns" if len(names) > 10 else ""
    return [f"Read as categories: {'; '.join(listed)}{more}."] if names else []


def describe_dates(names: Sequence[str]) -> list[str]:
    """Where most of the names are dates, they are meant to be."""
    dates = [name for name in names if SHORT_DATE.fullmatch(name) or looks_like_date(name)]
    finding = (
        f"Excel seems to have turned the names of {count(len(dates), 'feature')} into dates, as it "
        f"does MARCH1 and SEPT2: {examples(dates)}. Take the names from the original file."
    )
    return [finding] if 0 < len(dates) <= len(names) / 2 else []
