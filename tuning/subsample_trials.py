"""Stability selection on Ray: a trial is the selection on one half of the rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from spinn_keras.search.subsample import Subsample, select_units
from spinn_keras.solver.problem import Candidate, Problem

from .encoding import fields_of, fingerprint
from .estimator_search import Paths
from .messages import Config
from .search_folder import SearchFolder
from .trials import RESTART, open_trials

if TYPE_CHECKING:
    from .ray_search import RaySearch


@dataclass(frozen=True)
class Halves(Paths):
    """The workload. Its trials count as final restarts, so no scheduler or budget stops them."""

    def run(
        self, config: Config, map_folds: Callable[..., Any]
    ) -> Iterator[tuple[dict[str, Any], Any]]:
        quota, number = config.pop("quota"), config.pop(RESTART)
        units = select_units(self.problem, Subsample(Candidate(**config), quota, number))
        yield {"n_features": len(units)}, units


def select_on_ray(
    search: "RaySearch", problem: Problem, subsamples: Sequence[Subsample], progress: tqdm
) -> list[tuple[int, ...]]:
    workload, folder = Halves(problem), None
    if search.storage_path:
        # Opening makes it a search folder. A later fit would refuse one that held only ours.
        parent = SearchFolder(search.storage_path, {})
        parent.close()
        # Other halves, as of another `n_subsamples`, get a folder of their own.
        folder = parent.path / f"stability-{fingerprint(workload.identity())[:12]}"
    search = replace(search, storage_path=folder, method="auto", space=None, scheduler=None)
    configs = [
        fields_of(each.candidate) | {"quota": each.quota, RESTART: each.number}
        for each in subsamples
    ]
    with open_trials(search, workload, {}, progress) as trials:
        return [trials.folder.decode(value, tuple) for value in trials.refit(configs)]
