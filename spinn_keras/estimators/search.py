"""Where candidates are scored: the interface of `search=`, and the default, in threads."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

from sklearn.exceptions import FitFailedWarning
from tqdm.auto import tqdm

from spinn_keras.estimators.space import SearchSpace
from spinn_keras.solver.cross_validation import Score, score_candidate
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.refit import Restart, fit_restart
from spinn_keras.solver.subsample import Subsample, select_units
from spinn_keras.solver.working_set import Solution

T = TypeVar("T")


class Workers(Protocol):
    """Runs the independent parts of one fit. Results come back in the order asked for."""

    def explore(self, space: SearchSpace) -> list[Score]:
        """The scores of the candidates tried, from `score_candidate`: at least one."""

    def refit(self, restarts: Sequence[Restart]) -> list[Solution]:
        """`fit_restart` of each restart."""


class Search(Protocol):
    """What an estimator takes as `search=`.

    One that also has a `select` like `ThreadSearch`'s runs stability selection. Without it, that
    runs in threads.
    """

    def open(self, problem: Problem, progress: tqdm) -> AbstractContextManager[Workers]:
        """Workers for `problem`. They add their tasks to `progress.total`, and count them off."""


def report_failures(errors: Sequence[BaseException], scores: Sequence[Score]) -> None:
    """Warns of the candidates that failed, or raises the first error if none gave a score."""
    if errors and not scores:
        raise errors[0]
    if errors:
        message = f"{len(errors)} of the candidates failed. The first error: {errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=2)


class ThreadSearch:
    """Runs in `n_jobs` threads of this process: the compiled loop releases the GIL."""

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs

    @contextmanager
    def open(self, problem: Problem, progress: tqdm) -> Iterator[Workers]:
        # Candidates only wait for their folds, which all share one pool: no core sits idle while
        # the last candidate finishes, or while the slowest fold of one does.
        solvers, candidates = ThreadPoolExecutor(self.n_jobs), ThreadPoolExecutor(self.n_jobs + 1)
        try:
            yield _Threads(problem, progress, solvers, candidates)
        finally:
            solvers.shutdown(cancel_futures=True)
            candidates.shutdown(cancel_futures=True)

    def select(
        self, problem: Problem, subsamples: Sequence[Subsample], progress: tqdm
    ) -> list[tuple[int, ...]]:
        """`select_units` of each subsample, in order."""
        with ThreadPoolExecutor(self.n_jobs) as pool:
            return _counted(pool, partial(select_units, problem), subsamples, progress)


def _counted(
    pool: ThreadPoolExecutor, function: Callable[[Any], T], tasks: Sequence[Any], progress: tqdm
) -> list[T]:
    progress.total += len(tasks)
    results = []
    for result in pool.map(function, tasks):
        results.append(result)
        progress.update()
    return results


class _Threads:
    def __init__(
        self,
        problem: Problem,
        progress: tqdm,
        solvers: ThreadPoolExecutor,
        candidates: ThreadPoolExecutor,
    ) -> None:
        self._problem, self._progress = problem, progress
        self._solvers, self._candidates = solvers, candidates
        self._errors: list[BaseException] = []

    def explore(self, space: SearchSpace) -> list[Score]:
        scores = space.search(self._problem, self._score)
        report_failures(self._errors, scores)
        return scores

    def refit(self, restarts: Sequence[Restart]) -> list[Solution]:
        fit = partial(fit_restart, self._problem)
        return _counted(self._solvers, fit, restarts, self._progress)

    def _score(self, candidates: list[Candidate]) -> list[Score]:
        self._progress.total += len(candidates)
        paths = [score_candidate(self._problem, each, self._solvers.map) for each in candidates]
        scores: list[Score] = []
        for future in [self._candidates.submit(list, path) for path in paths]:
            try:
                scores += future.result()
            except FloatingPointError as error:
                self._errors.append(error)
            self._progress.update()
        return scores
