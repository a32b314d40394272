"""Digests by which a search folder recognises its data, settings and code."""

import dataclasses
import dis
import functools
import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from .user_code import is_installed

_OBJECT_DEPTH = 2
_PANDAS = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
_DATA = (str, int, float, tuple, list, range, set, frozenset, Mapping, np.ndarray, np.generic)


def fingerprint(value: object) -> str:
    """A digest that is the same for an equal value in another process."""
    outline = json.dumps(_outline(value, _OBJECT_DEPTH, set()), sort_keys=True)
    return hashlib.sha256(outline.encode()).hexdigest()


def _outline(value: Any, depth: int, seen: set[object]) -> object:
    """What identifies `value`. Objects are followed `depth` levels down: deeper lie their
    locks, clocks and random states, which differ from run to run. `seen` is the code so far."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return [value.dtype.str, value.shape, digest.hexdigest()]
    if isinstance(value, csr_array):
        return _outline([value.shape, value.data, value.indices, value.indptr], depth, seen)
    if isinstance(value, _PANDAS):
        table = pd.DataFrame(value)
        columns = [table.index, *(column for _, column in table.items())]
        cells = [c.to_numpy() if c.dtype.kind in "biuf" else list(map(repr, c)) for c in columns]
        return _outline([list(map(repr, table.columns)), cells], depth, seen)
    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple | range | np.ndarray):
        return [isinstance(value, tuple), *(_outline(item, depth, seen) for item in value)]
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(_outline(item, 0, set(seen)), sort_keys=True) for item in value)
    if isinstance(value, Mapping):
        return {str(name): _outline(item, depth, seen) for name, item in value.items()}
    if isinstance(value, functools.partial):
        return _outline([value.func, value.args, value.keywords], depth, seen)
    if depth and inspect.ismethod(value):
        return _outline([value.__func__, value.__self__], depth, seen)
    if inspect.isfunction(value) or inspect.isclass(value):
        # The libraries that `build` calls count by name, so that an upgrade closes no folder.
        is_outermost = inspect.isfunction(value) and not seen
        if value in seen or (is_installed(value.__module__ or "") and not is_outermost):
            return value.__name__
        seen.add(value)
        parts = _class_parts(value) if inspect.isclass(value) else _function_parts(value)
        return _outline(parts, 1, seen)
    if inspect.iscode(value):
        return _outline([value.co_code.hex(), value.co_names, value.co_consts], 0, seen)
    if inspect.ismodule(value):
        return value.__name__
    attributes = getattr(value, "__dict__", {}) if depth else {}
    lasting = {name: item for name, item in attributes.items() if not name.endswith("uid")}
    return [_outline(type(value), 0, seen), _outline(lasting, depth - 1, seen)]


def _function_parts(function: FunctionType) -> list[object]:
    try:
        source: str | CodeType = inspect.getsource(function)
    except OSError:  # Typed at a prompt.
        source = function.__code__
    enclosed = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            enclosed.append(cell.cell_contents)
    names = sorted(set(_global_names(function.__code__)))
    used = _data_and_code({name: function.__globals__.get(name) for name in names})
    return [source, function.__defaults__, function.__kwdefaults__, enclosed, used]


def _class_parts(kind: type) -> list[object]:
    members = {
        name: item.fget if isinstance(item, property) else getattr(item, "__func__", item)
        for name, item in vars(kind).items()
        # Python adds some of these on first use.
        if inspect.isfunction(item) or not name.startswith("__")
    }
    return [kind.__name__, kind.__bases__, _data_and_code(members)]


def _global_names(code: CodeType) -> Iterator[str]:
    """Those of its comprehensions, inner functions and classes too."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _global_names(inner)


def _data_and_code(named: Mapping[str, object]) -> dict[str, object]:
    """Other objects, such as loggers and parsed options, change without changing a model."""
    return {
        name: item
        for name, item in named.items()
        if isinstance(item, (*_DATA, *_PANDAS, type, functools.partial))
        or inspect.isfunction(item)
        or dataclasses.is_dataclass(item)
    }
