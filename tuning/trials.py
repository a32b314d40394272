"""Runs trials on Ray, or takes them from the journal if an earlier run finished them."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import cloudpickle
from tqdm.auto import tqdm

from .driver_process import DriverProcess, find_cluster
from .encoding import encode
from .messages import CUT, Config, Launch, Outcome, Task
from .search_folder import SearchFolder
from .user_code import pack

if TYPE_CHECKING:
    from .ray_search import RaySearch

# The entry of a config that makes its trial a final fit, and numbers that fit.
RESTART = "final_restart"


class Workload(Protocol):
    """The data and the code of a search. Each worker gets it once."""

    @property
    def grace_period(self) -> int:
        """The steps that a trial needs before its loss says much."""

    def identity(self) -> dict[str, Any]:
        """All that decides the result of a config, by name."""

    def cohort(self, config: Config) -> str:
        """Trials of one cohort can be compared step by step."""

    def is_usable(self, outcome: Outcome) -> bool:
        """Whether the trial got far enough to be chosen."""

    def run(
        self, config: Config, map_folds: Callable[..., Any]
    ) -> Iterator[tuple[dict[str, Any], Any]]:
        """Yields for each step its metrics, with a `loss`, and a value that `encode` takes."""


class Trials:
    """Ray starts with the first trial that the journal lacks, and serves all the later ones."""

    def __init__(
        self,
        search: "RaySearch",
        workload: Workload,
        folder: SearchFolder,
        progress: tqdm,
        cleanup: ExitStack,
    ) -> None:
        self.folder = folder
        self._search, self._workload = search, workload
        self._progress, self._cleanup = progress, cleanup
        self._driver: DriverProcess | None = None
        self._running: set[str] = set()
        self._ended: dict[str, Outcome] = {}
        self._was_cut = False
        searched = [each for each in folder.outcomes.values() if each.task.cohort is not None]
        self._has_result = any(map(workload.is_usable, searched))
        self._began = time.monotonic() - max((each.seconds for each in searched), default=0)

    @property
    def out_of_time(self) -> bool:
        return self._seconds_left() == 0

    def submit(self, config: Config) -> str:
        """Starts a trial, unless it is known or the time is up. Returns the key for `wait`."""
        task = Task(encode(config), None if RESTART in config else self._workload.cohort(config))
        if task.key in self._running or task.key in self._ended:
            return task.key
        earlier = self.folder.outcomes.get(task.key)
        too_late = task.cohort is not None and self.out_of_time
        if too_late or (earlier and not earlier.cut):
            self._ended[task.key] = earlier or Outcome(task, cut=True)
        else:
            self._connected().send(task)
            self._running.add(task.key)
            self._progress.total += 1
        return task.key

    def wait(self, key: str) -> Outcome:
        while key in self._running:
            driver = self._connected()
            if self.out_of_time and not self._was_cut:
                driver.send(CUT)
                self._was_cut = True
            if outcome := driver.receive(None if self._was_cut else self._seconds_left()):
                self._record(outcome)
        return self._ended[key]

    def run(self, configs: Sequence[Config]) -> list[Outcome]:
        """The outcome of each distinct config, in order."""
        return [self.wait(key) for key in dict.fromkeys(map(self.submit, configs))]

    def refit(self, configs: Sequence[Config]) -> list[str]:
        """The encoded value of each final restart."""
        self._was_cut = True  # The budget is for the search alone.
        outcomes = self.run(configs)
        for outcome in outcomes:
            if outcome.failure:
                raise outcome.failure.exception()
        return [outcome.values[-1] for outcome in outcomes]

    def finish(self) -> None:
        if self._driver:
            self._driver.finish()

    def _seconds_left(self) -> float | None:
        """A search with nothing to choose from goes on past its budget."""
        if self._search.time_budget is None or not self._has_result:
            return None
        return max(0, self._began + self._search.time_budget - time.monotonic())

    def _record(self, outcome: Outcome) -> None:
        outcome.seconds = time.monotonic() - self._began
        self._has_result = self._has_result or self._workload.is_usable(outcome)
        # A divergence would recur. Any other failure may have been mended by the next run.
        diverged = outcome.failure and outcome.failure.kind == "FloatingPointError"
        if diverged or (outcome.values and not outcome.failure):
            self.folder.add_outcome(outcome)
        self._running.remove(outcome.task.key)
        self._ended[outcome.task.key] = outcome
        self._progress.update()

    def _connected(self) -> DriverProcess:
        if self._driver is None:
            self._driver = DriverProcess(self._launch())
            self._cleanup.callback(self._driver.end)
            self._driver.connect()
        return self._driver

    def _launch(self) -> Launch:
        search = self._search
        address, runtime_env = find_cluster(search.address)
        paths = map(os.path.abspath, sys.path)
        return Launch(
            address,
            runtime_env,
            experiment=str(self.folder.next_experiment()),
            n_workers=search.n_workers,
            cpus_per_trial=search.cpus_per_trial,
            gpus_per_trial=search.gpus_per_trial,
            scheduler=_scheduler(search.scheduler, self._workload.grace_period),
            history=[each for each in self.folder.outcomes.values() if not each.cut],
            workload=pack(self._workload, with_modules=address is not None),
            environment=_worker_environment(),
            import_paths=[p for p in paths if not p.startswith((sys.prefix, sys.base_prefix))],
        )


@contextmanager
def open_trials(
    search: "RaySearch", workload: Workload, space: Mapping[str, Any], progress: tqdm
) -> Iterator[Trials]:
    """`space` is what is searched. Where, on how many workers and for how long may change
    between the runs of one search folder; nothing else may."""
    identity = {
        "kind of model": type(workload).__name__,
        **workload.identity(),
        "search space": [space, search.space],
        "method": search.method,
        "scheduler": search.scheduler,
    }
    with ExitStack() as cleanup:
        path = search.storage_path or cleanup.enter_context(tempfile.TemporaryDirectory())
        folder = cleanup.enter_context(closing(SearchFolder(path, identity)))
        trials = Trials(search, workload, folder, progress, cleanup)
        yield trials
        if search.storage_path:
            trials.finish()


def _scheduler(given: Any, grace_period: int) -> Any:
    if given is None:
        return None
    from ray.tune.schedulers import ASHAScheduler

    scheduler = cloudpickle.loads(cloudpickle.dumps(given))
    if given == "asha":
        scheduler = ASHAScheduler(max_t=10_000, grace_period=grace_period, reduction_factor=2)
    if scheduler.metric != "loss":
        scheduler.set_search_properties("loss", None)
    scheduler.set_search_properties(None, "min")
    return scheduler


def _worker_environment() -> dict[str, str]:
    environment = {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "3"}
    # It changes the last digits of some results.
    if (onednn := os.environ.get("TF_ENABLE_ONEDNN_OPTS")) is not None:
        environment["TF_ENABLE_ONEDNN_OPTS"] = onednn
    return environment
