import json
import pickle
from collections import deque
from pathlib import Path

import pytest

from spinn_tuning.encoding import decode, encode
from spinn_tuning.messages import CUT, Failure, Outcome


@pytest.fixture(autouse=True)
def no_cluster_of_the_user(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def without_ray(monkeypatch):
    """Runs trials in this process, for tests of what surrounds Ray. Gives the configs that ran."""
    ran = []

    class InlineDriver:
        def __init__(self, launch):
            self.workload = pickle.loads(launch.workload[0], buffers=launch.workload[1])
            self.tasks, self.cut = deque(), False

        def send(self, message):
            if message == CUT:
                self.cut = True
            else:
                self.tasks.append(message)

        def receive(self, timeout):
            outcome = Outcome(self.tasks.pop() if self.reverse else self.tasks.popleft())
            if self.cut and outcome.task.cohort:
                return Outcome(outcome.task, cut=True)
            ran.append(decode(outcome.task.key))
            try:
                for metrics, value in self.workload.run(decode(outcome.task.key), map):
                    outcome.losses.append(metrics.get("loss"))
                    outcome.values.append(encode(value))
            except Exception as error:
                outcome.failure = Failure.of(error)
            return outcome

        reverse = False
        connect = finish = end = lambda self: None

    monkeypatch.setattr("spinn_tuning.trials.DriverProcess", InlineDriver)
    return ran


@pytest.fixture(scope="session")
def tune_results():
    """Reads the last result of each trial that Tune logged in an experiment's folder."""

    def read(experiment):
        logs = [path.read_text().splitlines() for path in Path(experiment).glob("*/result.json")]
        return [json.loads(lines[-1]) for lines in logs if lines]

    return read
