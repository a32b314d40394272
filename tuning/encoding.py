"""Configs and results as JSON that gives them back exactly, and fingerprints of a search."""

import base64
import dataclasses
import functools
import hashlib
import inspect
import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_OBJECT_DEPTH = 2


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
    outline = json.dumps(_outline(value, _OBJECT_DEPTH), sort_keys=True)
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


def _outline(value: Any, depth: int) -> Any:
    """What identifies `value`. Objects are followed `depth` levels down: deeper lie their
    locks, clocks and random states, which differ from run to run."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return [value.dtype.str, value.shape, digest.hexdigest()]
    if value is None or isinstance(value, str | int | float | np.generic):
        return _tagged(value)
    if isinstance(value, list | tuple | range | np.ndarray):
        return [isinstance(value, tuple), *(_outline(item, depth) for item in value)]
    if isinstance(value, Mapping):
        return {str(name): _outline(item, depth) for name, item in value.items()}
    if isinstance(value, functools.partial):
        return _outline([value.func, value.args, value.keywords], depth)
    if depth and inspect.ismethod(value):
        return _outline([value.__func__, value.__self__], depth)
    if depth and inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        constants = {
            name: item
            for name, item in used.globals.items()
            if isinstance(item, str | int | float | tuple) or inspect.isfunction(item)
        }
        context = [value.__defaults__, value.__kwdefaults__, used.nonlocals, constants]
        return [_source(value), _outline(context, depth - 1)]
    if inspect.ismodule(value) or inspect.isclass(value):
        return value.__name__
    attributes = getattr(value, "__dict__", {}) if depth else {}
    lasting = {name: item for name, item in attributes.items() if not name.endswith("uid")}
    return [type(value).__name__, _outline(lasting, depth - 1)]


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # Typed at a prompt.
        constants = [each for each in function.__code__.co_consts if not inspect.iscode(each)]
        return repr([function.__code__.co_code, function.__code__.co_names, constants])
