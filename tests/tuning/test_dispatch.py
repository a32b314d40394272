"""The dispatcher's decisions, with this file in the part of Tune."""

import pickle
import queue
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule

from spinn_tuning.dispatch import Dispatcher
from spinn_tuning.encoding import encode
from spinn_tuning.messages import CUT, Outcome, Task
from spinn_tuning.worker import Worker


class Tune:
    def __init__(self, tasks, scheduler=None, history=()):
        launch = SimpleNamespace(address=None, n_workers=None, scheduler=scheduler, history=history)
        self.inbox, self.ended, self.count = queue.SimpleQueue(), [], 0
        self.dispatcher = Dispatcher(launch, self.inbox, self.ended.append)
        for task in tasks:
            self.send(task)

    def send(self, message):
        self.inbox.put(pickle.dumps(message))

    def start(self):
        self.count += 1
        trial = Mock(trial_id=str(self.count), get_error=lambda: "out of memory")
        trial.config = self.dispatcher.next_config(trial.trial_id)
        if trial.config is not None:
            self.dispatcher.added(self, trial)
            self.dispatcher.started(trial)
        return trial

    def report(self, trial, loss):
        result = {"loss": loss, "value": "0", "training_iteration": 1, "time_total_s": 2.0}
        return self.dispatcher.reported(self, trial, result)


def task(number, cohort="sparse"):
    return Task(encode({"number": number}), cohort)


@pytest.fixture(autouse=True)
def two_places(monkeypatch):
    monkeypatch.setattr("spinn_tuning.dispatch.count_places", lambda launch: 2)


def test_the_budget_stops_the_search_but_not_a_final_restart():
    tune = Tune([task(0), task(1, None), task(2)])
    searching, restart = tune.start(), tune.start()
    tune.send(CUT)
    assert tune.start().config is None
    assert tune.report(restart, 1.0) == "CONTINUE"
    assert tune.report(searching, 1.0) == "NOOP"
    begun = Outcome(task(0), [1.0], ["0"], cut=True, times=[2.0])
    assert tune.ended == [Outcome(task(2), cut=True), begun]


def test_a_scheduler_knows_earlier_runs_and_compares_within_a_cohort():
    scheduler = ASHAScheduler(metric="loss", mode="min", reduction_factor=2)
    tune = Tune([task(1), task(2, "dense")], scheduler, [Outcome(task(0), [0.1], ["0"])])
    sparse, dense = tune.start(), tune.start()
    assert (tune.report(sparse, 0.5), tune.report(dense, 0.5)) == ("NOOP", "CONTINUE")


def test_a_trial_that_kills_every_worker_is_given_up():
    tune = Tune([task(0)])
    while not tune.ended:
        tune.dispatcher.lost(tune, tune.start())
    with pytest.raises(ChildProcessError, match="lost its worker 4 times: out of memory"):
        raise tune.ended[0].failure.exception()
    assert tune.count == 4


def test_a_scheduler_that_goes_by_time_knows_earlier_runs():
    rule = MedianStoppingRule(metric="loss", mode="min", grace_period=1, min_samples_required=1)
    history = [
        Outcome(task(0), [0.1, 0.1], ["0", "0"], times=[1.0, 3.0]),
        Outcome(task(1), [0.3, 0.3], ["0", "0"], times=[1.0, 3.0]),
        Outcome(task(2), [0.1], ["0"]),
    ]
    tune = Tune([task(3), task(4)], rule, history)
    tune.get_live_trials = list
    poor, good = tune.start(), tune.start()
    assert (tune.report(poor, 0.5), tune.report(good, 0.05)) == ("NOOP", "CONTINUE")


def test_a_worker_that_cannot_load_the_search_ends_it_and_names_its_node(monkeypatch):
    monkeypatch.setattr("spinn_tuning.worker._prepare_process", lambda launch: None)
    worker = object.__new__(Worker)
    worker.setup({}, SimpleNamespace(workload=(b"cmy_layers\nbuild\n.", []), cpus_per_trial=1))
    tune = Tune([task(0), task(1)])
    result = worker.step() | {"hostname": "node-7", "node_ip": "127.0.0.7"}
    tune.dispatcher.reported(tune, tune.start(), result)
    (failure,) = tune.ended
    with pytest.raises(ChildProcessError, match=r"node-7 \(127.0.0.7\).*No module.*my_layers"):
        raise failure.exception()
