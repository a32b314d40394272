"""The search that runs on Ray Tune."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from tqdm.auto import tqdm

from spinn_keras._utils.executor import Executor
from spinn_keras.search.rounds import search_in_rounds
from spinn_keras.search.searches import Search
from spinn_keras.search.study import Study

from . import require_ray
from .settings import RaySettings

if TYPE_CHECKING:
    from spinn_keras.search.cross_validation import Score

    from .executor import RayExecutor


@dataclass(frozen=True, kw_only=True)
class RaySearch(RaySettings, Search):
    """Runs a search, its final fit, outer folds and stability selection on Ray workers.

    Give it to an estimator or to `tune_model` as `search=`. It holds only settings. Without a
    `storage_path` one can serve many fits; a search folder belongs to a single one.

    Args:
        address: A cluster to join: `"HOST:PORT"`, or `"auto"` on one of its nodes. `None` joins
            the Ray that is initialised or that `RAY_ADDRESS` names, and otherwise starts a
            private one for the length of the fit. `"local"` always starts one.
        storage_path: The search folder. It keeps the results, and a search that finds its
            own trials there resumes. `None` keeps nothing.
        method: `"grid"`, `"random"`, `"bayesian"`, `"nelder-mead"` or a Tune `Searcher`.
            `"auto"` is the grid, unless the space has a distribution: then it is random.
        space: For each setting a Tune distribution, a list of choices or one value.
        scheduler: `"asha"`, or a Tune scheduler that only stops trials.
        n_trials: The most settings that the method tries. By default a whole grid; otherwise 32,
            or with a time budget 1,000.
        time_budget: Seconds for the whole job. The main fit and each outer fold get an equal share.
        n_workers: The most trials at a time. By default, as many as there is room for.
        cpus_per_trial: The cores of a worker. A Keras model can use several, an estimator one.
        gpus_per_trial: The GPUs of a worker. With a fraction, workers share one.
        callbacks: Tune callbacks, such as loggers. They see the trials of every search.

    Example:

    ```python
    search = RaySearch(method="bayesian", n_trials=50, storage_path="trials")
    SpinnRegressor(search=search, random_state=0).fit(X, y)
    ```
    """

    @contextmanager
    def executor(self, progress: tqdm) -> Iterator[Executor]:
        require_ray()
        from .executor import RayExecutor
        from .session import Session

        with Session(self, progress) as session:
            yield RayExecutor(session)

    def explore(self, study: Study, executor: Executor) -> list["Score"]:
        assert study.space is not None
        if study.plain or self.is_default:
            return search_in_rounds(study, executor, None if study.plain else self.n_trials)
        # Only now, because the plain grid does not need this process to import Ray.
        from .estimator_search import explore_candidates

        return explore_candidates(study, cast("RayExecutor", executor))
