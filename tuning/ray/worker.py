"""The Tune trainable: a process that runs one trial after another."""

import base64
import os
import pickle
import platform
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import ray
from ray import tune
from threadpoolctl import threadpool_limits

from ..common.spaces import Config
from .encoding import encode
from .messages import Failure, Launch
from .user_code import unpack

if TYPE_CHECKING:
    from .trials import Run

# The entries of a config that give a trial its study's data, or make it a standby.
STUDY, STANDBY = "spinn_study", "spinn_standby"


class Worker(tune.Trainable):
    """Each step reports one step of a task. A last one says that the trial has ended."""

    def setup(self, config: Config, launch: Launch) -> None:  # type: ignore[override]
        os.environ.update(launch.environment)
        sys.path += [path for path in launch.import_paths if path not in sys.path]
        self.reset_config(config)

    def reset_config(self, new_config: Config) -> bool:
        self._reports = _stand_by() if STANDBY in new_config else self._run(dict(new_config))
        return True

    def step(self) -> Config:
        return next(self._reports)

    def _run(self, config: Config) -> Iterator[Config]:
        # An error that reached Tune would cost the worker, and look like a crash.
        try:
            run = _load(config.pop(STUDY)["data"])
        except Exception as error:
            yield {"setup_error": encode(_on_this_node(Failure.of(error))), "done": True}
            return
        metrics: Config = {}
        try:
            for metrics, value in run(config):
                yield {**metrics, "value": encode(value)}
        except Exception as error:
            metrics = {"error": encode(Failure.of(error))}
        yield {**metrics, "done": True}


def _stand_by() -> Iterator[Config]:
    """Reports ever less often, so that many idle workers do not keep the driver busy."""
    seconds = 0.05
    while True:
        time.sleep(seconds)
        yield {}
        seconds = min(1.3 * seconds, 2)


@lru_cache(maxsize=2)
def _load(reference: str) -> "Run":
    run = unpack(ray.get(pickle.loads(base64.b64decode(reference))))
    threadpool_limits(1, "blas")
    return run


def _on_this_node(cause: Failure) -> Failure:
    message = (
        f"A worker on node {platform.node()} ({ray.util.get_node_ip_address()}) could not load "
        f"the search. Every node needs the same packages. {cause.kind}: {cause.message}"
    )
    return Failure("ChildProcessError", message, cause.trace)
