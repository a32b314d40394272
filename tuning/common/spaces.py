"""Search spaces. Both tuners read Tune's notation, and lists need no Ray."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Config = dict[str, Any]
Space = Mapping[str, Any]


@dataclass(frozen=True)
class Range:
    """The numbers from `lower` to `upper`, both included, or the multiples of `step` among them."""

    lower: float
    upper: float
    logarithmic: bool = False
    step: float | None = None
    integer: bool = False

    def nearest(self, value: float) -> float:
        value = round(value / self.step) * self.step if self.step else value
        value = min(max(value, self.lower), self.upper)
        return round(value) if self.integer else float(value)


# Ranges that suit standardised data.
DEFAULT_SPACE: Space = {
    "strength": Range(1e-3, 0.3, logarithmic=True),
    "group_ratio": Range(0.0, 1.0),
    "ridge": Range(3e-4, 0.1, logarithmic=True),
    "hidden_units": [(4,), (8,), (16,), (32,), (16, 16)],
}


def is_tunes(entry: object, kind: str = "Domain") -> bool:
    """Whether it is of that class of Tune's. Whoever made one has imported Ray."""
    return isinstance(entry, getattr(sys.modules.get("ray.tune.search.sample"), kind, ()))


def choices_of(entry: Any) -> list[Any] | None:
    """The values of a list, a `tune.choice` or a `tune.grid_search`; otherwise `None`."""
    if is_tunes(entry, "Categorical"):
        return list(entry.categories)
    if isinstance(entry, Mapping) and set(entry) == {"grid_search"}:
        return list(entry["grid_search"])
    return list(entry) if isinstance(entry, list | range | np.ndarray) else None


def range_of(name: str, domain: Any) -> Range:
    """The values that Tune draws from a distribution."""
    integer = is_tunes(domain, "Integer")
    if not (integer or is_tunes(domain, "Float")) or not np.isfinite(domain.upper - domain.lower):
        raise ValueError(f"This search needs a bounded range or a list of choices for `{name}`.")
    lower, upper, sampler, step = domain.lower, domain.upper, domain.get_sampler(), None
    if is_tunes(sampler, "Quantized"):
        sampler, step = sampler.get_sampler(), sampler.q
    if integer and step in (None, 1):
        upper -= 1
    elif integer and step:  # Tune counts steps from 0, and includes the upper end.
        lower, upper = math.ceil(lower / step) * step, upper // step * step
    return Range(lower, upper, is_tunes(sampler, "LogUniform"), step, integer)


def normalised(space: Space, choice: Callable[[list[Any]], object]) -> Config:
    """`space` with each set of choices as a `choice`, or as its value if it has only one."""
    entries = dict(space)
    for name, entry in space.items():
        choices = choices_of(entry)
        if choices == []:
            raise ValueError(f"The search space has no value for `{name}`.")
        if _hides_a_distribution(entry if isinstance(entry, tuple) else choices):
            raise ValueError(
                f"`{name}` has a distribution inside a tuple or a list. List whole values, such "
                "as [(8,), (16, 16)], or give the distribution an entry of its own."
            )
        if choices is not None:
            entries[name] = choice(choices) if len(choices) > 1 else choices[0]
        elif isinstance(entry, Mapping):
            entries[name] = normalised(entry, choice)
    return entries


def _hides_a_distribution(entry: object) -> bool:
    if isinstance(entry, Mapping):
        return "grid_search" in entry or _hides_a_distribution(list(entry.values()))
    if isinstance(entry, list | tuple):
        return any(map(_hides_a_distribution, entry))
    return is_tunes(entry)
