"""Configs and results as JSON that gives them back exactly."""

import base64
import dataclasses
import io
import json
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any, get_args, get_type_hints

import numpy as np

# `np.load` parses a header with `ast`, which in some releases of Python 3.11 is not thread-safe.
_PARSING = threading.Lock()


def encode(value: object) -> str:
    """JSON for plain data, tuples, arrays and dataclasses of them."""
    return json.dumps(_tagged(value), sort_keys=True)


def decode(text: str, kind: Any = None) -> Any:
    """The inverse of `encode`. It builds only the dataclasses in `kind`, and unpickles nothing."""
    known = _classes_in(kind)

    def untag(entry: dict[str, Any]) -> object:
        if "$tuple" in entry:
            return tuple(entry["$tuple"])
        if "$array" in entry:
            return np.load(io.BytesIO(base64.b64decode(entry["$array"])), allow_pickle=False)
        return known[entry.pop("$class")](**entry) if "$class" in entry else entry

    with _PARSING:
        return json.loads(text, object_hook=untag)


def fields_of(instance: Any) -> dict[str, Any]:
    """The arguments that a dataclass was made with. Caches are not among them."""
    return {f.name: getattr(instance, f.name) for f in dataclasses.fields(instance) if f.init}


@cache
def _classes_in(kind: Any) -> dict[str, Any]:
    """By name, the dataclasses that an annotation holds, however deep."""
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        found, parts = {kind.__name__: kind}, tuple(get_type_hints(kind).values())
    else:
        found, parts = {}, get_args(kind)
    return found | {name: each for part in parts for name, each in _classes_in(part).items()}


def _tagged(value: object) -> Any:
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
