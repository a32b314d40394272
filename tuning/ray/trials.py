"""The jobs of one study: taken from its journal, or run as plain tasks or as Tune's trials."""

import itertools
import math
import pickle
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from spinn_keras._utils.executor import Finished

from ..common.spaces import Config
from .driver_process import Line
from .encoding import decode, encode
from .outcomes import Outcome, Task
from .search_folder import ANY, SearchFolder, make_search_folder, next_experiment
from .session import Session
from .settings import RaySettings
from .user_code import pack

# Takes a step's metrics for Tune, and optionally its `loss` and a `value` to keep.
Report = Callable[..., None]
# The configs of a search, with `None` while it waits for a trial that is `running`.
Plan = Iterable[Config | None]


class Workload(NamedTuple):
    """The data and the code of a study.

    Attributes:
        run: Runs a job or a config, and reports each of its steps.
        identity: All that decides the result of a config, by name.
        defaults: What a search folder means by leaving out one of those names, if not `None`.
        variant: The settings that may differ between the searches of one folder.
        cohort: Names a config's kind of model. A job that must run to its end has none.
        grace_period: The steps that a trial needs before its loss says much.
        goal: The metric that a scheduler goes by, and its mode.
    """

    run: Callable[[Any, Report], None]
    identity: Mapping[str, object]
    defaults: Mapping[str, object] = {}
    variant: Config | None = None
    cohort: Callable[[Config], str | None] = lambda config: "all"
    grace_period: int = 1
    goal: tuple[str, str] = ("loss", "min")


