"""An estimator's jobs on Ray: paths, final fits and halves of the rows.

Workers import this module, so it must not import TensorFlow.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import MISSING, fields, replace
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar, get_args, get_type_hints
from weakref import WeakKeyDictionary

from spinn_keras._utils.executor import Finished, Job, run_together
from spinn_keras.search.cross_validation import CrossValidation, Score
from spinn_keras.search.space import SEARCHED
from spinn_keras.search.study import Study
from spinn_keras.solver.block_factors import LEAST_THRESHOLD
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.tails import FOLLOWED_REACH

from ..common.spaces import Config
from .encoding import encode, fields_of
from .fingerprints import fingerprint
from .outcomes import Outcome, Task
from .search_folder import ANY
from .session import Session
from .trials import Report, Trials, Workload

T = TypeVar("T")

# A path starts far from its best strength, and its first scores are much alike.
GRACE_PERIOD = 4
# These may change between the runs of one folder, since the key of each trial holds them.
_FREE_IN_PROBLEM, _FREE_IN_SPACE = ("scales", "is_panel"), ("direct", "shrinkage")
_DEFAULTS = {each.name: each.default for each in fields(Problem) if each.default is not MISSING}


class RayExecutor:
    """The `Executor` of a `RaySearch`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._trials: WeakKeyDictionary[Study, Trials] = WeakKeyDictionary()

    def map(self, shared: Study, jobs: Sequence[Job[T]]) -> list[Finished[T]]:
        trials = self.trials_of(shared)
        search, configs = trials.search, [config_of(job, shared.problem) for job in jobs]
        # Only a `Tuner` has a place for a scheduler or a callback.
        is_watched = search.is_default and (search.scheduler or search.callbacks)
        if is_watched and all(map(_cohort, configs)):
            tuned = {each.task.key: each for each in trials.tune(configs)}
            outcomes = [tuned.get(key, Outcome(Task(key))) for key in map(encode, configs)]
        else:
            outcomes = trials.run(configs, jobs)
        return [trials.finished(o, step_of(type(j))) for j, o in zip(jobs, outcomes, strict=True)]

    def together(
        self, tasks: Sequence[Callable[[], T]], most: int | None = None, n_shares: int = 1
    ) -> list[T]:
        session = self._session
        session.clock.n_shares = n_shares
        # Under a budget the searches take turns, so that each has all the workers for its share.
        width = (most or len(tasks)) if session.search.time_budget is None else 1
        return run_together(tasks, width, session.cancel)

    def trials_of(self, study: Study) -> Trials:
        """They are open for as long as `study` lives."""
        with self._session.lock:
            if study not in self._trials:
                self._trials[study] = self._open(study)
            return self._trials[study]

    def _open(self, study: Study) -> Trials:
        search, name, identity = self._session.search, study.name, study.problem.identity()
        if study.plain:
            search = replace(search, method="auto", space=None, scheduler=None, callbacks=())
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
        return Trials(self._session, name, search, workload, ANY if study.plain else space)


def config_of(job: object, problem: Problem) -> Config:
    """The fields of a job and of its candidate, side by side, as journals and Tune show them."""
    config: Config = fields_of(job) | {"job": type(job).__name__}
    # A final fit's norms follow from its other fields, so its key needs none.
    config.pop("norms", None)
    config |= _picked(problem, _FREE_IN_PROBLEM)
    # These set the blocks' penalties and the copies, so a trial under others has another objective.
    if problem.block_ids is not None:
        config["least_block_threshold"] = LEAST_THRESHOLD
    if problem.has_ranks and Sample.of(problem).once(_has_followed_tail):
        config["followed_reach"] = FOLLOWED_REACH
    if (candidate := config.pop("candidate", None)) is None:
        return config
    if problem.n_unpenalised and candidate.shrinks_kept_inputs:
        config["shrinks_kept_inputs"] = True
    return fields_of(candidate) | config


def _has_followed_tail(whole: Sample) -> bool:
    """On all the rows, or on a side of a fold."""
    sides = (Sample(whole.problem, rows) for fold in whole.problem.folds for rows in fold)
    return any(sample.follows_a_tail() for sample in chain([whole], sides))


def _picked(source: object, names: Sequence[str]) -> Config:
    return {name: getattr(source, name) for name in names}


@cache
def step_of(job: Any) -> Any:
    """The annotation of what a class of jobs yields."""
    return get_args(get_type_hints(job.run)["return"])[0]


def _cohort(config: Config) -> str | None:
    """Paths reach their best at other steps from another start, or with no hidden units."""
    if config["job"] != CrossValidation.__name__:
        return None
    return config["start"] if config["hidden_units"] else f"linear, {config['start']}"


def _run(study: Study, job: Any, report: Report) -> None:
    if isinstance(job, dict):  # Tune's config of a candidate.
        job = CrossValidation(Candidate(**{f.name: job[f.name] for f in fields(Candidate)}))
    best, best_strength = math.inf, math.nan
    for step in job.run(study):
        if not isinstance(step, Score):
            report({}, value=step)
            continue
        if step.loss < best:
            best, best_strength = step.loss, step.strength
        metrics = {"strength": step.strength, "step_loss": step.loss, "n_features": step.size}
        report({"loss": best, "best_strength": best_strength, **metrics}, best, step)
