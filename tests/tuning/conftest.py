import json
import pickle
import queue
from collections import deque
from pathlib import Path
from unittest.mock import Mock

import pytest

from spinn_tuning import trials
from spinn_tuning.dispatch import Dispatcher
from spinn_tuning.messages import CUT, Outcome
from spinn_tuning.worker import reports


@pytest.fixture(autouse=True)
def no_cluster_of_the_user(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def without_ray(monkeypatch):
    """Runs trials in this process, for tests of what surrounds Ray. Gives the configs that ran."""
    ran = []

    class InlineDriver:
        """Plays Tune's part for the real dispatcher, one trial at a time."""

        reverse = False
        connect = finish = end = lambda self: None

        def __init__(self, launch):
            self.workload = pickle.loads(launch.workload[0], buffers=launch.workload[1])
            self.tasks, self.ended, self.steps, self.cut = deque(), [], None, False
            self.inbox, self.tune = queue.SimpleQueue(), Mock()
            self.dispatcher = Dispatcher(launch, self.inbox, self.ended.append)

        def send(self, message):
            if message == CUT:
                self.cut = True
                self.tell(CUT)
            else:
                self.tasks.append(message)

        def tell(self, message):
            self.inbox.put(pickle.dumps(message))
            return self.dispatcher.next_config(str(len(ran)))

        def receive(self, timeout):
            began = trials.time.monotonic()
            if self.steps is None:
                task = self.tasks.pop() if self.reverse else self.tasks.popleft()
                if self.cut and task.cohort:
                    return Outcome(task, cut=True)
                self.trial = Mock(trial_id=str(len(ran)))
                ran.append(self.tell(task))
                self.dispatcher.added(self.tune, self.trial)
                self.dispatcher.hand_over(self.tune)
                self.steps = enumerate(reports(self.workload, dict(ran[-1]), map), 1)
            for step, result in self.steps:
                result |= {"training_iteration": step, "time_total_s": float(step)}
                self.dispatcher.reported(self.tune, self.trial, result)
                if self.ended:
                    self.steps = None
                    return self.ended.pop()
                if timeout is not None and trials.time.monotonic() - began >= timeout:
                    return None

    monkeypatch.setattr("spinn_tuning.dispatch.count_places", lambda launch: 1)
    monkeypatch.setattr("spinn_tuning.trials.DriverProcess", InlineDriver)
    return ran


@pytest.fixture(scope="session")
def tune_results():
    """Reads the last result of each trial that Tune logged in an experiment's folder."""

    def read(experiment):
        logs = [path.read_text().splitlines() for path in Path(experiment).glob("*/result.json")]
        return [json.loads(lines[-1]) for lines in logs if lines]

    return read
