"""The search methods: which configs are tried, and in what order."""

import copy
import itertools
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search import Searcher
from ray.tune.search.sample import Categorical, Domain, Float, Integer
from ray.tune.search.variant_generator import generate_variants
from ray.tune.utils import flatten_dict

from spinn_keras._utils.extras import require

from ..common.spaces import DEFAULT_SPACE, Config, Range, Space, normalised
from .encoding import decode, encode
from .nelder_mead import NelderMeadSearcher
from .outcomes import Outcome
from .trials import Trials

_LEAST_AHEAD = 4
_QUIET = threading.Lock()


def default_space() -> Config:
    space = dict(DEFAULT_SPACE)
    for name, entry in space.items():
        if isinstance(entry, Range):
            distribution = tune.loguniform if entry.logarithmic else tune.uniform
            space[name] = distribution(entry.lower, entry.upper)
    return space


def explore(
    trials: Trials,
    space: Space,
    seed: int,
    to_trial: Callable[[Config], Config] = dict,
    listed: Space | None = None,
) -> list[Outcome]:
    """The outcome of each distinct trial, in the order of the points that `to_trial` mapped.

    A searcher that has a space of its own ignores `space`. Its points get the values in
    `search.space`, and each combination of the `listed` choices in turn.
    """
    search, varying = trials.search, _distributions(space).values()
    method, count = search.method, search.n_trials or (32 if search.time_budget is None else 1000)
    if method == "auto":
        method = "grid" if all(isinstance(each, Categorical) for each in varying) else "random"
    if isinstance(method, str) and (method == "grid" or not varying):
        return trials.tune(map(to_trial, itertools.islice(_grid(space), search.n_trials)))
    space = normalised(space, tune.choice)
    if method == "random":
        return trials.tune(map(to_trial, itertools.islice(_samples(space, seed), count)))
    searcher, takes_space = _searcher(method, space, seed)
    if not takes_space and _distributions(search.space or {}):
        raise ValueError("The searcher has a search space of its own. Leave out `space`.")
    rests = [space] if takes_space else list(_grid({**(search.space or {}), **(listed or {})}))

    def complete(number: int, point: Config) -> Config:
        """Adds what the searcher leaves out, such as the fixed settings."""
        rest = rests[number % len(rests)]
        if not takes_space:
            _check_apart(point, rest)
        return to_trial(next(_samples(_merged(rest, point), seed)))

    return trials.tune(_suggested(searcher, trials, complete, count))


def has_own_space(method: str | Searcher, space: Space) -> bool:
    """Whether `method` is a searcher that would ignore `space`."""
    if isinstance(method, str):
        return False
    return not _searcher(method, normalised(space, tune.choice), seed=0)[1]


def _distributions(space: Space) -> dict[str, Domain]:
    entries = flatten_dict(normalised(space, tune.choice))
    return {name: entry for name, entry in entries.items() if isinstance(entry, Domain)}


def _grid(space: Space) -> Iterator[Config]:
    # `tune.sample_from` may derive a value from each point of the grid.
    ranges = [n for n, each in _distributions(space).items() if isinstance(each, Float | Integer)]
    if ranges:
        raise ValueError(f"A grid needs a list of values, not a range, for: {', '.join(ranges)}.")
    return (config for _, config in generate_variants(normalised(space, tune.grid_search)))


def _samples(space: Config, seed: int) -> Iterator[Config]:
    rng = np.random.default_rng(seed)
    while True:
        yield from (config for _, config in generate_variants(space, random_state=rng))


def _merged(space: Config, point: Space) -> Config:
    """`space` with the values of `point`, which may be nested or have names joined by a slash."""
    result = dict(space)
    for path, value in point.items():
        name, _, inner = path.partition("/")
        if isinstance(result.get(name), dict) and (inner or isinstance(value, Mapping)):
            result[name] = _merged(result[name], {inner: value} if inner else value)
        else:
            result[path] = value
    return result


def _suggested(
    searcher: Searcher, trials: Trials, complete: Callable[[int, Config], Config], count: int
) -> Iterator[Config | None]:
    """The `Plan` of a searcher: a few points, and one more each time that the oldest has ended.

    The searcher thus sees the same results in the same order however fast the trials are, and
    again when the search resumes with its earlier suggestions.
    """
    # Tune ends a worker that no trial waits for, and results are told in order.
    ahead = max(_LEAST_AHEAD, 2 * (trials.search.n_workers or 0))
    folder, number = trials.folder, 0
    untold: deque[tuple[str, str, Config | None]] = deque()
    while number < count:
        point: Any = searcher.suggest(str(number)) if len(untold) < ahead else None
        if point == Searcher.FINISHED or (point is None and not untold):
            return
        if point is None:
            name, key, replacement = untold.popleft()
            while key in trials.running:
                yield None
            if key not in folder.outcomes:  # The time is up.
                return
            _tell(searcher, name, folder.outcomes[key], replacement)
            continue
        point, replacement = decode(encode(point)), None
        if number >= len(folder.suggestions):
            folder.add_suggestion(point)
        elif point != folder.suggestions[number]:  # Without a seed it does not repeat itself.
            point = replacement = folder.suggestions[number]
        yield (config := complete(number, point))
        untold.append((str(number), encode(config), replacement))
        number += 1


def _tell(searcher: Searcher, name: str, outcome: Outcome, replacement: Config | None) -> None:
    """`replacement` is the point that was tried, if it is not the one that it suggested."""
    if outcome.failure or not outcome.losses:
        return searcher.on_trial_complete(name, error=True)
    value = outcome.losses[-1] if searcher.mode == "min" else -outcome.losses[-1]
    if replacement is None:
        result = {searcher.metric: value, "training_iteration": len(outcome.losses)}
        return searcher.on_trial_complete(name, result)
    searcher.on_trial_complete(name, error=True)
    # Not every searcher can be told, nor of a point from an earlier release's space.
    with suppress(NotImplementedError, ValueError):
        searcher.add_evaluated_point(replacement, value)


def _check_apart(point: Config, rest: Config) -> None:
    for name in point:
        if name in rest and not isinstance(rest[name], Mapping):
            raise ValueError(
                f"`{name}` is in the searcher's own space, and is also set on the estimator "
                "or in `space`. Drop one."
            )


def _searcher(method: str | Searcher, space: Config, seed: int) -> tuple[Searcher, bool]:
    """The searcher, and whether it took `space`."""
    if method == "bayesian":
        with _QUIET:  # It changes settings of the whole process for a moment.
            return _bayesian(space, seed), True
    is_named = isinstance(method, str)
    searcher: Any = NelderMeadSearcher("loss", "min") if is_named else copy.deepcopy(method)
    goal = searcher.metric or "loss", searcher.mode or "min"
    takes_space = searcher.set_search_properties(*goal, space)
    if not takes_space and searcher.metric is None:
        raise ValueError("A searcher with a space of its own needs its `metric` and `mode`.")
    return searcher, takes_space


def _bayesian(space: Config, seed: int) -> Searcher:
    require("optuna")
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    # Optuna announces each study, and warns that a database could not store tuples of widths.
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            # The constant liar keeps trials that run at the same time apart.
            sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
            searcher = OptunaSearch(sampler=sampler)
            searcher.set_search_properties("loss", "min", space)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return searcher
