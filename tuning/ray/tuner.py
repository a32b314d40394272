"""A search as a stock `Tuner`, in the driver. `user` calls a function of the user's process."""

import io
import sys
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
from .encoding import encode
from .outcomes import MOST_ATTEMPTS, Failure, Outcome, Task
from .worker import STEP, Site, run_trial

User = Callable[..., Any]

# Each report costs Tune milliseconds. If only its logs read them, a trial's are this far apart.
_PAUSE_SECONDS = 5.0


def run_search(
    user: User,
    site: Site,
    experiment: Path,
    callbacks: Sequence[tune.Callback],
    scheduler: Any,
    grace_period: int,
    goal: tuple[str, str],
    has_budget: bool,
) -> list[dict[str, bytes]]:
    """Returns the attributes that each callback has in the end."""
    if scheduler == "asha":
        scheduler = ASHAScheduler(max_t=10**6, grace_period=grace_period, reduction_factor=2)
    if scheduler is not None:  # Either call does nothing where the user has set it.
        scheduler.set_search_properties(goal[0], None)
        scheduler.set_search_properties(None, goal[1])
    recorder = _Recorder(user)
    pause = 0.0 if scheduler or callbacks or has_budget else _PAUSE_SECONDS
    trainable = tune.with_parameters(run_trial, site=site, metric=goal[0], pause=pause)
    tuner = tune.Tuner(
        tune.with_resources(trainable, site.launch.needs),
        tune_config=tune.TuneConfig(
            search_alg=_Proposer(recorder),
            scheduler=scheduler,
            num_samples=-1,
            max_concurrent_trials=site.launch.n_workers,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: f"trial-{trial.trial_id}",
        ),
        run_config=tune.RunConfig(
            name=experiment.name,
            storage_path=str(experiment.parent),
            failure_config=tune.FailureConfig(max_failures=MOST_ATTEMPTS - 1),
            callbacks=[recorder, *callbacks],
            stop=recorder if has_budget else None,
            verbose=0,
        ),
    )
    with redirect_stdout(_Console(user) if callbacks else sys.stdout):
        tuner.fit()
    for outcome in recorder.running.values():
        outcome.cut = True
        user("record", outcome)
    return list(map(_attributes, callbacks))


class _Recorder(tune.Callback, tune.Stopper):
    """Turns the trials into outcomes, and stops them all when the time is up."""

    def __init__(self, user: User) -> None:
        self.user, self.running = user, dict[str, Outcome]()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Tune pickles it into its snapshots. We resume from the journal.
        return dict, ()

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.running[trial.trial_id] = Outcome(Task(encode(trial.config)))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: Config, **info: Any
    ) -> None:
        outcome = self.running[trial.trial_id]
        outcome.extend(result.pop(STEP))  # Tune's loggers come next, and need no predictions.
        outcome.stopped = result["done"]

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.user("record", self.running.pop(trial.trial_id))

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self.running.pop(trial.trial_id, None)
        failure = Failure.of_lost_worker(trial.get_error())
        self.user("record", Outcome(Task(encode(trial.config)), failure=failure))

    def stop_all(self) -> bool:
        return self.user("is_spent")

    def __call__(self, trial_id: str, result: Config) -> bool:
        return False


class _Proposer(Searcher):
    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def suggest(self, trial_id: str) -> Any:
        return self._recorder.user("propose", Searcher.FINISHED)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The plan finds it in the journal."""


class _Console(io.StringIO):
    def __init__(self, user: User) -> None:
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
