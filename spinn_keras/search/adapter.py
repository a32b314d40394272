"""Runs a search that has no executor, but the two methods of earlier releases.

`open(problem, progress)` is a context manager that gives the `Workers` of one fit. The optional
`select(problem, subsamples, progress)` gives the selection on each half of the rows.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from tqdm.auto import tqdm

from spinn_keras._utils import arguments
from spinn_keras._utils.executor import Executor, Finished, ThreadExecutor
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.lists import ListFits
from spinn_keras.search.searches import Search, ThreadSearch, Workers
from spinn_keras.search.study import Study

T = TypeVar("T")


def as_search(given: object, n_threads: int) -> Search:
    """The search that an estimator's argument `search` stands for."""
    if given is None:
        return ThreadSearch(n_threads)
    if not hasattr(given, "open"):
        arguments.refuse("search", "None or a search such as spinn_tuning.RaySearch", given)
    if isinstance(given, Search) and _inherits(given, "open", "select"):
        return given
    return _Adapted(given, n_threads)


def _inherits(search: object, *methods: str) -> bool:
    return all(getattr(type(search), name, None) is getattr(Search, name) for name in methods)


class _Adapted(Search):
    def __init__(self, search: object, n_threads: int) -> None:
        self._search, self._n_threads = search, n_threads

    @contextmanager
    def executor(self, progress: tqdm) -> Iterator[Executor]:
        with closing(ThreadExecutor(self._n_threads, progress)) as threads, ExitStack() as opened:
            yield _FitByFit(self._search, threads, opened, progress)

    def explore(self, study: Study, executor: Executor) -> list[Score]:
        assert isinstance(executor, _FitByFit) and study.space
        if study.plain:
            return super().explore(study, executor)
        return executor.open(study).explore(study.space)


class _FitByFit:
    """Gives one fit at a time to the search. What it has no method for runs in threads."""

    def __init__(self, search: Any, threads: Executor, opened: ExitStack, progress: tqdm) -> None:
        self._search, self._threads = search, threads
        self._opened, self._progress = opened, progress

    def open(self, study: Study) -> Workers:
        search = self._search
        folder = getattr(search, "storage_path", None)
        # A search folder belongs to one fit, so each outer fold has its own inside it.
        if study.name and folder and hasattr(search, "__dataclass_fields__"):
            search = dataclasses.replace(search, storage_path=Path(folder, study.name))
        # A fit that chose a list made no restarts, and left its search open.
        self._opened.close()
        self._workers: Workers = self._opened.enter_context(
            search.open(study.problem, self._progress)
        )
        return self._workers

    def map(self, shared: Study, jobs: Sequence[Any]) -> list[Finished[Any]]:
        results: Sequence[object]
        if isinstance(jobs[0], ListFits):
            return self._threads.map(shared, jobs)
        if not shared.plain:
            results = self._workers.refit(jobs)
            self._opened.close()
        elif shared.space is None and self._selects:
            results = self._search.select(shared.problem, jobs, self._progress)
        else:
            return self._threads.map(shared, jobs)
        return [Finished([each]) for each in results]

    def together(self, tasks: Sequence[Callable[[], T]], most: int | None = None) -> list[T]:
        return [task() for task in tasks]

    @property
    def _selects(self) -> bool:
        # A subclass that only defines `open` inherits a `select` with no executor behind it.
        return hasattr(self._search, "select") and not _inherits(self._search, "select", "executor")
