"""SciPy's Nelder-Mead method as a Tune searcher."""

import itertools
import math
from typing import Any

import numpy as np
from ray.tune.search import Searcher
from ray.tune.search.sample import Domain
from ray.tune.utils import flatten_dict
from scipy.optimize import minimize

from ..common.spaces import Config, choices_of, range_of

_FIRST_STEP = 0.3
_SMALLEST_STEP = 0.02


class NelderMeadSearcher(Searcher):
    """Moves a simplex through the ranges, and through choices of numbers or widths in their order.

    Names have no order, so each combination of them gets a simplex of its own. A simplex has one
    trial at a time.
    """

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: Config, **spec: object
    ) -> bool:
        self._axes, names = {}, {}
        for name, entry in flatten_dict(config).items():
            choices = choices_of(entry) if isinstance(entry, Domain) else None
            if choices and isinstance(choices[0], str | bool):
                names[name] = choices
            elif isinstance(entry, Domain):
                self._axes[name] = entry
        self._labels = [
            dict(zip(names, v, strict=True)) for v in itertools.product(*names.values())
        ]
        self._losses: list[list[float]] = [[] for _ in self._labels]
        self._running: dict[str, int] = {}
        return True

    def suggest(self, trial_id: str) -> Any:
        free = [each for each in range(len(self._labels)) if each not in self._running.values()]
        for simplex in sorted(free, key=lambda each: len(self._losses[each])):
            point = _next_point(len(self._axes), self._losses[simplex])
            if point is not None:
                self._running[trial_id] = simplex
                axes = zip(self._axes.items(), point, strict=True)
                values = {name: _value_at(name, domain, share) for (name, domain), share in axes}
                return self._labels[simplex] | values
        return None if self._running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        # Not infinity: SciPy takes differences of losses.
        self._losses[self._running.pop(trial_id)].append(result["loss"] if result else 1e300)


def _next_point(n_axes: int, losses: list[float]) -> np.ndarray | None:
    """A point of the unit cube, or `None` at convergence. SciPy cannot be paused, so it is run
    again on the losses so far, until it asks for one more."""
    if not n_axes:
        return None if losses else np.empty(0)
    known, asked = iter(losses), []

    def loss_at(point: np.ndarray) -> float:
        asked.append(point.copy())
        return next(known, 0.0)

    simplex = 0.4 + _FIRST_STEP * np.eye(n_axes + 1, n_axes, k=-1)
    options = {"initial_simplex": simplex, "xatol": _SMALLEST_STEP, "fatol": math.inf}
    options["maxfev"] = len(losses) + 1
    minimize(loss_at, simplex[0], method="Nelder-Mead", bounds=[(0, 1)] * n_axes, options=options)
    return asked[len(losses)] if len(asked) > len(losses) else None


def _value_at(name: str, domain: Domain, share: float) -> object:
    if choices := choices_of(domain):
        return choices[min(int(share * len(choices)), len(choices) - 1)]
    span = range_of(name, domain)
    if span.logarithmic:
        return span.nearest(span.lower * (span.upper / span.lower) ** share)
    return span.nearest(span.lower + share * (span.upper - span.lower))
