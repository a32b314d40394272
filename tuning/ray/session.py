"""One Ray, one search folder and one time budget for all the studies of a job."""

import math
import tempfile
import threading
import time
import warnings
from concurrent.futures import CancelledError
from contextlib import ExitStack
from pathlib import Path

from tqdm.auto import tqdm

from .driver_process import DriverProcess, Line
from .launch import plan_launch
from .settings import RaySettings


class Clock:
    """Deals `seconds` in `n_shares` to searches that take turns. Ray's `start_up` comes off first.

    A turn ends at a fixed time, so the final fit and the baselines before it are paid from it.
    """

    def __init__(self, seconds: float | None) -> None:
        self._seconds = math.inf if seconds is None else seconds
        self.n_shares, self.start_up, self._n_turns = 1, 0.0, 0
        self._began = self.last_result = time.time()

    def next_turn(self, spent: float) -> float:
        """When the turn began, given the seconds that its search has `spent` in earlier runs."""
        self._n_turns += 1
        self._began -= spent
        return self.last_result - spent

    @property
    def deadline(self) -> float:
        """The end of this turn."""
        part = min(self._n_turns / self.n_shares, 1)
        return self._began + self.start_up + part * (self._seconds - self.start_up)


class Session(ExitStack):
    """Ray starts with the first job that a journal lacks, and serves all the later ones."""

    def __init__(self, search: RaySettings, progress: tqdm) -> None:
        super().__init__()
        self.search, self.progress = search, progress
        self.launch, self.clock = plan_launch(search), Clock(search.time_budget)
        path = search.storage_path or self.enter_context(tempfile.TemporaryDirectory())
        self.root = Path(path).expanduser().resolve()
        self.lock, self._is_cancelled = threading.RLock(), False
        self._driver: DriverProcess | None = None

    def connect(self) -> Line:
        began, is_first = time.time(), False
        with self.lock:
            if self._is_cancelled:
                raise CancelledError
            if self._driver is None:
                self._driver, is_first = DriverProcess(self.launch, self.root / "driver.log"), True
                self.callback(self._driver.end)
        line = self._driver.connect()
        if is_first:
            self.clock.start_up = time.time() - began
        if not line.n_places:
            needs = "{CPU} CPUs and {GPU:g} GPUs for a trial".format_map(self.launch.needs)
            if self.launch.address is None:
                raise ValueError(f"This machine does not have {needs}.")
            message = f"No node of the Ray cluster has {needs}. The search waits for one."
            warnings.warn(message, stacklevel=1)
        return line

    def cancel(self) -> None:
        """Ends every wait for a job, now and later."""
        with self.lock:
            self._is_cancelled = True
            if self._driver:
                self._driver.end()
