"""Feeds one `Tuner` with the tasks of a whole fit, and keeps its workers warm in between.

Tune drops a worker as soon as no trial waits for it, and a new one takes many seconds to import
TensorFlow and to compile. So a trial that has ended is parked: for Tune it goes on running, until
another trial can take over its worker. This is the only module that uses Tune's developer API
for searchers and schedulers.
"""

import copy
import math
import pickle
import queue
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import ray
from ray.tune import Callback
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from .encoding import decode
from .messages import CLOSE, CUT, NO_ROOM, Config, Failure, Launch, Outcome, Task

_MOST_ATTEMPTS = 4
_RECOUNT_SECONDS = 2


def count_places(launch: Launch) -> int:
    """The number of trials that the living nodes could run at once."""
    needs = {"CPU": launch.cpus_per_trial, "GPU": launch.gpus_per_trial}
    return sum(
        min(int(node["Resources"].get(name, 0) / need) for name, need in needs.items() if need)
        for node in ray.nodes()
        if node["Alive"]
    )


class Dispatcher:
    """The state that the searcher, the scheduler and the callback share."""

    def __init__(
        self, launch: Launch, inbox: "queue.SimpleQueue[bytes]", send: Callable[[Any], None]
    ) -> None:
        self._launch, self._inbox, self._send = launch, inbox, send
        self._queue: deque[Task] = deque()
        self._active: dict[str, Outcome] = {}
        self._waiting: list[Trial] = []
        self._parked: list[Trial] = []
        self._inheriting: set[Trial] = set()
        self._attempts: Counter[Task] = Counter()
        self._judges: dict[str, TrialScheduler] = {}
        self._cut = self._closing = self._just_issued = False
        self._places, self._counted_at = -1, -math.inf

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its searcher into its snapshots, from which we never resume.
        return dict, ()

    def next_config(self, trial_id: str) -> Config | str | None:
        self._read_inbox()
        if self._closing and not self._queue and not self._active:
            return Searcher.FINISHED
        # Tune can hand over one worker in a step. A second trial would ask for a new worker.
        handing_over = self._parked and self._just_issued
        if not self._queue or handing_over or len(self._active) >= self._limit():
            return None
        self._just_issued = True
        self._active[trial_id] = outcome = Outcome(self._queue.popleft())
        return decode(outcome.task.key)

    def added(self, controller: Any, trial: Trial) -> None:
        self._waiting.append(trial)
        if judge := self._judge(controller, self._active[trial.trial_id].task):
            judge.on_trial_add(controller, trial)

    def started(self, trial: Trial) -> None:
        self._inheriting.discard(trial)
        if trial in self._waiting:
            self._waiting.remove(trial)

    def hand_over(self, controller: Any) -> Trial | None:
        """Ends a parked trial, and names the waiting one that gets its worker."""
        self._just_issued = False
        while self._parked and self._closing and not self._active:
            controller.stop_trial(self._parked.pop())
        if not self._parked or not self._waiting:
            return None
        controller.stop_trial(self._parked.pop())
        # The newest, because an older one may have a worker that is nearly ready.
        heir = self._waiting.pop()
        self._inheriting.add(heir)
        return heir

    def reported(self, controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if "setup_error" in result:
            # This worker would fail every task in the queue, and faster than the others run one.
            self._send(_setup_failure(result))
            return TrialScheduler.NOOP
        outcome = self._active[trial.trial_id]
        judge = self._judge(controller, outcome.task)
        if "error" in result:
            outcome.failure = decode(result["error"], [Failure])
        elif "value" in result:
            outcome.values.append(result["value"])
            outcome.losses += [result["loss"]] if "loss" in result else []
            outcome.times.append(result["time_total_s"])
            outcome.cut = self._cut and outcome.task.cohort is not None
            stopped = judge and judge.on_trial_result(controller, trial, result) == judge.STOP
            if not stopped and not outcome.cut:
                return TrialScheduler.CONTINUE
        if judge and outcome.failure:
            judge.on_trial_error(controller, trial)
        elif judge:
            judge.on_trial_complete(controller, trial, result)
        self._send(self._active.pop(trial.trial_id))
        self._parked.append(trial)
        return TrialScheduler.NOOP

    def lost(self, controller: Any, trial: Trial) -> None:
        """Trials catch their own errors, so this one's worker or node has died."""
        # Inheriting a worker that died while it was parked is no fault of the task.
        blameless = trial in self._inheriting
        self.started(trial)
        if trial.trial_id not in self._active:
            return
        task = self._active.pop(trial.trial_id).task
        if judge := self._judge(controller, task):
            judge.on_trial_error(controller, trial)
        self._attempts[task] += not blameless
        if self._attempts[task] < _MOST_ATTEMPTS:
            self._queue.appendleft(task)
        else:
            message = f"A trial lost its worker {_MOST_ATTEMPTS} times: {trial.get_error()}"
            self._send(Outcome(task, failure=Failure("ChildProcessError", message)))

    def _read_inbox(self) -> None:
        # With nothing to wait for, Tune's loop would spin.
        idle = not self._active and not self._queue and not self._closing
        while True:
            try:
                message = pickle.loads(self._inbox.get(block=idle, timeout=1))
            except queue.Empty:
                return
            idle = False
            if message == CLOSE:
                self._closing = True
            elif message == CUT:
                self._cut = True
                while self._queue:
                    self._send(Outcome(self._queue.popleft(), cut=True))
            else:
                self._queue.append(message)

    def _limit(self) -> int:
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            earlier, self._places = self._places, count_places(self._launch)
            self._counted_at = time.monotonic()
            if earlier and not self._places:
                self._send(NO_ROOM)
        # Trials that find no place are what makes an autoscaler add nodes.
        limit = self._places + (0 if self._launch.address is None else self._places // 2 + 1)
        return min(limit, self._launch.n_workers or limit)

    def _judge(self, controller: Any, task: Task) -> TrialScheduler | None:
        """The cohort's copy of the user's scheduler, which knows the trials of earlier runs."""
        if task.cohort is None or self._launch.scheduler is None:
            return None
        if task.cohort not in self._judges:
            judge = self._judges[task.cohort] = copy.deepcopy(self._launch.scheduler)
            for outcome in self._launch.history:
                if outcome.task.cohort == task.cohort and outcome.losses:
                    _replay(judge, controller, outcome)
        return self._judges[task.cohort]


def _setup_failure(result: dict[str, Any]) -> Failure:
    cause = decode(result["setup_error"], [Failure])
    message = (
        f"A worker on node {result['hostname']} ({result['node_ip']}) could not load the search. "
        f"Every node needs the same packages. {cause.kind}: {cause.message}"
    )
    return Failure("ChildProcessError", message, cause.trace)


class _PastTrial:
    def __init__(self, trial_id: str) -> None:
        self.trial_id = trial_id


def _replay(judge: TrialScheduler, controller: Any, outcome: Outcome) -> None:
    trial: Any = _PastTrial(outcome.task.key)
    judge.on_trial_add(controller, trial)
    for step, loss in enumerate(outcome.losses):
        seconds = outcome.times[step] if outcome.times else 0.0
        result = {"loss": loss, "training_iteration": step + 1, "time_total_s": seconds}
        if judge.on_trial_result(controller, trial, result) == judge.STOP:
            break
    judge.on_trial_complete(controller, trial, result)


class DispatchingSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        return self._dispatcher.next_config(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The dispatcher has heard of it from the scheduler."""

    def save(self, checkpoint_path: str) -> None:
        """Tune expects a file. The state of the search is in the journal."""
        open(checkpoint_path, "wb").close()


class DispatchingScheduler(FIFOScheduler):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._dispatcher.added(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self._dispatcher.reported(tune_controller, trial, result)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        self._dispatcher.lost(tune_controller, trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return self._dispatcher.hand_over(tune_controller)


class DispatchingCallback(Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._dispatcher.started(trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        # It runs before Tune's loggers, which need no copy of a network's weights.
        result.pop("value", None)
