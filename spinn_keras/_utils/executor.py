"""Running independent jobs. An executor decides where and when they run, and nothing else."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")
Step_co = TypeVar("Step_co", covariant=True)


class Shared(Protocol):
    """The data that some jobs all read."""

    @property
    def is_small(self) -> bool:
        """Whether those jobs spend most of their time in Python, where threads only get in each
        other's way."""


class Job(Protocol[Step_co]):
    """A frozen dataclass of plain values, whose steps depend on it and on `shared` alone."""

    def run(self, shared: Any) -> Iterator[Step_co]:
        """Yields each step's result."""


@dataclass(frozen=True)
class Finished(Generic[T]):
    """The steps of a job, or the error that ended it."""

    steps: list[T] = field(default_factory=list)
    error: BaseException | None = None

    def result(self) -> T:
        """The last step, for a job that must not fail."""
        if self.error:
            raise self.error
        return self.steps[-1]


class Executor(Protocol):
    """Threads or a cluster. Any thread may call it."""

    def map(self, shared: Any, jobs: Sequence[Job[T]]) -> list[Finished[T]]:
        """Runs `jobs` on `shared`, the data that they all read. The results keep their order."""

    def together(
        self, tasks: Sequence[Callable[[], T]], most: int | None = None, n_shares: int = 1
    ) -> list[T]:
        """Calls `tasks`, which wait on `map`, so that their jobs share the workers.

        Each holds its data while it runs, and `most` have room. If one fails, all work stops
        and its error is raised. Each search among them gets one of the `n_shares` of a time budget.
        """


def run_together(
    tasks: Sequence[Callable[[], T]], width: int, cancel: Callable[[], None]
) -> list[T]:
    """`Executor.together`, `width` tasks at a time. `cancel` makes a waiting `map` raise."""
    if width == 1 or len(tasks) < 2:
        return [task() for task in tasks]
    with ThreadPoolExecutor(width) as pool:
        futures = [pool.submit(task) for task in tasks]
        try:
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            cancel()
            raise
        return [future.result() for future in futures]


class ThreadExecutor:
    """Runs in `n_threads` threads of this process: NumPy's products release the GIL."""

    def __init__(self, n_threads: int, progress: tqdm) -> None:
        self._n_threads, self._progress, self._counting = n_threads, progress, threading.Lock()
        self._pool, self._closed = ThreadPoolExecutor(n_threads), False
        self._one_at_a_time = threading.Lock()

    def map(self, shared: Any, jobs: Sequence[Job[T]]) -> list[Finished[T]]:
        with self._counting:
            self._progress.total += len(jobs)
        return list(self._pool.map(lambda job: self._finish(shared, job), jobs))

    def together(
        self, tasks: Sequence[Callable[[], T]], most: int | None = None, n_shares: int = 1
    ) -> list[T]:
        # A second task fills the gaps between the first's rounds. More would only hold data.
        return run_together(tasks, min(self._n_threads, 2, most or 2), self.close)

    def close(self) -> None:
        """Drops the work that waits, and returns when no thread is left."""
        self._closed = True
        self._pool.shutdown(cancel_futures=True)

    def _finish(self, shared: Shared, job: Job[T]) -> Finished[T]:
        finished: Finished[T] = Finished()
        try:
            with self._one_at_a_time if shared.is_small else nullcontext():
                for step in job.run(shared):
                    if self._closed:
                        raise CancelledError
                    finished.steps.append(step)
        except FloatingPointError as error:
            finished = Finished(error=error)
        with self._counting:
            self._progress.update()
        return finished
