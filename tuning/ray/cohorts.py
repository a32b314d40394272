"""Gives each cohort of each study its own copy of the user's scheduler."""

import copy
from typing import Any, NamedTuple

from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, TrialScheduler

from ..common.spaces import Config
from .feed import Feed
from .messages import Opening, Outcome


class Cohorts(FIFOScheduler):
    """Tune takes one scheduler, which would compare unlike trials and know no earlier run."""

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed, self._none = feed, FIFOScheduler()
        self._copies: dict[tuple[str, str], TrialScheduler] = {}

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._of(tune_controller, trial).on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: Config) -> str:
        metrics = {name: each for name, each in result.items() if name != "value"}
        decision = self._of(tune_controller, trial).on_trial_result(tune_controller, trial, metrics)
        return self.STOP if decision == self.STOP else self.CONTINUE  # A path cannot pause.

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Config) -> None:
        if "loss" in result:
            self._of(tune_controller, trial).on_trial_complete(tune_controller, trial, result)
        else:
            self.on_trial_error(tune_controller, trial)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        self._of(tune_controller, trial).on_trial_error(tune_controller, trial)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Naming the oldest would give it a free worker, and end the one that is starting."""

    def _of(self, controller: Any, trial: Trial) -> TrialScheduler:
        if trial.trial_id not in self._feed.tasks:
            return self._none
        name, outcome = self._feed.tasks[trial.trial_id]
        study, cohort = self._feed.studies[name], outcome.task.cohort
        if cohort is None or study.scheduler is None:
            return self._none
        if (name, cohort) not in self._copies:
            scheduler = self._copies[name, cohort] = _new_scheduler(study)
            for earlier in study.history:
                if earlier.task.cohort == cohort and earlier.losses:
                    _replay(scheduler, controller, earlier)
        return self._copies[name, cohort]


class _PastTrial(NamedTuple):
    trial_id: str


def _new_scheduler(study: Opening) -> TrialScheduler:
    scheduler = copy.deepcopy(study.scheduler)
    if not isinstance(scheduler, TrialScheduler):
        scheduler = ASHAScheduler(max_t=10_000, grace_period=study.grace_period, reduction_factor=2)
    if scheduler.metric != "loss":
        scheduler.set_search_properties("loss", None)
    scheduler.set_search_properties(None, "min")
    return scheduler


def _replay(scheduler: TrialScheduler, controller: Any, outcome: Outcome) -> None:
    trial: Any = _PastTrial(outcome.task.key)
    scheduler.on_trial_add(controller, trial)
    for step, loss in enumerate(outcome.losses):
        seconds = outcome.times[step] if outcome.times else 0.0
        result = {"loss": loss, "training_iteration": step + 1, "time_total_s": seconds}
        if scheduler.on_trial_result(controller, trial, result) == scheduler.STOP:
            break
    scheduler.on_trial_complete(controller, trial, result)
