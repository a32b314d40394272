"""The points of a space whose choices are all `tune.choice`, as Tune generates them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search.sample import Categorical, Domain, Float, Integer
from ray.tune.search.variant_generator import generate_variants

from ..common.spaces import DEFAULT_SPACE, Config, Range, Space


def default_space() -> Config:
    space = dict(DEFAULT_SPACE)
    for name, entry in space.items():
        if isinstance(entry, Range):
            distribution = tune.loguniform if entry.logarithmic else tune.uniform
            space[name] = distribution(entry.lower, entry.upper)
    return space


def distributions(space: Space) -> dict[str, Domain]:
    """The entries that vary. Nested names are joined by a slash."""
    found = {}
    for name, entry in space.items():
        if isinstance(entry, Domain):
            found[name] = entry
        elif isinstance(entry, Mapping):
            found |= {f"{name}/{inner}": each for inner, each in distributions(entry).items()}
    return found


def merged(config: Config, changes: Space) -> Config:
    """`config` with `changes`, which may be nested or have names joined by a slash."""
    result = dict(config)
    for path, value in changes.items():
        name, _, inner = path.partition("/")
        if isinstance(result.get(name), dict) and (inner or isinstance(value, Mapping)):
            result[name] = merged(result[name], {inner: value} if inner else value)
        else:
            result[path] = value
    return result


def is_grid(space: Space) -> bool:
    return all(isinstance(each, Categorical) for each in distributions(space).values())


def grid(space: Space) -> Iterator[Config]:
    def crossed(entry: object) -> Any:
        if isinstance(entry, Mapping):
            return {name: crossed(inner) for name, inner in entry.items()}
        return tune.grid_search(entry.categories) if isinstance(entry, Categorical) else entry

    # `tune.sample_from` may derive a value from each point of the grid.
    ranges = [n for n, each in distributions(space).items() if isinstance(each, Float | Integer)]
    if ranges:
        raise ValueError(f"A grid needs a list of values, not a range, for: {', '.join(ranges)}.")
    return (config for _, config in generate_variants(crossed(space)))


def samples(space: Space, seed: int) -> Iterator[Config]:
    rng = np.random.default_rng(seed)
    while True:
        yield from (config for _, config in generate_variants(dict(space), random_state=rng))
