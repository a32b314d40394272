"""What the driver does on Ray. Each method first takes `user`, which calls back to `Trials`."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any

import ray
from ray.exceptions import RayError

from .launch import Launch
from .outcomes import MOST_ATTEMPTS, Failure, Outcome, Task
from .user_code import Packed
from .worker import Site, run_task

User = Callable[..., Any]

# The jobs that Ray is given at once. Those that find no worker make a cluster grow.
_MOST_UNDER_WAY = 1000


class Cluster:
    """The Ray that the driver has started or joined."""

    def __init__(self, launch: Launch) -> None:
        _join(launch)
        # A private Ray has started with another. The user's loggers look here for their keys.
        os.environ["HOME"] = launch.home
        self.launch, self.one_tuner = launch, threading.Lock()
        self.places = threading.Semaphore(launch.n_workers or _MOST_UNDER_WAY)
        self.pool = ThreadPoolExecutor(launch.n_workers or _MOST_UNDER_WAY)
        cpus, gpus = launch.needs["CPU"], launch.needs["GPU"]
        self._task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=MOST_ATTEMPTS - 1)(
            run_task
        )

    def count_places(self) -> int:
        """The jobs that the nodes could run at once."""
        needs = {name: need for name, need in self.launch.needs.items() if need}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return sum(min(int(has.get(n, 0) / need) for n, need in needs.items()) for has in nodes)

    def run_task(self, site: Site, task: Task, job: bytes, deadline: float) -> Outcome:
        with self.places:
            try:
                return ray.get(self._task.remote(site, task, job, deadline))
            except RayError as error:
                return Outcome(task, failure=Failure.of_lost_worker(error))


class RemoteStudy:
    """A study in the driver. Its data stays in the object store for as long as this lives."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def share(self, user: User, run: Packed) -> None:
        launch = self._cluster.launch
        self._site = Site(launch.environment, launch.import_paths, ray.put(run))

    def run(self, user: User, jobs: list[tuple[Task, bytes, float]]) -> None:
        """A plain task for each job."""
        pool, run_task = self._cluster.pool, self._cluster.run_task
        for future in as_completed([pool.submit(run_task, self._site, *job) for job in jobs]):
            user("record", future.result())

    def tune(self, user: User, *arguments: Any) -> list[dict[str, bytes]]:
        """A search. Tune takes one at a time, and it gets all of `n_workers`."""
        from .tuner import run_search

        cluster = self._cluster
        with cluster.one_tuner, ExitStack() as taken:
            for _ in range(cluster.launch.n_workers or 0):
                taken.enter_context(cluster.places)
            # By default Tune starts a searcher's workers one by one. The surplus grows a cluster.
            os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(cluster.count_places() * 3 // 2 + 1)
            return run_search(user, self._site, cluster.launch, *arguments)


def _join(launch: Launch) -> None:
    if launch.address is None:
        cpus = launch.n_workers and launch.n_workers * int(launch.needs["CPU"])
        ray.init("local", num_cpus=cpus, include_dashboard=False)
        return
    try:
        ray.init(launch.address, runtime_env=launch.runtime_env)
    except (RayError, ConnectionError, RuntimeError) as error:
        # Ray 2.52 names it only in the text of an error further down the chain.
        if "AuthenticationError" in Failure.of(error).trace:
            raise PermissionError(
                f"The Ray cluster at {launch.address} needs its token, and ours is missing or "
                "wrong. Set RAY_AUTH_TOKEN, or RAY_AUTH_MODE=disabled for a cluster that has none."
            ) from error
        cause = error.__cause__ or error
        raise ConnectionError(f"Cannot join a Ray cluster at {launch.address}: {cause}") from error
