"""Estimators' jobs as trials: a path, a fold's lists, a final restart or a half of the rows."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import MISSING, fields, replace
from functools import partial
from typing import TypeVar

from spinn_keras._utils.executor import Finished, Job, MapFunction, run_together
from spinn_keras.search.cross_validation import CrossValidation, Score
from spinn_keras.search.lists import ListFits
from spinn_keras.search.refit import Restart
from spinn_keras.search.space import SEARCHED
from spinn_keras.search.study import Study
from spinn_keras.search.subsample import Subsample
from spinn_keras.solver.network import Network
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.working_set import Solution

from ..common.spaces import Config
from .encoding import fields_of
from .fingerprints import fingerprint
from .trials import RESTART, Session, Steps, Trials, Workload

T = TypeVar("T")

# A path starts far from its best strength, and its first scores are much alike.
GRACE_PERIOD = 6
# The class of each job's steps, and then the classes inside it.
_STEPS: dict[type, tuple[type, ...]] = {
    CrossValidation: (Score, Candidate),
    Restart: (Solution, Network),
    Subsample: (tuple,),
    ListFits: (tuple,),
}
_DEFAULTS = {each.name: each.default for each in fields(Problem) if each.default is not MISSING}
_OPENED: ContextVar[list[tuple[str, Problem]]] = ContextVar("the studies of this task")


class RayExecutor:
    """The `Executor` of a `RaySearch`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._trials: dict[tuple[str, Problem], Trials] = {}

    def map(self, shared: Study, jobs: Sequence[Job[T]]) -> list[Finished[T]]:
        trials = self.trials_of(shared)
        outcomes = zip(jobs, trials.run(map(config_of, jobs)), strict=True)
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
        workload = Workload(
            partial(_run, study),
            {"kind of model": "Paths" if study.space else "Halves", **identity},
            _DEFAULTS,
            # Sparse, relaxed and dense paths reach their best at different steps.
            cohort=lambda config: config["start"],
            grace_period=GRACE_PERIOD,
        )
        # The rest of a space only decides which trials are needed, so a folder serves them all.
        names = (*SEARCHED, "average") if study.space else ()
        space = {name: getattr(study.space, name) for name in names}
        return self._session.open(name, search, workload, space)


def config_of(job: object) -> Config:
    """The fields of a job and of its candidate, side by side, as journals and Tune show them."""
    config = {RESTART if name == "number" else name: each for name, each in fields_of(job).items()}
    return (candidate_config(config.pop("candidate")) if "candidate" in config else {}) | config


def candidate_config(candidate: Candidate) -> Config:
    """One that is not ranked has the config, and so the trials, that earlier releases gave it."""
    return {name: v for name, v in fields_of(candidate).items() if name != "ranked" or v}


def _run(study: Study, config: Config, map_parts: MapFunction) -> Steps:
    if "sizes" in config:
        for lists in ListFits(number=config.pop(RESTART), **config).run(study, map_parts):
            yield {"n_lists": len(lists)}, lists
        return
    names = [each.name for each in fields(Candidate) if each.name in config]
    candidate = Candidate(**{name: config.pop(name) for name in names})
    if RESTART in config:
        kind = Subsample if "quota" in config else Restart
        job = kind(candidate, number=config.pop(RESTART), **config)
        for step in job.run(study, map_parts):
            if isinstance(step, Solution):
                yield {"objective": step.objective}, step
            else:
                yield {"n_features": len(step)}, step
        return
    best, best_strength = math.inf, math.nan
    for score in CrossValidation(candidate).run(study, map_parts):
        if score.loss < best:
            best, best_strength = score.loss, score.strength
        metrics = {"strength": score.strength, "step_loss": score.loss, "n_features": score.size}
        yield {"loss": best, "best_strength": best_strength, **metrics}, score
