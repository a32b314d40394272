"""The settings of a search on Ray Tune."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spinn_keras._utils import arguments

from ..common.spaces import Space

if TYPE_CHECKING:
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
        elif (self.method.metric or "loss", self.method.mode or "min") != ("loss", "min"):
            arguments.refuse("method", 'a searcher for metric="loss", mode="min"', self.method)
        if self.scheduler not in (None, "asha"):
            _check_scheduler(self.scheduler)
        for name in ("n_trials", "n_workers"):
            if getattr(self, name) is not None:
                arguments.count(name, getattr(self, name))
        if self.time_budget is not None:
            arguments.number("time_budget", self.time_budget)
        arguments.count("cpus_per_trial", self.cpus_per_trial)
        arguments.number("gpus_per_trial", self.gpus_per_trial)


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
    # Tune's schedulers have no public name for their mode.
    goal = (scheduler.metric or "loss", getattr(scheduler, "_mode", None) or "min")
    if goal != ("loss", "min"):
        arguments.refuse("scheduler", 'one for metric="loss", mode="min"', goal)
