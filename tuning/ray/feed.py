"""Gives Tune the tasks of all studies as they come, and sends back what became of them.

Tune drops a worker that no trial waits for, and a new one takes seconds to start and to load its
libraries. So between tasks a worker gets a standby trial, which ends when work waits.
"""

import base64
import pickle
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import ray
from ray.tune import Callback, Stopper
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from ..common.spaces import Config
from .encoding import decode
from .messages import CLOSE, NO_ROOM, Failure, Launch, Opening, Outcome, Task
from .worker import STANDBY, STUDY

Trials = list[Trial]

MOST_ATTEMPTS = 4
_RECOUNT_SECONDS = 2


def count_places(launch: Launch) -> int:
    """The number of trials that the living nodes could run at once."""
    needs = {"CPU": launch.cpus_per_trial, "GPU": launch.gpus_per_trial}
    return sum(
        min(int(node["Resources"].get(name, 0) / need) for name, need in needs.items() if need)
        for node in ray.nodes()
        if node["Alive"]
    )


def share(data: object) -> str:
    """Puts `data` in the object store. The reference is text, since Tune logs every config."""
    return base64.b64encode(ray.cloudpickle.dumps(ray.put(data))).decode()


class Feed(Callback, Stopper):
    """Hands out the tasks in order, gathers their results, and stops unwanted trials.

    Attributes:
        tasks: The study and the outcome so far of each live trial but the standbys, by its id.
    """

    def __init__(
        self, launch: Launch, inbox: SimpleQueue[bytes], send: Callable[[object], None]
    ) -> None:
        self._launch, self._inbox, self._send = launch, inbox, send
        self.studies: dict[str, Opening] = {}
        self.tasks: dict[str, tuple[str, Outcome]] = {}
        self._data: dict[str, str] = {}
        self._queue: deque[tuple[str, Task]] = deque()
        self._standbys: set[str] = set()
        self._running: set[str] = set()
        self._n_workers, self._closing = 0, False
        self._places, self._recount_at = -1, 0.0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Tune pickles it into its snapshots, from which we never resume.
        return dict, ()

    def next_config(self, trial_id: str) -> Config | str | None:
        if self.stop_all():
            return Searcher.FINISHED
        has_free_worker = len(self.tasks) + len(self._standbys) < self._n_workers
        may_add_worker = not self._standbys & self._running and len(self.tasks) < self._limit()
        while self._queue and (has_free_worker or may_add_worker):
            study, task = self._queue.popleft()
            if not self.studies[study].budget.stops(task):
                self.tasks[trial_id] = study, Outcome(task)
                return decode(task.key) | {STUDY: {"name": study, "data": self._data[study]}}
            self._send((study, Outcome(task, cut=True)))
        if not has_free_worker:
            return None
        self._standbys.add(trial_id)
        return {STANDBY: True}

    def stop_all(self) -> bool:
        """Tune asks at every turn of its loop, so this is where the messages are read."""
        while not self._inbox.empty():
            match pickle.loads(self._inbox.get()):
                case (study, Opening() as opening):
                    self.studies[study], self._data[study] = opening, share(opening.run)
                    opening.run.clear()
                case (study, task):
                    self._queue.append((study, task))
                case message:
                    self._closing = message == CLOSE
        return self._closing

    def __call__(self, trial_id: str, result: Config) -> bool:
        """Whether the trial is to stop at this result."""
        if trial_id in self._standbys:
            return bool(self._queue or self.tasks.keys() - self._running)
        study, outcome = self.tasks[trial_id]
        outcome.cut = "value" in result and self.studies[study].budget.stops(outcome.task)
        return outcome.cut

    def on_trial_start(self, iteration: int, trials: Trials, trial: Trial, **_: Any) -> None:
        self._running.add(trial.trial_id)
        self._n_workers = max(self._n_workers, len(self._running))

    def on_trial_result(
        self, iteration: int, trials: Trials, trial: Trial, result: Config, **_: Any
    ) -> None:
        if "setup_error" in result:
            # This worker would fail every task in the queue, and faster than the others run one.
            self._send(decode(result["setup_error"], [Failure]))
        elif "error" in result:
            self.tasks[trial.trial_id][1].failure = decode(result["error"], [Failure])
        elif "value" in result:
            outcome = self.tasks[trial.trial_id][1]
            # Tune's loggers come after this, and need no copy of weights and predictions.
            outcome.values.append(result.pop("value"))
            outcome.losses += [result["loss"]] if "loss" in result else []
            outcome.times.append(result["time_total_s"])

    def on_trial_complete(self, iteration: int, trials: Trials, trial: Trial, **_: Any) -> None:
        self._running.discard(trial.trial_id)
        self._standbys.discard(trial.trial_id)
        if trial.trial_id in self.tasks:
            study, outcome = self.tasks.pop(trial.trial_id)
            self.studies[study].budget.note(outcome)
            self._send((study, outcome))

    def on_trial_recover(self, iteration: int, trials: Trials, trial: Trial, **_: Any) -> None:
        """Trials catch their own errors, so its worker has died. Tune starts it afresh."""
        self._running.discard(trial.trial_id)
        self._n_workers = len(self._running)
        if trial.trial_id in self.tasks:
            study, outcome = self.tasks[trial.trial_id]
            self.tasks[trial.trial_id] = study, Outcome(outcome.task)

    def on_trial_error(self, iteration: int, trials: Trials, trial: Trial, **_: Any) -> None:
        self.on_trial_recover(iteration, trials, trial)
        if trial.trial_id in self.tasks and trial.num_failures < MOST_ATTEMPTS:
            # Tune gives up at once on a trial whose worker dies as it takes it over.
            study, outcome = self.tasks.pop(trial.trial_id)
            self._queue.appendleft((study, outcome.task))
        elif trial.trial_id in self.tasks:
            message = f"A trial lost its worker {MOST_ATTEMPTS} times: {trial.get_error()}"
            self.tasks[trial.trial_id][1].failure = Failure("ChildProcessError", message)
        self.on_trial_complete(iteration, trials, trial)

    def _limit(self) -> int:
        if time.monotonic() > self._recount_at:
            earlier, self._places = self._places, count_places(self._launch)
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS
            if earlier and not self._places:
                self._send(NO_ROOM)
        # Trials that find no place are what makes an autoscaler add nodes.
        return self._places + (0 if self._launch.address is None else self._places // 2 + 1)


class FeedSearcher(Searcher):
    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed

    def suggest(self, trial_id: str) -> Any:
        return self._feed.next_config(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The feed hears of it as a callback."""
