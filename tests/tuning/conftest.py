import json
import os
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from types import SimpleNamespace

import pytest
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from spinn_tuning.ray import driver as on_ray
from spinn_tuning.ray import worker
from spinn_tuning.ray.driver_process import Line
from spinn_tuning.ray.encoding import decode
from spinn_tuning.ray.user_code import unpack


@pytest.fixture(autouse=True)
def no_cluster_of_the_user(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture(scope="module")
def loopback_ray():
    """The environment in which a Ray that a test starts keeps to this machine."""
    # In /tmp, because the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as home, pytest.MonkeyPatch.context() as patch:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for name, value in {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
            "RAY_health_check_period_ms": "500",
        }.items():
            patch.setenv(name, value)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


class Trial(SimpleNamespace):
    __hash__ = object.__hash__

    def is_finished(self):
        return self.status != "RUNNING"

    def get_error(self):
        return "out of memory"


class MockTuner:
    """Calls the real searcher, scheduler and callbacks in Tune's order, one trial at a time.

    It takes up to `at_once` configs, and runs the last first. A `MemoryError` kills a worker.
    """

    at_once = 1

    def __init__(self, trainable, tune_config, run_config):
        self.trainable, self.searcher = trainable, tune_config.search_alg
        self.scheduler, self.run = tune_config.scheduler or FIFOScheduler(), run_config
        self.trials = []

    def fit(self):
        Path(self.run.storage_path, self.run.name).mkdir()
        while not self.is_stopped():
            for _ in range(self.at_once):
                config = self.searcher.suggest(name := str(len(self.trials)))
                if isinstance(config, dict):
                    self.trials.append(
                        Trial(trial_id=name, config=config, status="RUNNING", step=0)
                    )
            if not self.get_live_trials():
                assert config == Searcher.FINISHED
                return
            for trial in reversed(self.get_live_trials()):
                self.trial = trial
                self.run_trial()

    def is_stopped(self):
        return self.run.stop is not None and self.run.stop.stop_all()

    def get_live_trials(self):
        return [trial for trial in self.trials if not trial.is_finished()]

    def run_trial(self):
        for _ in range(self.run.failure_config.max_failures + 1):
            self.trial.status, self.trial.step = "RUNNING", 0
            self.scheduler.on_trial_add(self, self.trial)
            self.call("on_trial_start", trial=self.trial)
            with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
                patch.setattr(tune, "report", self.report)
                self.trainable(self.trial.config)
                self.complete()
            if self.trial.status != "ERROR":
                return
        self.call("on_trial_error", trial=self.trial)

    def report(self, result):
        trial = self.trial
        if "MemoryError" in result.get("error", ""):
            trial.status = "ERROR"
            sys.exit()
        trial.step += 1
        result |= {"training_iteration": trial.step, "time_total_s": float(trial.step)}
        result["done"] = self.scheduler.on_trial_result(self, trial, result) == "STOP"
        self.call("on_trial_result", trial=trial, result=result)
        if result["done"]:
            self.complete()
        elif self.is_stopped():
            trial.status = "TERMINATED"
        if trial.is_finished():
            sys.exit()

    def complete(self):
        self.trial.status = "TERMINATED"
        self.call("on_trial_complete", trial=self.trial)

    def call(self, hook, **arguments):
        for callback in self.run.callbacks:
            getattr(callback, hook)(iteration=0, trials=self.trials, **arguments)


@pytest.fixture
def mock_tuner(monkeypatch):
    monkeypatch.setattr(tune, "Tuner", MockTuner)
    monkeypatch.setattr(MockTuner, "at_once", 1)
    monkeypatch.setattr(tune, "with_resources", lambda trainable, resources: trainable)
    monkeypatch.setenv("TUNE_MAX_PENDING_TRIALS_PG", "auto")
    return MockTuner


@pytest.fixture
def without_ray(monkeypatch, mock_tuner):
    """Runs the driver and its jobs in this process. Gives the configs that ran."""
    ran, one_job = [], threading.Lock()

    def remote(site, task, *arguments):
        outcome = worker.run_task(site, task, *arguments)
        if outcome.times or not outcome.cut:
            ran.append(decode(task.key))
        return outcome

    def submit(function, *arguments):
        with one_job:
            (future := Future()).set_result(function(*arguments))
        return future

    def with_parameters(trainable, **parameters):
        return lambda config: (ran.append(config), trainable(config, **parameters))

    class InlineDriver:
        def __init__(self, launch, log):
            self.cluster, self.log = on_ray.Cluster(launch), log
            self.cluster.pool = SimpleNamespace(submit=submit)

        def connect(self):
            ours, theirs = Pipe()
            threading.Thread(target=on_ray.RemoteStudy(self.cluster, theirs).serve).start()
            return Line(ours, self.log)

        def end(self):
            pass

    ray = SimpleNamespace(
        init=lambda *address, **options: None,
        put=unpack,
        get=lambda outcome: outcome,
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": 2}}],
        remote=lambda **options: lambda function: SimpleNamespace(remote=remote),
    )
    monkeypatch.setattr(on_ray, "ray", ray)
    monkeypatch.setattr(tune, "with_parameters", with_parameters)
    monkeypatch.setattr(worker, "_load", lambda site: site.data)
    monkeypatch.setattr("spinn_tuning.ray.session.DriverProcess", InlineDriver)
    return ran


@pytest.fixture(scope="session")
def tune_results():
    """Reads the results of each trial that Tune logged in an experiment's folder."""

    def read(experiment):
        logs = [path.read_text().splitlines() for path in Path(experiment).glob("*/result.json")]
        return [list(map(json.loads, lines)) for lines in logs if lines]

    return read
