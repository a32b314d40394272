"""What an analyst should hear about the features, and the groups that a file puts them in."""

from collections.abc import Sequence

import pandas as pd

from spinn_keras.tables.cells import is_missing, is_name_turned_date
from spinn_keras.tables.formats import FilePath
from spinn_keras.tables.reading import Reader
from spinn_keras.tables.table import count, examples, suggestion


def category_names(X: pd.DataFrame) -> list[str]:
    return [name for name, dtype in X.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]


def describe_gaps(X: pd.DataFrame, source: str) -> list[str]:
    gaps = len(X) - X.count().to_numpy()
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
    dates = list(filter(is_name_turned_date, names))
    finding = (
        f"Excel seems to have turned the names of {count(len(dates), 'feature')} into dates, as it "
        f"does MARCH1 and SEPT2: {examples(dates)}. Take the names from the original file."
    )
    return [finding] if 0 < len(dates) <= len(names) / 2 else []


def read_feature_groups(
    path: FilePath, features: Sequence[str], encoding: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """The group of each feature that the file lists, and notes on the names that are none."""
    table, known = Reader(iter(()), encoding=encoding).table(path), set(features)
    header = table.cells.columns
    if len(header) != 2:
        raise ValueError(
            f"{path} needs two columns, a feature and its group. It has {len(header)}."
        )
    pairs = list(zip(table.text(header[0]), table.text(header[1]), strict=True))
    if header[0] in known:  # There is no header.
        pairs.insert(0, (header[0], header[0] if table.repeated else header[1]))
    groups: dict[str, str] = {}
    for name, group in pairs:
        if name in known and not is_missing(group) and groups.setdefault(name, group) != group:
            raise ValueError(
                f"{path} puts {name!r} in both {groups[name]!r} and {group!r}. Choose one."
            )
    unknown = [name for name, _ in pairs if name not in known]
    listed = f"{examples(unknown)}.{suggestion(unknown[0], known - set(groups))}" if unknown else ""
    if not groups:
        raise ValueError(
            f"{path} gives no feature a group. Its first column has {listed or 'none'}"
        )
    note = f"Ignored {count(len(unknown), 'name')} in {path} that no feature has: {listed}"
    return groups, [note] if unknown else []
