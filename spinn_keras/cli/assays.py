"""Several data files, each a block of features, joined by ID into one set of samples."""

import collections
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spinn_keras._utils.phrases import count, examples
from spinn_keras.tables.features import require_sure_key
from spinn_keras.tables.gathering import read_samples
from spinn_keras.tables.grid import Body
from spinn_keras.tables.reading import opened
from spinn_keras.tables.request import Request
from spinn_keras.tables.samples import Samples, near_miss
from spinn_keras.tables.table import Table

Blocks = Mapping[str, Sequence[str]]
_PACKINGS = (".gz", ".bz2", ".xz", ".zip", ".zst")


def read_assays(
    paths: Sequence[str], reading: Mapping[str, Any], trained: Blocks | None = None
) -> tuple[Samples, Blocks]:
    """`reading` has the arguments of a `Request`, and `trained` the blocks of a saved model.

    One file alone has no blocks. Of several, a name that two share gets its block's before it.
    """
    request = Request(**reading, is_shared=len(paths) > 1)
    features = {name for own in (trained or {}).values() for name in _bare(own)}
    with ExitStack() as stack:
        files = [stack.enter_context(opened(path, request)) for path in paths]
        if len(paths) == 1 and not trained:
            return read_samples(files[0], request), {}
        if request.labels:
            files.append(stack.enter_context(opened(request.labels, request)))
        read = _read_each(files, len(paths), reading, features)
    keys = (each.id_name for each in read[::-1] if each.parts[0].column_lines is None)
    id_name = reading["id"] or reading.get("usual_id") or next(keys, None)
    samples = _joined(read[: len(paths)], id_name)
    if reading["labels"]:
        samples = _with_labels(samples, read[-1], reading)
        samples = samples if reading.get("keep_unmatched") else samples.matched()
    blocks = _block_names(samples.parts, trained or {})
    parts = _told_apart(samples.parts, blocks, trained)
    columns = (part.columns.tolist() for part in parts)
    return dataclasses.replace(samples, parts=parts), dict(zip(blocks, columns, strict=True))


def _read_each(
    files: list[Body], n_assays: int, reading: Mapping[str, Any], features: set[str]
) -> list[Samples]:
    """The files that name the outcome go first: their IDs show which way the others lie."""
    given = reading.get("usual_id") if reading["id"] is None else reading["id"]
    named = features | {*_bare(reading["wanted"])}
    written = reading["written"] and [*reading["written"], *_bare(reading["written"])]
    options: dict[str, Any] = dict(
        reading, id=None, labels=None, labels_id=None, label_columns=None
    )
    read: dict[int, Samples] = {}
    ids: set[str] = set()
    keys = [given]
    order = sorted(range(len(files)), key=lambda n: (n < n_assays, not named & {*files[n].header}))
    for number in order:
        file, is_labels = files[number], number >= n_assays
        header = {name.casefold(): name for name in reversed(file.header)}
        own = [reading["labels_id"], *keys] if is_labels else keys
        key = next((header[k.casefold()] for k in own if k and k.casefold() in header), None)
        transpose = not (is_labels or named & {*file.header}) and (
            len(ids & {*file.header[1:]}) >= min(len(file.header) / 2, 3)
            or (key is None and bool(features or reading["transpose"]))
        )
        if is_implied := key is None and file.header[0] not in features:
            key = file.header[0]
        options |= {"transpose": transpose, "written": written}
        options["usual_id"] = None if transpose else key
        options["measure"] = None if is_labels else reading["measure"]
        options["keep_unmatched"] = is_labels or len(files) == 1
        options["listed"] = ids if len(files) > n_assays and not is_labels else None
        read[number] = samples = read_samples(file, Request(**options))
        if is_implied and not transpose and len(files) > 1 and key not in own:
            flag = "labels_id" if is_labels and given else "id"
            require_sure_key(samples.parts[0], file.header[0], flag)
        if samples.ids is None and len(files) > 1:
            fault = f"{samples.source} has no column of IDs to join by."
            raise ValueError(f"{fault} Name it with --id.")
        ids.update(() if samples.ids is None else samples.ids)
        keys.append(samples.id_name)
    return [read[number] for number in range(len(files))]


