"""The Tune trainable: a process that runs one trial after another."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

from ray import tune
from threadpoolctl import threadpool_limits

from .encoding import encode
from .messages import Config, Failure, Launch


class Worker(tune.Trainable):
    """Each step reports one step of the workload. A last one says that the trial has ended."""

    def setup(self, config: Config, launch: Launch) -> None:  # type: ignore[override]
        self._failure: Failure | None = None
        try:
            _prepare_process(launch)
            header, arrays = launch.workload
            self._workload = pickle.loads(header, buffers=arrays)
            threadpool_limits(1, "blas")
        except Exception as error:
            self._failure = Failure.of(error)
        cores = launch.cpus_per_trial
        self._map: Callable[..., Any] = ThreadPoolExecutor(cores).map if cores > 1 else map
        self.reset_config(config)

    def reset_config(self, new_config: Config) -> bool:
        if self._failure:
            self._reports: Iterator[dict[str, Any]] = repeat({"setup_error": encode(self._failure)})
        else:
            self._reports = reports(self._workload, dict(new_config), self._map)
        return True

    def step(self) -> dict[str, Any]:
        return next(self._reports)


def reports(
    workload: Any, config: Config, map_folds: Callable[..., Any]
) -> Iterator[dict[str, Any]]:
    """What one trial tells Tune."""
    # An error that reached Tune would cost the worker, and look like a crash.
    metrics: dict[str, Any] = {}
    try:
        for metrics, value in workload.run(config, map_folds):
            yield {**metrics, "value": encode(value)}
    except Exception as error:
        yield {"error": encode(Failure.of(error))}
    else:
        yield dict(metrics)


def _prepare_process(launch: Launch) -> None:
    """Keeps TensorFlow to the cores and GPUs of one trial."""
    os.environ.update(launch.environment)
    sys.path += [path for path in launch.import_paths if path not in sys.path]
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(launch.cpus_per_trial)
    tf.config.threading.set_inter_op_parallelism_threads(launch.cpus_per_trial)
    if not launch.gpus_per_trial:
        tf.config.set_visible_devices([], "GPU")
    for gpu in tf.config.get_visible_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)  # Trials may share it.
