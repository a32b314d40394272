"""What an estimator takes as `search=`, and the default. It imports nothing slow."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Protocol

from tqdm.auto import tqdm

from spinn_keras._utils.executor import Executor, ThreadExecutor
from spinn_keras.search.study import Study
from spinn_keras.solver.problem import Problem

if TYPE_CHECKING:
    from spinn_keras.search.cross_validation import Score
    from spinn_keras.search.refit import Restart
    from spinn_keras.search.space import SearchSpace
    from spinn_keras.search.subsample import Subsample
    from spinn_keras.solver.working_set import Solution


class Workers(Protocol):
    """What `Search.open` gives."""

    def explore(self, space: "SearchSpace") -> list["Score"]:
        """The scores of the candidates tried: at least one."""

    def refit(self, restarts: Sequence["Restart"]) -> list["Solution"]:
        """The solution of each restart."""


class Search:
    """Says where jobs run, and which candidates are tried."""

    def executor(self, progress: tqdm) -> AbstractContextManager[Executor]:
        """The executor of a whole job. It adds jobs to `progress.total`, and counts them off."""
        raise NotImplementedError

    def explore(self, study: Study, executor: Executor) -> list["Score"]:
        """The scores of the candidates tried: at least one."""
        assert study.space is not None
        return study.space.explore(study, executor)

    @contextmanager
    def open(self, problem: Problem, progress: tqdm) -> Iterator[Workers]:
        """An executor for one fit, in the form that `search.adapter` describes."""
        with self.executor(progress) as executor:
            yield _OneFit(self, executor, Study(problem))

    def select(
        self, problem: Problem, subsamples: Sequence["Subsample"], progress: tqdm
    ) -> list[tuple[int, ...]]:
        """The selection on each subsample, in the form that `search.adapter` describes."""
        with self.executor(progress) as executor:
            study = Study(problem, name="stability", plain=True)
            return [each.result() for each in executor.map(study, subsamples)]


class ThreadSearch(Search):
    """Runs in `n_jobs` threads of this process."""

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs

    def executor(self, progress: tqdm) -> AbstractContextManager[Executor]:
        return closing(ThreadExecutor(self.n_jobs, progress))


class _OneFit:
    def __init__(self, search: Search, executor: Executor, study: Study) -> None:
        self._search, self._executor, self._study = search, executor, study

    def explore(self, space: "SearchSpace") -> list["Score"]:
        self._study = Study(self._study.problem, space)
        return self._search.explore(self._study, self._executor)

    def refit(self, restarts: Sequence["Restart"]) -> list["Solution"]:
        return [each.result() for each in self._executor.map(self._study, restarts)]
