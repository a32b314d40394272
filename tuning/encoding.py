"""Configs and results as JSON that gives them back exactly, and fingerprints of a search."""

import base64
import dataclasses
import dis
import functools
import hashlib
import inspect
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .user_code import is_installed

_OBJECT_DEPTH = 2
_DATA = (str, int, float, tuple, list, range, set, frozenset, Mapping, np.ndarray, np.generic)


def encode(value: Any) -> str:
    """JSON for plain data, tuples, arrays and dataclasses of them."""
    return json.dumps(_tagged(value), sort_keys=True)


def decode(text: str, classes: Iterable[type] = ()) -> Any:
    """The inverse of `encode`. It builds no class but `classes`, and unpickles nothing."""
    known = {kind.__name__: kind for kind in classes}

    def untag(entry: dict[str, Any]) -> Any:
        if "$tuple" in entry:
            return tuple(entry["$tuple"])
        if "$array" in entry:
            return np.load(io.BytesIO(base64.b64decode(entry["$array"])), allow_pickle=False)
        return known[entry.pop("$class")](**entry) if "$class" in entry else entry

    return json.loads(text, object_hook=untag)


def fields_of(instance: Any) -> dict[str, Any]:
    """The arguments that a dataclass was made with. Caches are not among them."""
    return {f.name: getattr(instance, f.name) for f in dataclasses.fields(instance) if f.init}


def fingerprint(value: Any) -> str:
    """A digest that is the same for an equal value in another process."""
    outline = json.dumps(_outline(value, _OBJECT_DEPTH, set()), sort_keys=True)
    return hashlib.sha256(outline.encode()).hexdigest()


def _tagged(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": _tagged(list(value))}
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):  # JSON would make strings of them.
            raise ValueError(f"The keys of a searched dict must be strings. Received: {value!r}")
        return {name: _tagged(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return {"$array": base64.b64encode(file.getvalue()).decode()}
    if dataclasses.is_dataclass(value):
        return {"$class": type(value).__name__, **_tagged(fields_of(value))}
    raise ValueError(
        "A searched value must be a number, a string, None, or a tuple, list or dict of them. "
        f"Received: {value!r}"
    )


def _outline(value: Any, depth: int, seen: set[Any]) -> Any:
    """What identifies `value`. Objects are followed `depth` levels down: deeper lie their
    locks, clocks and random states, which differ from run to run. `seen` is the code so far."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return [value.dtype.str, value.shape, digest.hexdigest()]
    if isinstance(value, csr_array):
        return _outline([value.shape, value.data, value.indices, value.indptr], depth, seen)
    if value is None or isinstance(value, str | int | float | np.generic):
        return _tagged(value)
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


def _function_parts(function: Any) -> list[Any]:
    try:
        source = inspect.getsource(function)
    except OSError:  # Typed at a prompt.
        source = function.__code__
    enclosed = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            enclosed.append(cell.cell_contents)
    names = sorted(set(_global_names(function.__code__)))
    used = _data_and_code({name: function.__globals__.get(name) for name in names})
    return [source, function.__defaults__, function.__kwdefaults__, enclosed, used]


def _class_parts(kind: type) -> list[Any]:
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


def _data_and_code(named: Mapping[str, Any]) -> dict[str, Any]:
    """Other objects, such as loggers and parsed options, change without changing a model."""
    return {
        name: item
        for name, item in named.items()
        if isinstance(item, (*_DATA, type, functools.partial))
        or inspect.isfunction(item)
        or dataclasses.is_dataclass(item)
    }
