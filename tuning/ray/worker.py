"""What a worker does with a job, be it a plain Ray task or a trial of Tune's."""

import math
import os
import pickle
import platform
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import ray
from threadpoolctl import threadpool_limits

from ..common.spaces import Config
from .encoding import encode
from .launch import Launch
from .outcomes import Failure, Outcome, Task
from .user_code import unpack

# The entry of a trial's result that is for the journal, and not for Tune's logs.
STEP = "spinn_step"


class Site(NamedTuple):
    """What a worker needs for the jobs of a study. `data` refers to its packed `Workload.run`."""

    launch: Launch
    data: ray.ObjectRef


class _OutOfTime(BaseException):
    """Passes through the job's own handlers."""


def run_task(site: Site, task: Task, job: bytes, deadline: float) -> Outcome:
    def check_time(metrics: Config) -> None:
        if time.time() >= deadline:
            raise _OutOfTime

    outcome = Outcome(task)
    try:
        check_time({})
        _run(site, job, outcome, check_time)
    except _OutOfTime:
        outcome.cut = True
    return outcome


def allow_slow_stop() -> None:
    """Tune fails a worker's next trial if a stopped one takes 2 s to end, as a busy fit can."""
    os.environ.setdefault("TUNE_FUNCTION_THREAD_TIMEOUT_S", "120")


def run_trial(config: Config, site: Site, metric: str, pause: float) -> None:
    """Steps that follow a report within `pause` seconds go with the next one."""
    from ray import tune

    unsent, latest, due = Outcome(Task(encode(config))), Config(), time.monotonic() + pause

    def send(metrics: Config, is_last: bool = False) -> None:
        nonlocal latest, due
        latest = metrics
        if is_last or time.monotonic() >= due:
            tune.report({**metrics, STEP: unsent.take_steps()})
            due = time.monotonic() + pause

    allow_slow_stop()
    _run(site, pickle.dumps(config), unsent, send)
    if unsent.failure:  # An error that reached Tune would cost the worker.
        error = f"{unsent.failure.kind}: {unsent.failure.message}"
        send({"loss": math.nan, metric: math.nan, "error": error}, is_last=True)
    elif unsent.times:
        send(latest, is_last=True)


def _run(site: Site, job: bytes, outcome: Outcome, after_step: Callable[[Config], None]) -> None:
    def report(metrics: Config, loss: float | None = None, value: object = None) -> None:
        outcome.losses += [] if loss is None else [loss]
        outcome.values += [] if value is None else [encode(value)]
        outcome.times.append(time.monotonic() - began)
        after_step(metrics)

    try:
        run, began = _load(site), time.monotonic()
        run(pickle.loads(job), report)
    except Exception as error:
        outcome.failure = Failure.of(error)


def _load(site: Site) -> Any:
    os.environ.update(site.launch.environment)
    sys.path += [path for path in site.launch.import_paths if path not in sys.path]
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
