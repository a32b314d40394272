"""The child process that is Ray's driver. It serves each study over a connection of its own."""

import os
import pickle
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

import ray
from ray.exceptions import RayError

from . import driver_process
from .launch import Launch
from .outcomes import MOST_ATTEMPTS, Failure, Outcome, Task
from .user_code import Packed
from .worker import Site, run_task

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
        remote = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=MOST_ATTEMPTS - 1)
        self.task = remote(run_task)

    def count_places(self) -> int:
        """The jobs that the nodes could run at once."""
        needs = {name: need for name, need in self.launch.needs.items() if need}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return sum(min(int(has.get(n, 0) / need) for n, need in needs.items()) for has in nodes)


class RemoteStudy:
    """A study in the driver. Its data stays in the object store for as long as this lives."""

    def __init__(self, cluster: Cluster, connection: Connection) -> None:
        self._cluster, self._connection, self._lock = cluster, connection, threading.Lock()

    def serve(self) -> None:
        """The other end of `Line.call`."""
        with self._connection as connection, suppress(EOFError, ConnectionError):
            connection.send((None, self._cluster.count_places()))
            while request := connection.recv_bytes():
                try:
                    method, arguments = pickle.loads(request)
                    reply = getattr(self, method)(*arguments)
                except Exception as error:
                    reply = Failure.of(error)
                connection.send((None, reply))

    def share(self, run: Packed) -> None:
        self._site = Site(self._cluster.launch, ray.put(run))

    def run(self, jobs: list[tuple[Task, bytes, float]]) -> None:
        """A plain task for each job."""
        for future in as_completed([self._cluster.pool.submit(self._run, *job) for job in jobs]):
            self._user("record", future.result())

    def tune(self, *arguments: Any) -> list[dict[str, bytes]]:
        """A search. Tune takes one at a time, and it gets all of `n_workers`."""
        from .tuner import run_search

        cluster = self._cluster
        with cluster.one_tuner, ExitStack() as taken:
            for _ in range(cluster.launch.n_workers or 0):
                taken.enter_context(cluster.places)
            # By default Tune starts a searcher's workers one by one. The surplus grows a cluster.
            os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(cluster.count_places() * 3 // 2 + 1)
            return run_search(self._user, self._site, *arguments)

    def _run(self, task: Task, job: bytes, deadline: float) -> Outcome:
        with self._cluster.places:
            try:
                return ray.get(self._cluster.task.remote(self._site, task, job, deadline))
            except RayError as error:
                return Outcome(task, failure=Failure.of_lost_worker(error))

    def _user(self, name: str, *arguments: object) -> Any:
        """Calls one of the functions that the user's process serves."""
        with self._lock:
            self._connection.send((name, arguments))
            return self._connection.recv()


def main(descriptor: str, scratch: str) -> None:
    launch, listener = pickle.load(sys.stdin.buffer), socket.socket(fileno=int(descriptor))
    threading.Thread(target=_leave_with_the_user, args=[scratch]).start()
    connections = iter(lambda: Connection(listener.accept()[0].detach()), None)
    try:
        cluster = Cluster(launch)
    except BaseException as error:
        for connection in connections:
            connection.send((None, Failure.of(error)))
    for connection in connections:
        threading.Thread(target=RemoteStudy(cluster, connection).serve).start()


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


def _leave_with_the_user(scratch: str) -> None:
    """Ends our own Ray, if there is one. A cluster frees the workers of a driver that has gone."""
    os.read(sys.stdin.fileno(), 1)  # It returns when the user's process closes its end.
    # As a new program, since Ray would end this one as soon as its node is gone.
    os.execv(sys.executable, [sys.executable, "-P", "-m", driver_process.__name__, scratch])


if __name__ == "__main__":
    main(*sys.argv[1:])
