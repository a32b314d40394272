"""Checks of the estimators' arguments, with errors that say what was expected."""

import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import NoReturn, TypeVar

import numpy as np

T = TypeVar("T")


def refuse(name: str, expected: str, value: object) -> NoReturn:
    raise ValueError(f"`{name}` must be {expected}. Received: {value!r}")


def number(name: str, value: object, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        refuse(name, "a finite number", value)
    if not 0 <= float(value) <= most:
        refuse(name, "at least 0" if most == math.inf else f"from 0 to {most:g}", value)
    return float(value)


def count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        refuse(name, f"a whole number of at least {least}", value)
    return int(value)


def option(name: str, value: object, options: Collection[T]) -> T:
    if not isinstance(value, str | int | np.bool_) or value not in options:
        refuse(name, "one of " + ", ".join(map(repr, options)), value)
    return next(known for known in options if known == value)


def widths(name: str, value: object) -> tuple[int, ...]:
    layers = value if isinstance(value, tuple) else (value,)
    return tuple(count(name, width) for width in layers)


def choices(name: str, value: object, check: Callable[[str, object], T]) -> tuple[T, ...] | None:
    """The distinct values to search, from one value or a list; `None` for `"auto"`."""
    if isinstance(value, str) and value == "auto":
        return None
    # A tuple of widths is one deeper network.
    if isinstance(value, list | range) or (isinstance(value, tuple) and check is not widths):
        values = list(value)
    else:
        values = np.atleast_1d(value).tolist() if isinstance(value, np.ndarray) else [value]
    if not values:
        refuse(name, 'one value, a list of values or "auto"', value)
    return tuple(dict.fromkeys(check(name, each) for each in values))
