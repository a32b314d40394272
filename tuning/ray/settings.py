"""The settings of a search on Ray Tune."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from spinn_keras._utils import arguments

from ..common.spaces import Space

if TYPE_CHECKING:
    from ray.tune import Callback
    from ray.tune.schedulers import TrialScheduler
    from ray.tune.search import Searcher

METHODS = ("auto", "grid", "random", "bayesian", "nelder-mead")


@dataclass(frozen=True, kw_only=True)
class RaySettings:
    """Holds and checks the arguments of `RaySearch`, which describes them."""

    address: str | None = None
    storage_path: str | os.PathLike[str] | None = None
    method: "str | Searcher" = "auto"
    space: Space | None = None
    scheduler: "str | TrialScheduler | None" = None
    n_trials: int | None = None
    time_budget: float | None = None
    n_workers: int | None = None
    cpus_per_trial: int = 1
    gpus_per_trial: float = 0
    callbacks: "Sequence[Callback]" = ()

    def __post_init__(self) -> None:
        if not isinstance(self.address, str | None):
            arguments.refuse("address", '"HOST:PORT", "auto", "local" or None', self.address)
        path = self.storage_path
        if not isinstance(path, str | os.PathLike | None) or "://" in str(path):
            arguments.refuse("storage_path", "a folder on this machine, or None", path)
        if not isinstance(self.space, Mapping | None):
            arguments.refuse("space", "a dict with an entry for each setting", self.space)
        if isinstance(self.method, str) or not hasattr(self.method, "suggest"):
            arguments.option("method", self.method, METHODS)
        if self.scheduler not in (None, "asha"):
            _check_scheduler(self.scheduler)
        if self.callbacks:
            _check_callbacks(self.callbacks)
        for name in ("n_trials", "n_workers"):
            if getattr(self, name) is not None:
                arguments.count(name, getattr(self, name))
        if self.time_budget is not None:
            arguments.number("time_budget", self.time_budget)
        arguments.count("cpus_per_trial", self.cpus_per_trial)
        arguments.number("gpus_per_trial", self.gpus_per_trial)

    @property
    def is_default(self) -> bool:
        """Whether an estimator's candidates are those of its own search."""
        return self.space is None and self.method in ("auto", "grid")

    def __sklearn_clone__(self) -> Self:
        """A clone of an estimator reports to the same callbacks."""
        return self

    def check_goal(self, metric: str, mode: str) -> None:
        """A searcher or a scheduler that names a goal must name that of the search."""
        for name in ("method", "scheduler"):
            given = getattr(self, name)
            # Tune's schedulers have no public name for their mode.
            own = getattr(given, "metric", None), getattr(given, "_mode", None)
            if (own[0] or metric, own[1] or mode) != (metric, mode):
                arguments.refuse(name, f'one for metric="{metric}", mode="{mode}"', own)


def _check_callbacks(callbacks: object) -> None:
    from ray.tune import Callback

    if not isinstance(callbacks, Sequence) or not all(isinstance(c, Callback) for c in callbacks):
        arguments.refuse("callbacks", "a list of instances of `ray.tune.Callback`", callbacks)


def _check_scheduler(scheduler: object) -> None:
    from ray.tune import schedulers

    # These pause trials and resume them from checkpoints, which a path does not have.
    pausing = (
        schedulers.HyperBandScheduler,
        schedulers.PopulationBasedTraining,
        schedulers.ResourceChangingScheduler,
    )
    if not isinstance(scheduler, schedulers.TrialScheduler) or isinstance(scheduler, pausing):
        arguments.refuse(
            "scheduler", '"asha" or a Tune scheduler that only stops trials', scheduler
        )
