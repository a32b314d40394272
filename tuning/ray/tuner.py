"""A search as a stock `Tuner`, in the driver. `user` calls a function of the user's process."""

import io
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import cloudpickle
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from ..common.spaces import Config
from .encoding import decode, encode
from .launch import Launch
from .outcomes import MOST_ATTEMPTS, Failure, Outcome, Task
from .worker import STEP, Site, run_trial


def run_search(
    user: Callable[..., Any],
    site: Site,
    launch: Launch,
    n_places: int,
    experiment: Path,
    callbacks: Sequence[tune.Callback],
    scheduler: Any,
    grace_period: int,
    goal: tuple[str, str],
) -> list[dict[str, bytes]]:
    """Returns the attributes that each callback has in the end."""
    if scheduler == "asha":
        scheduler = ASHAScheduler(max_t=10**6, grace_period=grace_period, reduction_factor=2)
    if scheduler is not None:  # Either call does nothing where the user has set it.
        scheduler.set_search_properties(goal[0], None)
        scheduler.set_search_properties(None, goal[1])
    # By default Tune starts a searcher's workers one by one. The surplus makes a cluster grow.
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(n_places + n_places // 2 + 1)
    recorder = _Recorder(user)
    trainable = tune.with_parameters(run_trial, site=site, metric=goal[0])
    tuner = tune.Tuner(
        tune.with_resources(trainable, launch.needs),
        tune_config=tune.TuneConfig(
            search_alg=_Proposer(recorder),
            scheduler=scheduler,
            num_samples=-1,
            max_concurrent_trials=launch.n_workers,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: f"trial-{trial.trial_id}",
        ),
        run_config=tune.RunConfig(
            name=experiment.name,
            storage_path=str(experiment.parent),
            callbacks=[recorder, *callbacks],
            stop=recorder,
            verbose=0,
        ),
    )
    with redirect_stdout(_Console(user) if callbacks else sys.stdout):
        tuner.fit()
    return list(map(_attributes, callbacks))


class _Recorder(tune.Callback, tune.Stopper):
    """Turns the trials into outcomes, and stops them all when the time is up."""

    def __init__(self, user: Callable[..., Any]) -> None:
        self._user, self._losses_of_workers = user, Counter[str]()
        self._open: dict[str, Outcome] = {}
        self._lost: deque[Config] = deque()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Tune pickles it into its snapshots. We resume from the journal.
        return dict, ()

    def next_config(self, trial_id: str) -> Config | str | None:
        end = None if self._open else Searcher.FINISHED
        config = self._lost.popleft() if self._lost else self._user("propose", end)
        if isinstance(config, dict):
            self._open[trial_id] = Outcome(Task(encode(config)))
        return config

    def on_trial_result(self, iteration: int, trials: Any, trial: Trial, result: Config) -> None:
        outcome = self._open[trial.trial_id]
        outcome.extend(result.pop(STEP))  # Tune's loggers come next, and need no predictions.
        outcome.stopped = result["done"]

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial) -> None:
        self._user("record", self._open.pop(trial.trial_id))

    def on_step_end(self, iteration: int, trials: list[Trial]) -> None:
        """Finds the trials that were cut or lost their worker. Not all of them get a hook."""
        for trial in (t for t in trials if t.trial_id in self._open and t.is_finished()):
            outcome = self._open.pop(trial.trial_id)
            if trial.status == Trial.TERMINATED:
                outcome.cut = True
            else:
                self._losses_of_workers[key := outcome.task.key] += 1
                if self._losses_of_workers[key] < MOST_ATTEMPTS:
                    self._lost.append(decode(key))
                    continue
                outcome.failure = Failure.of_lost_worker(trial.get_error())
            self._user("record", outcome)

    def stop_all(self) -> bool:
        return self._user("is_spent")

    def __call__(self, trial_id: str, result: Config) -> bool:
        return False


class _Proposer(Searcher):
    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def suggest(self, trial_id: str) -> Any:
        return self._recorder.next_config(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The plan finds it in the journal."""


class _Console(io.StringIO):
    def __init__(self, user: Callable[..., Any]) -> None:
        self._user = user

    def write(self, text: str) -> int:
        self._user("show", text)
        return len(text)


def _attributes(callback: tune.Callback) -> dict[str, bytes]:
    """Those that can go back to the user's process, unlike an open file."""
    pickled = {}
    for name, value in vars(callback).items():
        with suppress(Exception):
            pickled[name] = cloudpickle.dumps(value)
    return pickled