def _joined(assays: list[Samples], id_name: str | None) -> Samples:
    """A row for each ID of any file. A file that lacks it gives gaps."""
    if (first := assays[0].ids) is None:
        return assays[0]
    every = pd.concat([each.ids for each in assays]).drop_duplicates(ignore_index=True)
    parts = []
    for assay in assays:
        table, ids = assay.parts[0], pd.Series(assay.ids)
        table.require_distinct(ids)
        others = [id for each in assays if each is not assay for id in pd.Series(each.ids)]
        if others and not ids.isin(others).any():
            hint = near_miss(ids.tolist(), others)
            raise ValueError(
                f"{table.source} has no ID in common with the other data files. It has "
                f"{examples(ids, 3)}, and they {examples(others, 3)}.{hint}"
            )
        rows = pd.Index(ids).get_indexer(every)
        if table.column_lines is None:
            table = table.only(table.columns != assay.id_name)
        if len(lacking := every[rows < 0]):
            lack = f"{table.source} lacks {count(len(lacking), 'sample')}"
            table = table.noting(f"{lack}, kept with gaps for its features: {examples(lacking)}.")
        parts.append(table.aligned(rows))
    return Samples(tuple(parts), every.rename(id_name or first.name))


def _with_labels(samples: Samples, labels: Samples, reading: Mapping[str, Any]) -> Samples:
    table, key, first = labels.parts[0], str(labels.id_name), samples.parts[0]
    if reading["label_columns"] is not None:
        labels.require(reading["label_columns"])
        wanted = [key, *reading["label_columns"], *reading["wanted"], *_bare(reading["wanted"])]
        table = table.only(table.columns.isin(wanted))
    # A name that the labels share with a data file is told apart later.
    no_columns = first.only(np.zeros(first.cells.shape[1], bool))
    joined = Samples((no_columns,), samples.ids).joined(table, key)
    return dataclasses.replace(joined, parts=(*samples.parts, joined.parts[-1]))


def _block_names(parts: Sequence[Table], trained: Blocks) -> list[str]:
    """A file is named by its stem, or as the trained block whose features it has."""

    def likeness(part: Table, block: str) -> float:
        own, theirs = set(part.columns.tolist()), set(_bare(trained[block]))
        return len(own & theirs) / len(own | theirs)

    names = []
    for part in parts:
        path = Path(part.source)
        stem = Path(path.stem).stem if path.suffix.lower() in _PACKINGS else path.stem
        alike = [block for block in trained if likeness(part, block) > 0.1]
        nearest = max(alike, key=lambda block: likeness(part, block), default=stem)
        names.append(stem if stem in trained else nearest)
    for name in (name for name, times in collections.Counter(names).items() if times > 1):
        twins = " and ".join(p.source for p, own in zip(parts, names, strict=True) if own == name)
        raise ValueError(f"{twins} would both be the block {name!r}. Name each file by its block.")
    return names


def _told_apart(
    parts: Sequence[Table], blocks: list[str], trained: Blocks | None
) -> tuple[Table, ...]:
    uses = collections.Counter(name for part in parts for name in part.columns.tolist())
    known = {name for own in (trained or {}).values() for name in own}

    def renamed(part: Table, block: str) -> Table:
        names = {name: f"{block}:{name}" for name in part.columns.tolist()}
        return part.respelled(
            {
                name: new
                for name, new in names.items()
                if new in known or (uses[name] > 1 and name not in (trained or {}).get(block, ()))
            }
        )

    return tuple(map(renamed, parts, blocks))


def _bare(names: Collection[str | None]) -> list[str]:
    """Each name as it is, and without the block's name that it may have got."""
    return [each for name in names if name for each in {name, name.partition(":")[2] or name}]
