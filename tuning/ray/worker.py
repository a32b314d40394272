"""What a worker does with a job, be it a plain Ray task or a trial of Tune's."""

import math
import os
import pickle
import platform
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import ray
from threadpoolctl import threadpool_limits

from ..common.spaces import Config
from .encoding import encode
from .outcomes import Failure, Outcome, Task
from .user_code import unpack

# The entry of a trial's result that is for the journal, and not for Tune's logs.
STEP = "spinn_step"


class Site(NamedTuple):
    """What a worker needs for the jobs of a study. `data` refers to its packed `Workload.run`."""

    environment: dict[str, str]
    import_paths: list[str]
    data: ray.ObjectRef


class _OutOfTime(BaseException):
    """Passes through the job's own handlers."""


def run_task(site: Site, task: Task, job: bytes, deadline: float) -> Outcome:
    outcome = Outcome(task, cut=True)

    def note(metrics: Config, step: Outcome) -> None:
        outcome.extend(step)
        if time.time() >= deadline and not step.failure:
            raise _OutOfTime

    if time.time() < deadline:
        with suppress(_OutOfTime):
            _run(site, task, job, note)
            outcome.cut = False
    return outcome


def allow_slow_stop() -> None:
    """Tune fails a worker's next trial if a stopped one takes 2 s to end, as a busy fit can."""
    os.environ.setdefault("TUNE_FUNCTION_THREAD_TIMEOUT_S", "120")


def run_trial(config: Config, site: Site, metric: str) -> None:
    """An error that reached Tune would cost the worker, so it is reported as a score of NaN."""
    from ray import tune

    def note(metrics: Config, step: Outcome) -> None:
        tune.report({"loss": math.nan, metric: math.nan, **metrics, STEP: step})

    allow_slow_stop()
    _run(site, Task(encode(config)), pickle.dumps(config), note)


def _run(site: Site, task: Task, job: bytes, note: Callable[[Config, Outcome], None]) -> None:
    def report(metrics: Config, loss: float | None = None, value: object = None) -> None:
        losses, values = [] if loss is None else [loss], [] if value is None else [encode(value)]
        note(metrics, Outcome(task, losses, values, [time.monotonic() - began]))

    try:
        run, began = _load(site), time.monotonic()
        run(pickle.loads(job), report)
    except Exception as error:
        note({"error": repr(error)}, Outcome(task, failure=Failure.of(error)))


def _load(site: Site) -> Any:
    os.environ.update(site.environment)
    sys.path += [path for path in site.import_paths if path not in sys.path]
    try:
        return _unpacked(site.data)
    except Exception as error:
        raise ChildProcessError(
            f"A worker on node {platform.node()} ({ray.util.get_node_ip_address()}) could not load "
            f"the search. Every node needs the same packages. {error!r}"
        ) from error


@lru_cache(maxsize=2)
def _unpacked(data: ray.ObjectRef) -> Any:
    run = unpack(ray.get(data))
    threadpool_limits(1, "blas")
    return run
