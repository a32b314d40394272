"""The file of `--feature-groups`."""

from collections.abc import Sequence

from spinn_keras._utils.phrases import count, examples, suggestion
from spinn_keras.tables.cells import is_missing
from spinn_keras.tables.reading import read_labels
from spinn_keras.tables.request import FilePath, Request


def read_feature_groups(
    path: FilePath, features: Sequence[str], encoding: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """The group of each feature that the file lists, and notes on the names that are none."""
    table, known = read_labels(path, Request(encoding=encoding)), set(features)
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
