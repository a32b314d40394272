"""Runs the trials of many studies on one Ray, or takes them from their journals."""

import math
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from spinn_keras._utils.executor import Finished

from ..common.spaces import Config
from .driver_process import DriverProcess
from .encoding import encode
from .messages import Budget, Opening, Outcome, Task
from .search_folder import ANY, SearchFolder, make_search_folder, next_experiment
from .settings import RaySettings
from .user_code import pack

Steps = Iterator[tuple[Config, object]]
Run = Callable[[Config], Steps]


@dataclass(frozen=True)
class Workload:
    """The data and the code of a study.

    Attributes:
        run: Yields for each step its metrics, with a `loss`, and a value that `encode` takes.
        identity: All that decides the result of a config, by name.
        defaults: What a search folder means by leaving out one of those names, if not `None`.
        variant: The settings that may differ between the searches of one folder.
        cohort: Names the trials that can be compared with a config's, step by step. A trial
            that must run to its end has none.
        grace_period: The steps that a trial needs before its loss says much.
        steps_needed: The steps that a trial needs to be chosen.
    """

    run: Run
    identity: Mapping[str, object]
    defaults: Mapping[str, object] = field(default_factory=dict)
    variant: Config | None = None
    cohort: Callable[[Config], str | None] = lambda config: "all"
    grace_period: int = 1
    steps_needed: int = 1


class Trials:
    """The trials of one study."""

    def __init__(
        self,
        session: "Session",
        name: str,
        search: RaySettings,
        workload: Workload,
        folder: SearchFolder,
    ) -> None:
        self.name, self.search, self.workload, self.folder = name, search, workload, folder
        self._session = session
        self.futures: dict[str, Future[Outcome]] = {}
        searched = [each for each in folder.history.values() if each.task.cohort is not None]
        self._began = time.monotonic() - max((each.seconds for each in searched), default=0)
        seconds = math.inf if search.time_budget is None else search.time_budget
        self.budget = Budget(self._began + seconds, workload.steps_needed)
        for outcome in searched:
            self.budget.note(outcome)

    def submit(self, config: Config) -> Future[Outcome]:
        """Starts a trial, unless it is known or the time is up."""
        task = Task(encode(config), self.workload.cohort(config))
        with self._session.lock:
            if task.key not in self.futures:
                future = self.futures[task.key] = Future()
                earlier = self.folder.outcomes.get(task.key)
                if self.budget.stops(task) or (earlier and not earlier.cut):
                    future.set_result(earlier or Outcome(task, cut=True))
                else:
                    self._session.start(self, task)
            return self.futures[task.key]

    def run(self, configs: Iterable[Config]) -> list[Outcome]:
        """The outcome of each config, in order."""
        return [future.result() for future in list(map(self.submit, configs))]

    def finished(self, outcome: Outcome, kind: type, *parts: type) -> Finished[Any]:
        """Each of its steps is a `kind`, and may hold `parts`."""
        if outcome.failure:
            return Finished(error=outcome.failure.exception())
        return Finished([self.folder.decode(value, kind, *parts) for value in outcome.values])

    def record(self, outcome: Outcome) -> None:
        outcome.seconds = time.monotonic() - self._began
        self.budget.note(outcome)
        # A divergence would recur. Any other failure may have been mended by the next run.
        diverged = outcome.failure and outcome.failure.kind == "FloatingPointError"
        if diverged or (outcome.values and not outcome.failure):
            self.folder.add_outcome(outcome)
        self.futures[outcome.task.key].set_result(outcome)


class Session:
    """Ray starts with the first trial that a journal lacks, and serves all the later ones."""

    def __init__(self, search: RaySettings, root: Path, progress: tqdm, cleanup: ExitStack) -> None:
        self.search, self.lock = search, threading.RLock()
        self._root, self._progress, self._cleanup = root, progress, cleanup
        self.driver: DriverProcess | None = None
        self._started: dict[str, Trials] = {}
        self._error: BaseException | None = None

    def open(self, name: str, search: RaySettings, workload: Workload, space: object) -> Trials:
        """`space` is what is searched. Where, on how many workers and for how long may change
        between the runs of one search folder; nothing else may."""
        identity = {
            **workload.identity,
            "search space": ANY if space is ANY else [space, search.space],
            "method": search.method,
            "scheduler": search.scheduler,
        }
        with self.lock:
            for parent in reversed(Path(name).parents):
                make_search_folder(self._root / parent)
            folder = SearchFolder(self._root / name, identity, workload.defaults, workload.variant)
            return Trials(
                self, name, search, workload, self._cleanup.enter_context(closing(folder))
            )

    def start(self, trials: Trials, task: Task) -> None:
        if self._error:
            raise self._error
        if self.driver is None:
            experiment = next_experiment(self._root)
            self.driver = DriverProcess(self.search, experiment, self._record, self.fail)
        if trials.name not in self._started:
            self._started[trials.name], workload = trials, trials.workload
            run = pack(workload.run, with_modules=self.driver.launch.address is not None)
            history = [each for each in trials.folder.history.values() if not each.cut]
            scheduler, grace_period = trials.search.scheduler, workload.grace_period
            opening = Opening(run, scheduler, grace_period, history, trials.budget)
            self.driver.send((trials.name, opening))
        self._progress.total += 1
        self.driver.send((trials.name, task))

    def forget(self, trials: Trials) -> None:
        """For a study whose trials have all ended."""
        self._started.pop(trials.name, None)
        trials.folder.outcomes.clear()
        trials.folder.history.clear()

    def fail(self, error: BaseException | None = None) -> None:
        """Ends every wait for a trial, now and later: by default with the error being handled."""
        with self.lock:
            self._error = self._error or error or sys.exception() or CancelledError()
            for trials in self._started.values():
                for future in trials.futures.values():
                    if not future.done():
                        future.set_exception(self._error)

    def _record(self, name: str, outcome: Outcome) -> None:
        with self.lock:
            if not self._error:
                self._started[name].record(outcome)
                self._progress.update()


@contextmanager
def open_session(search: RaySettings, progress: tqdm) -> Iterator[Session]:
    with ExitStack() as cleanup:
        path = search.storage_path or cleanup.enter_context(tempfile.TemporaryDirectory())
        session = Session(search, Path(path).expanduser().resolve(), progress, cleanup)
        try:
            yield session
            if session.driver and search.storage_path:
                session.driver.finish()
        finally:
            session.fail()
            if session.driver:
                session.driver.end()
