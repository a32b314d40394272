"""The search methods: which configs are tried, and in what order."""

import copy
import itertools
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from ..common.extra import require
from ..common.spaces import Config, Space, normalised
from . import spaces
from .encoding import decode, encode
from .nelder_mead import NelderMeadSearcher
from .outcomes import Outcome
from .trials import Trials

_LEAST_AHEAD = 4
_QUIET = threading.Lock()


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
    search = trials.search
    space, method = normalised(space, tune.choice), search.method
    count = search.n_trials or (32 if search.time_budget is None else 1000)
    if method == "auto":
        method = "grid" if spaces.is_grid(space) else "random"
    if isinstance(method, str) and (method == "grid" or not spaces.distributions(space)):
        return trials.tune(map(to_trial, itertools.islice(spaces.grid(space), search.n_trials)))
    if method == "random":
        return trials.tune(map(to_trial, itertools.islice(spaces.samples(space, seed), count)))
    searcher, takes_space = _searcher(method, space, seed)
    if takes_space:
        rests = [next(spaces.samples(space, seed))]
    elif spaces.distributions(normalised(search.space or {}, tune.choice)):
        raise ValueError("The searcher has a search space of its own. Leave out `space`.")
    else:
        given = {**(search.space or {}), **(listed or {})}
        rests = list(spaces.grid(normalised(given, tune.choice)))

    def complete(number: int, point: Config) -> Config:
        """Adds what the searcher leaves out, such as the fixed settings."""
        rest = rests[number % len(rests)]
        if not takes_space:
            _check_apart(point, rest)
        return to_trial(spaces.merged(rest, point))

    return trials.tune(_suggested(searcher, trials, complete, count))


def has_own_space(method: str | Searcher, space: Space) -> bool:
    """Whether `method` is a searcher that would ignore `space`."""
    if isinstance(method, str):
        return False
    return not _searcher(method, normalised(space, tune.choice), seed=0)[1]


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