class Trials:
    """The study `name`, which searches `space`. Where, on how many workers and for how long may
    change between the runs of one search folder; nothing else may."""

    def __init__(
        self, session: Session, name: str, search: RaySettings, workload: Workload, space: object
    ) -> None:
        search.check_goal(*workload.goal)
        self._session, self.search, self._cohort = session, search, workload.cohort
        self._judging = search.scheduler, workload.grace_period, workload.goal
        self._run = pack(workload.run, with_modules=session.launch.address is not None)
        identity = {
            **workload.identity,
            "search space": ANY if space is ANY else [space, search.space],
            "method": search.method,
            "scheduler": search.scheduler,
        }
        for parent in reversed(Path(name).parents):
            make_search_folder(session.root / parent)
        path = session.root / name
        self.folder = SearchFolder(path, identity, workload.defaults, workload.variant)
        self._close_with_this(self.folder.close)
        self._began = None if space is ANY else session.clock.next_turn(self.folder.seconds)
        self._has_result = False
        self.running: set[str] = set()

    def run(self, configs: Sequence[Config], jobs: Sequence[object] = ()) -> list[Outcome]:
        """The outcomes of plain tasks, in order. A worker gets the config if there is no job."""
        tasks = list(map(self._task_of, configs))
        payloads = dict(zip(tasks, jobs or configs, strict=True))
        missing = list(filter(self._is_missing, payloads))
        while missing := [task for task in missing if not (task.cohort and self._is_spent())]:
            self._run_tasks({task: payloads[task] for task in missing}, is_timed=True)
            missing = list(filter(self._is_missing, missing))
        return [self.folder.outcomes.get(task.key, Outcome(task, cut=True)) for task in tasks]

    def tune(self, plan: Plan) -> list[Outcome]:
        """The outcomes of the distinct trials of a search, in the order of its plan."""
        known, asked = self.folder.outcomes, dict[str, Task]()
        due = self._due(plan, asked)
        if (first := next(due, None)) is not None:
            self._run_tuner(itertools.chain([first], due))
            self.running.clear()
        # A scheduler can stop all the trials of a kind of model that is merely slow to start.
        cohorts: dict[str | None, list[Outcome]] = {}
        for outcome in (known[key] for key in asked if key in known and known[key].is_result):
            cohorts.setdefault(outcome.task.cohort, []).append(outcome)
        halted = [each for each in cohorts.values() if all(trial.stopped for trial in each)]
        if best := [min(each, key=lambda trial: trial.losses[-1]).task for each in halted]:
            self._run_tasks({task: decode(task.key) for task in best}, is_timed=False)
        return [known[key] for key in asked if key in known]

    def finished(self, outcome: Outcome, kind: Any) -> Finished[Any]:
        """Each of its steps has the annotation `kind`."""
        if outcome.failure:
            return Finished(error=outcome.failure.exception())
        return Finished([self.folder.decode(value, kind) for value in outcome.values])

    def _task_of(self, config: Config) -> Task:
        return Task(encode(config), self._cohort(config))

    def _due(self, plan: Plan, asked: dict[str, Task]) -> Iterator[Config | None]:
        """The plan without the trials that need not run. It notes them all as `asked`."""
        for config in plan:
            if config is None:
                yield None
            elif (task := self._task_of(config)).key not in asked:
                asked[task.key] = task
                if self._is_missing(task) and not self._is_spent():
                    self.running.add(task.key)
                    yield config

    def _is_missing(self, task: Task) -> bool:
        known = self.folder.outcomes.get(task.key)
        self._has_result |= bool(task.cohort and known and known.is_result)
        return known is None or known.cut

    def _is_spent(self) -> bool:
        """The time is never up before some candidate has a result."""
        return self._has_result and time.time() >= self._deadline()

    def _deadline(self) -> float:
        return math.inf if self._began is None else self._session.clock.deadline

    def _run_tasks(self, jobs: Mapping[Task, object], is_timed: bool) -> None:
        line, requests = self._line, []  # The start of Ray moves the deadline.
        for number, (task, job) in enumerate(jobs.items()):
            may_stop = is_timed and task.cohort and (number > 0 or self._has_result)
            requests.append((task, pickle.dumps(job), self._deadline() if may_stop else math.inf))
        self._session.progress.total += len(requests)
        line.call("run", requests, record=self._record)

    def _run_tuner(self, due: Iterator[Config | None]) -> None:
        def record(outcome: Outcome) -> None:
            outcome.task = self._task_of(decode(outcome.task.key))
            self.running.discard(outcome.task.key)
            self._session.progress.total += 1
            self._record(outcome)

        callbacks, experiment = self.search.callbacks, next_experiment(self.folder.path)
        served = {"propose": partial(next, due), "record": record, "is_spent": self._is_spent}
        show = partial(print, end="", file=sys.stdout)
        settings = (experiment, callbacks, *self._judging, math.isfinite(self._deadline()))
        states = self._line.call("tune", *settings, show=show, **served)
        for callback, attributes in zip(callbacks, states, strict=True):
            for name, pickled in attributes.items():
                with suppress(Exception):  # One that holds Tune's trials loads only in a driver.
                    setattr(callback, name, pickle.loads(pickled))

    @cached_property
    def _line(self) -> Line:
        line = self._session.connect()
        self._close_with_this(line.close)
        line.call("share", self._run)
        return line

    def _close_with_this(self, close: Callable[[], None]) -> None:
        """Or with the session, if that ends first. A finished study must not hold its data."""
        self._session.callback(weakref.finalize(self, close))

    def _record(self, outcome: Outcome) -> None:
        failure, clock = outcome.failure, self._session.clock
        if failure and failure.kind == "ChildProcessError":  # That worker can run no job at all.
            raise failure.exception()
        if self._began is not None and outcome.task.cohort:
            clock.last_result = time.time()
            outcome.seconds = clock.last_result - self._began
            self._has_result |= outcome.is_result
        # A divergence would recur. Any other failure may have been mended by the next run.
        if failure and failure.kind != "FloatingPointError":
            self.folder.outcomes[outcome.task.key] = outcome
        elif outcome.times or not outcome.cut:
            self.folder.add_outcome(outcome)
        self._session.progress.update()
