"""The search methods: which configs are tried, and in what order."""

import copy
import itertools
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ray.tune.search import Searcher

from . import spaces
from .encoding import decode, encode
from .extra import require
from .messages import Config, Outcome
from .nelder_mead import NelderMeadSearcher
from .trials import Trials

if TYPE_CHECKING:
    from .ray_search import RaySearch

_LEAST_AHEAD = 4


def explore(
    search: "RaySearch",
    trials: Trials,
    space: Mapping[str, Any],
    seed: int,
    to_trial: Callable[[Config], Config] = dict,
    listed: Mapping[str, Any] | None = None,
) -> list[Outcome]:
    """The outcome of each distinct trial, in the order of the points that `to_trial` mapped.

    A searcher that has a space of its own ignores `space`. Its points get the values in
    `search.space`, and each combination of the `listed` choices in turn.
    """
    space, method = spaces.normalised(space), search.method
    if method == "auto":
        method = "grid" if spaces.is_grid(space) else "random"
    if isinstance(method, str) and (method == "grid" or not spaces.distributions(space)):
        points = itertools.islice(spaces.grid(space), search.n_trials)
        return trials.run([to_trial(point) for point in points])
    count = search.n_trials or (32 if search.time_budget is None else 1000)
    if method == "random":
        points = itertools.islice(spaces.samples(space, seed), count)
        return trials.run([to_trial(point) for point in points])
    searcher, takes_space = _searcher(method, space, seed)
    if takes_space:
        # What the searcher leaves out, such as the fixed settings.
        rests: Iterator[Config] = itertools.repeat(next(spaces.samples(space, seed)))
    elif spaces.distributions(spaces.normalised(search.space or {})):
        raise ValueError("The searcher has a search space of its own. Leave out `space`.")
    else:
        given = spaces.normalised({**(search.space or {}), **(listed or {})})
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


def _adapt(
    searcher: Searcher, trials: Trials, count: int, ahead: int, to_trial: Callable[[Config], Config]
) -> list[Outcome]:
    """Asks for `ahead` points, and for one more each time that the oldest has its result.

    The searcher thus sees the same results in the same order however fast the trials are, and
    again when the search resumes.
    """
    earlier = list(trials.folder.suggestions)
    keys: list[str] = []
    running: deque[tuple[str, str, Config | None]] = deque()

    def tell_oldest() -> None:
        name, key, replacement = running.popleft()
        outcome = trials.wait(key)
        loss = outcome.losses[-1] if outcome.losses and not outcome.failure else None
        if loss is None or replacement is not None:
            searcher.on_trial_complete(name, error=True)
        else:
            result = {"loss": loss, "training_iteration": len(outcome.losses)}
            searcher.on_trial_complete(name, result)
        if loss is not None and replacement is not None:
            with suppress(NotImplementedError):
                searcher.add_evaluated_point(replacement, loss)

    while (number := len(keys)) < count and (number < len(earlier) or not trials.out_of_time):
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
        keys.append(trials.submit(to_trial(point)))
        running.append((str(number), keys[-1], replacement))
    return [trials.wait(key) for key in dict.fromkeys(keys)]


def _searcher(method: Any, space: dict[str, Any], seed: int) -> tuple[Searcher, bool]:
    """The searcher, and whether it took `space`."""
    if method == "bayesian":
        return _bayesian(space, seed), True
    searcher = NelderMeadSearcher() if method == "nelder-mead" else copy.deepcopy(method)
    takes_space = searcher.set_search_properties("loss", "min", space)
    if not takes_space and searcher.metric is None:
        raise ValueError('A searcher with a space of its own needs metric="loss", mode="min".')
    return searcher, takes_space


def _bayesian(space: dict[str, Any], seed: int) -> Searcher:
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
