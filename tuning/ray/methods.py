"""The search methods: which configs are tried, and in what order."""

import copy
import itertools
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from ..common.extra import require
from ..common.spaces import Config, Space, normalised
from . import spaces
from .encoding import decode, encode
from .messages import Outcome
from .nelder_mead import NelderMeadSearcher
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
    if method == "auto":
        method = "grid" if spaces.is_grid(space) else "random"
    if isinstance(method, str) and (method == "grid" or not spaces.distributions(space)):
        points = itertools.islice(spaces.grid(space), search.n_trials)
        return _distinct(trials.run([to_trial(point) for point in points]))
    count = search.n_trials or (32 if search.time_budget is None else 1000)
    if method == "random":
        points = itertools.islice(spaces.samples(space, seed), count)
        return _distinct(trials.run([to_trial(point) for point in points]))
    searcher, takes_space = _searcher(method, space, seed)
    if takes_space:
        # What the searcher leaves out, such as the fixed settings.
        rests: Iterator[Config] = itertools.repeat(next(spaces.samples(space, seed)))
    elif spaces.distributions(normalised(search.space or {}, tune.choice)):
        raise ValueError("The searcher has a search space of its own. Leave out `space`.")
    else:
        given = normalised({**(search.space or {}), **(listed or {})}, tune.choice)
        rests = itertools.cycle(spaces.grid(given))

    def complete(point: Config) -> Config:
        rest = next(rests)
        for name in () if takes_space else point:
            if name in rest and not isinstance(rest[name], Mapping):
                raise ValueError(
                    f"`{name}` is in the searcher's own space, and is also set on the estimator "
                    "or in `space`. Drop one."
                )
        return to_trial(spaces.merged(rest, point))

    return _adapt(searcher, trials, count, max(_LEAST_AHEAD, search.n_workers or 0), complete)


def has_own_space(method: str | Searcher, space: Space) -> bool:
    """Whether `method` is a searcher that would ignore `space`."""
    if isinstance(method, str):
        return False
    return not _searcher(method, normalised(space, tune.choice), seed=0)[1]


def _distinct(outcomes: list[Outcome]) -> list[Outcome]:
    return list({each.task: each for each in outcomes}.values())


def _adapt(
    searcher: Searcher, trials: Trials, count: int, ahead: int, to_trial: Callable[[Config], Config]
) -> list[Outcome]:
    """Asks for `ahead` points, and for one more each time that the oldest has its result.

    The searcher thus sees the same results in the same order however fast the trials are, and
    again when the search resumes.
    """
    earlier, budget = list(trials.folder.suggestions), trials.budget
    futures: list[Future[Outcome]] = []
    running: deque[tuple[str, Future[Outcome], Config | None]] = deque()

    def tell_oldest() -> None:
        name, future, replacement = running.popleft()
        outcome = future.result()
        loss = outcome.losses[-1] if outcome.losses and not outcome.failure else None
        if loss is None or replacement is not None:
            searcher.on_trial_complete(name, error=True)
        else:
            result = {"loss": loss, "training_iteration": len(outcome.losses)}
            searcher.on_trial_complete(name, result)
        if loss is not None and replacement is not None:
            # Not every searcher can be told, nor of a point from an earlier release's space.
            with suppress(NotImplementedError, ValueError):
                searcher.add_evaluated_point(replacement, loss)

    while (number := len(futures)) < count and (number < len(earlier) or not budget.is_spent):
        point: Any = searcher.suggest(str(number)) if len(running) < ahead else None
        if point == Searcher.FINISHED or (point is None and not running):
            break
        if point is None:
            tell_oldest()
            continue
        point, replacement = decode(encode(point)), None
        if number >= len(earlier):
            trials.folder.add_suggestion(point)
        elif point != earlier[number]:  # A searcher without a seed does not repeat itself.
            point = replacement = earlier[number]
        futures.append(trials.submit(to_trial(point)))
        running.append((str(number), futures[-1], replacement))
    return _distinct([future.result() for future in futures])


def _searcher(method: str | Searcher, space: Config, seed: int) -> tuple[Searcher, bool]:
    """The searcher, and whether it took `space`."""
    if method == "bayesian":
        with _QUIET:  # It changes settings of the whole process for a moment.
            return _bayesian(space, seed), True
    searcher = NelderMeadSearcher() if isinstance(method, str) else copy.deepcopy(method)
    takes_space = searcher.set_search_properties("loss", "min", space)
    if not takes_space and searcher.metric is None:
        raise ValueError('A searcher with a space of its own needs metric="loss", mode="min".')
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
