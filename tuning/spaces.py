"""Search spaces, in Tune's notation. Ray Tune and KerasTuner read the same ones."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search.sample import Categorical, Domain, Float, Integer, LogUniform, Quantized
from ray.tune.search.variant_generator import generate_variants

from .messages import Config


def default_space() -> dict[str, Any]:
    """Ranges that suit standardised data."""
    return {
        "strength": tune.loguniform(1e-3, 0.3),
        "group_ratio": tune.uniform(0.0, 1.0),
        "ridge": tune.loguniform(3e-4, 0.1),
        "hidden_units": [(4,), (8,), (16,), (32,), (16, 16)],
    }


def choices_of(entry: Any) -> list[Any] | None:
    """The values of a list, a `tune.choice` or a `tune.grid_search`; otherwise `None`."""
    if isinstance(entry, Categorical):
        return list(entry.categories)
    if isinstance(entry, Mapping) and set(entry) == {"grid_search"}:
        return list(entry["grid_search"])
    return list(entry) if isinstance(entry, list | range | np.ndarray) else None


def normalised(space: Mapping[str, Any]) -> dict[str, Any]:
    """`space` with each set of choices as a `tune.choice`, or as its value if it has only one."""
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
            entries[name] = tune.choice(choices) if len(choices) > 1 else choices[0]
        elif isinstance(entry, Mapping):
            entries[name] = normalised(entry)
    return entries


def distributions(space: Mapping[str, Any]) -> dict[str, Domain]:
    """The entries of a normalised space that vary. Nested names are joined by a slash."""
    found = {}
    for name, entry in space.items():
        if isinstance(entry, Domain):
            found[name] = entry
        elif isinstance(entry, Mapping):
            found |= {f"{name}/{inner}": each for inner, each in distributions(entry).items()}
    return found


def merged(config: Config, changes: Mapping[str, Any]) -> Config:
    """`config` with `changes`, which may be nested or have names joined by a slash."""
    result = dict(config)
    for path, value in changes.items():
        name, _, inner = path.partition("/")
        if isinstance(result.get(name), dict) and (inner or isinstance(value, Mapping)):
            result[name] = merged(result[name], {inner: value} if inner else value)
        else:
            result[path] = value
    return result


def is_grid(space: Mapping[str, Any]) -> bool:
    return all(isinstance(each, Categorical) for each in distributions(space).values())


def grid(space: Mapping[str, Any]) -> Iterator[Config]:
    def crossed(entry: Any) -> Any:
        if isinstance(entry, Mapping):
            return {name: crossed(inner) for name, inner in entry.items()}
        return tune.grid_search(entry.categories) if isinstance(entry, Categorical) else entry

    # `tune.sample_from` may derive a value from each point of the grid.
    if ranges := [
        n for n, each in distributions(space).items() if isinstance(each, Float | Integer)
    ]:
        raise ValueError(f"A grid needs a list of values, not a range, for: {', '.join(ranges)}.")
    return (config for _, config in generate_variants(crossed(space)))


def samples(space: Mapping[str, Any], seed: int) -> Iterator[Config]:
    rng = np.random.default_rng(seed)
    for _ in itertools.count():
        yield from (config for _, config in generate_variants(dict(space), random_state=rng))


def numeric_range(name: str, domain: Domain) -> tuple[float, float, bool, float | None]:
    """The least and greatest value, whether the scale is logarithmic, and the step, if any."""
    if not isinstance(domain, Float | Integer) or not np.isfinite(domain.upper - domain.lower):
        raise ValueError(f"This search needs a bounded range or a list of choices for `{name}`.")
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, Quantized):
        sampler, step = sampler.get_sampler(), sampler.q
    # Tune's integer ranges leave out their upper end, unless they have a step above 1.
    upper = domain.upper - (isinstance(domain, Integer) and step in (None, 1))
    return domain.lower, upper, isinstance(sampler, LogUniform), step


def _hides_a_distribution(entry: Any) -> bool:
    if isinstance(entry, Mapping):
        return "grid_search" in entry or _hides_a_distribution(list(entry.values()))
    if isinstance(entry, list | tuple):
        return any(map(_hides_a_distribution, entry))
    return isinstance(entry, Domain)
