"""The child process that connects to Ray and runs the `Tuner`. It never imports TensorFlow."""

import os
import pickle
import queue
import shutil
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from .driver_process import end_session
from .messages import CONNECTED, Failure, Launch


def main(descriptor: str, scratch: str) -> NoReturn:
    connection = Connection(int(descriptor))
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                inbox.put(connection.recv_bytes())
        _leave(scratch)  # The user's process has gone, or has given up.

    threading.Thread(target=listen, daemon=True).start()
    try:
        launch = pickle.loads(inbox.get())
        _connect(launch)
        connection.send(CONNECTED)
        _tune(launch, inbox, connection)
    except BaseException as error:
        connection.send(Failure.of(error))
    finally:
        _leave(scratch)


def _connect(launch: Launch) -> None:
    import ray
    from ray.exceptions import RayError

    from .feed import count_places

    if launch.address is None:
        cpus = launch.n_workers and launch.n_workers * launch.cpus_per_trial
        ray.init("local", num_cpus=cpus, include_dashboard=False)
        if not count_places(launch):
            found = ray.cluster_resources()
            raise ValueError(
                f"A trial asks for {launch.cpus_per_trial} CPUs and {launch.gpus_per_trial:g} "
                f"GPUs, and this machine has {found.get('CPU', 0):g} and {found.get('GPU', 0):g}."
            )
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


def _tune(launch: Launch, inbox: queue.SimpleQueue[bytes], connection: Connection) -> None:
    from ray import tune

    from .cohorts import Cohorts
    from .feed import MOST_ATTEMPTS, Feed, FeedSearcher
    from .worker import STANDBY, Worker

    feed, experiment = Feed(launch, inbox, connection.send), Path(launch.experiment)
    resources = {"cpu": launch.cpus_per_trial, "gpu": launch.gpus_per_trial}
    tune.Tuner(
        tune.with_resources(tune.with_parameters(Worker, launch=launch), resources),
        tune_config=tune.TuneConfig(
            search_alg=FeedSearcher(feed),
            scheduler=Cohorts(feed),
            num_samples=-1,
            max_concurrent_trials=launch.n_workers,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: (
                f"{'standby' if STANDBY in trial.config else 'trial'}-{trial.trial_id}"
            ),
        ),
        run_config=tune.RunConfig(
            name=experiment.name,
            storage_path=str(experiment.parent),
            callbacks=[feed],
            stop=feed,
            failure_config=tune.FailureConfig(max_failures=MOST_ATTEMPTS - 1),
            # A checkpoint would need a file system that all nodes share.
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()


def _leave(scratch: str) -> NoReturn:
    """Ends our own Ray, if there is one. A cluster frees the workers of a driver that has gone."""
    try:
        end_session(os.getpid())
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
