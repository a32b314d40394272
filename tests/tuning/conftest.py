import json
import queue
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import pytest

from spinn_tuning.ray.cohorts import Cohorts
from spinn_tuning.ray.feed import Feed
from spinn_tuning.ray.user_code import unpack
from spinn_tuning.ray.worker import STUDY, Worker


@pytest.fixture(autouse=True)
def no_cluster_of_the_user(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


class Trial(SimpleNamespace):
    __hash__ = object.__hash__


class Tune:
    """Plays Tune's part for the real feed and schedulers, calling them in Tune's order."""

    def __init__(self, send):
        self.inbox, self.count = queue.SimpleQueue(), 0
        self.feed = Feed(SimpleNamespace(address=None), self.inbox, send)
        self.scheduler = Cohorts(self.feed)

    def send(self, message):
        self.inbox.put(cloudpickle.dumps(message))

    def get_live_trials(self):
        return []

    def start(self):
        self.count += 1
        trial = Trial(trial_id=str(self.count), step=0)
        trial.config = self.feed.next_config(trial.trial_id)
        if trial.config is None:
            return None
        self.scheduler.on_trial_add(self, trial)
        self.feed.on_trial_start(0, [], trial)
        return trial

    def report(self, trial, result):
        """Whether the trial goes on."""
        trial.step += 1
        result |= {"training_iteration": trial.step, "time_total_s": float(trial.step)}
        ends = self.feed(trial.trial_id, result) or result.get("done")
        ends = ends or self.scheduler.on_trial_result(self, trial, dict(result)) == "STOP"
        self.feed.on_trial_result(0, [], trial, result)
        if ends:
            self.scheduler.on_trial_complete(self, trial, result)
            self.feed.on_trial_complete(0, [], trial)
        return not ends


@pytest.fixture
def mock_tune(monkeypatch):
    monkeypatch.setattr("spinn_tuning.ray.feed.count_places", lambda launch: 2)
    monkeypatch.setattr("spinn_tuning.ray.feed.share", unpack)
    monkeypatch.setattr("spinn_tuning.ray.worker._load", lambda run: run)
    return Tune


@pytest.fixture
def without_ray(monkeypatch, mock_tune):
    """Runs trials in this process, for tests of what surrounds Ray. Gives the configs that ran."""
    ran = []

    class InlineDriver:
        launch = SimpleNamespace(address=None)
        finish = end = lambda self: None

        def __init__(self, search, experiment, record, fail):
            experiment.mkdir()
            self.record, self.tune = record, mock_tune(self.deliver)
            self.worker = object.__new__(Worker)

        def deliver(self, message):
            self.record(*message)

        def send(self, message):
            self.tune.send(message)
            trial = self.tune.start()
            if trial and STUDY not in trial.config:
                self.tune.feed.on_trial_complete(0, [], trial)
            elif trial:
                ran.append(trial.config)
                self.worker.reset_config(trial.config)
                while self.tune.report(trial, self.worker.step()):
                    pass

    monkeypatch.setattr("spinn_tuning.ray.trials.DriverProcess", InlineDriver)
    return ran


@pytest.fixture(scope="session")
def tune_results():
    """Reads the last result of each trial that Tune logged in an experiment's folder."""

    def read(experiment):
        logs = [
            path.read_text().splitlines() for path in Path(experiment).glob("trial-*/result.json")
        ]
        return [json.loads(lines[-1]) for lines in logs if lines]

    return read
