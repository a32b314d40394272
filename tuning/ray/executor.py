"""Estimators' jobs as trials: a path, a final fit or a half of the rows.

Workers import this module, so it must not import TensorFlow.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import MISSING, fields, replace
from functools import partial
from typing import TypeVar

from spinn_keras._utils.executor import Finished, Job, run_together
from spinn_keras.search.cross_validation import CrossValidation, Score
from spinn_keras.search.refit import FinalFit
from spinn_keras.search.space import SEARCHED
from spinn_keras.search.study import Study
from spinn_keras.search.subsample import Subsample
from spinn_keras.solver.network import Network
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.working_set import Solution

from ..common.spaces import Config
from .encoding import fields_of
from .fingerprints import fingerprint
from .search_folder import ANY
from .trials import Session, Steps, Trials, Workload

T = TypeVar("T")

# A path starts far from its best strength, and its first scores are much alike.
GRACE_PERIOD = 4
# The class of each job's steps, and then the classes inside it.
_STEPS: dict[type, tuple[type, ...]] = {
    CrossValidation: (Score, Candidate),
    FinalFit: (Solution, Network),
    Subsample: (tuple,),
}
_JOBS = {job.__name__: job for job in _STEPS}
# These may change between the runs of one folder, since the key of each trial holds them.
_FREE_IN_PROBLEM, _FREE_IN_SPACE = ("scales", "is_panel"), ("direct", "shrinkage")
_DEFAULTS = {each.name: each.default for each in fields(Problem) if each.default is not MISSING}
_OPENED: ContextVar[list[tuple[str, Problem]]] = ContextVar("the studies of this task")


class RayExecutor:
    """The `Executor` of a `RaySearch`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._trials: dict[tuple[str, Problem], Trials] = {}

    def map(self, shared: Study, jobs: Sequence[Job[T]]) -> list[Finished[T]]:
        trials = self.trials_of(shared)
        outcomes = zip(jobs, trials.run(config_of(j, shared.problem) for j in jobs), strict=True)
        return [trials.finished(outcome, *_STEPS[type(job)]) for job, outcome in outcomes]

    def together(self, tasks: Sequence[Callable[[], T]], most: int | None = None) -> list[T]:
        # Each study has the budget for itself, and the workers with it.
        width = (most or len(tasks)) if self._session.search.time_budget is None else 1
        return run_together([partial(self._call, t) for t in tasks], width, self._session.fail)

    def trials_of(self, study: Study) -> Trials:
        with self._session.lock:
            if (key := (study.name, study.problem)) not in self._trials:
                self._trials[key] = self._open(study)
                _OPENED.get([]).append(key)
            return self._trials[key]

    def _call(self, task: Callable[[], T]) -> T:
        """Lets go of the data of the studies that `task` has finished."""
        opened: list[tuple[str, Problem]] = []
        token = _OPENED.set(opened)
        try:
            result = task()
        finally:
            _OPENED.reset(token)
        with self._session.lock:
            for key in opened:
                self._session.forget(self._trials.pop(key))
        return result

    def _open(self, study: Study) -> Trials:
        search, name, identity = self._session.search, study.name, study.problem.identity()
        if study.plain:
            search = replace(search, method="auto", space=None, scheduler=None, time_budget=None)
        if study.space is None:
            # Other halves, as of another `n_subsamples`, get a folder of their own.
            name = f"{name}-{fingerprint(identity)[:12]}"
        # The rest of a space only decides which trials are needed, so a folder serves them all.
        space = _picked(study.space, (*SEARCHED, "average")) if study.space else {}
        free = {name: space.pop(name, None) for name in _FREE_IN_SPACE}
        workload = Workload(
            partial(_run, study),
            {"kind of model": "Paths" if study.space else "Halves", **identity},
            _DEFAULTS,
            variant=_picked(study.problem, _FREE_IN_PROBLEM) | free,
            cohort=_cohort,
            grace_period=GRACE_PERIOD,
        )
        # A baseline's space is not the user's choice, and differs between releases.
        return self._session.open(name, search, workload, ANY if study.plain else space)


def config_of(job: object, problem: Problem) -> Config:
    """The fields of a job and of its candidate, side by side, as journals and Tune show them."""
    config = fields_of(job) | {"job": type(job).__name__} | _picked(problem, _FREE_IN_PROBLEM)
    return fields_of(config.pop("candidate")) | config


def _picked(source: object, names: Sequence[str]) -> Config:
    return {name: getattr(source, name) for name in names}


def _cohort(config: Config) -> str | None:
    """Paths reach their best at other steps from another start, or with no hidden units."""
    if config["job"] != CrossValidation.__name__:
        return None
    return config["start"] if config["hidden_units"] else f"linear, {config['start']}"


def _run(study: Study, config: Config) -> Steps:
    candidate = Candidate(**{each.name: config[each.name] for each in fields(Candidate)})
    kind = _JOBS[config["job"]]
    job = kind(candidate, *(config[each.name] for each in fields(kind)[1:]))
    best, best_strength = math.inf, math.nan
    for step in job.run(study):
        if isinstance(step, Score):
            if step.loss < best:
                best, best_strength = step.loss, step.strength
            metrics = {"strength": step.strength, "step_loss": step.loss, "n_features": step.size}
            yield {"loss": best, "best_strength": best_strength, **metrics}, step
        elif isinstance(step, Solution):
            yield {"objective": step.objective}, step
        else:
            yield {"n_features": len(step)}, step
