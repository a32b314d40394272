"""What an estimator takes as `search=`, and the default. It does not import TensorFlow."""

from contextlib import AbstractContextManager, closing

from tqdm.auto import tqdm

from spinn_keras._utils import arguments
from spinn_keras._utils.executor import Executor, ThreadExecutor
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.rounds import search_in_rounds
from spinn_keras.search.study import Study


class Search:
    """Says where jobs run, and which candidates are tried."""

    def executor(self, progress: tqdm) -> AbstractContextManager[Executor]:
        """The executor of a whole job. It adds jobs to `progress.total`, and counts them off."""
        raise NotImplementedError

    def explore(self, study: Study, executor: Executor) -> list[Score]:
        """The scores of the candidates tried: at least one."""
        return search_in_rounds(study, executor)


class ThreadSearch(Search):
    """Runs in `n_jobs` threads of this process."""

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs

    def executor(self, progress: tqdm) -> AbstractContextManager[Executor]:
        return closing(ThreadExecutor(self.n_jobs, progress))


def as_search(given: object, n_threads: int) -> Search:
    """The search that an estimator's argument `search` stands for."""
    if given is None:
        return ThreadSearch(n_threads)
    if not isinstance(given, Search):
        arguments.refuse("search", "None or a search such as spinn_tuning.RaySearch", given)
    return given
