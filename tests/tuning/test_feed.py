"""What the feed and the cohorts' schedulers decide, with a mock in the part of Tune."""

import math

import pytest
from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule

from spinn_tuning.ray.encoding import encode
from spinn_tuning.ray.messages import Budget, Opening, Outcome, Task
from spinn_tuning.ray.user_code import pack
from spinn_tuning.ray.worker import STANDBY


def task(number, cohort="sparse"):
    return Task(encode({"number": number}), cohort)


def step(loss):
    return {"loss": loss, "value": "0"}


@pytest.fixture
def tune(mock_tune):
    ended = []
    tune = mock_tune(ended.append)

    def add(study, tasks, scheduler=None, history=(), deadline=math.inf):
        opening = Opening(pack(None, False), scheduler, 1, history, Budget(deadline, 1))
        for message in [opening, *tasks]:
            tune.send((study, message))

    tune.add, tune.ended = add, ended
    return tune


def test_a_budget_stops_the_search_of_its_study_but_not_a_final_restart(tune):
    tune.add("", [task(0), task(1), task(2), task(3, None)], deadline=0)
    tune.add("outer-1", [task(0)], deadline=0)
    first, second = tune.start(), tune.start()
    assert tune.report(first, step(1.0)) and not tune.report(first, {"done": True})
    assert not tune.report(second, step(2.0))
    restart, outer = tune.start(), tune.start()
    assert tune.report(restart, step(1.0)) and tune.report(outer, step(1.0))
    begun = Outcome(task(1), [2.0], ["0"], cut=True, times=[1.0])
    assert tune.ended[1:] == [("", begun), ("", Outcome(task(2), cut=True))]


def test_a_scheduler_knows_earlier_runs_and_compares_within_a_cohort_of_one_study(tune):
    scheduler = ASHAScheduler(reduction_factor=2)
    tune.add("", [task(1, "dense"), task(2)], scheduler, [Outcome(task(0), [0.1], ["0"])])
    tune.add("outer-1", [task(2)], scheduler)
    dense, sparse = tune.start(), tune.start()
    assert tune.report(dense, step(0.5)) and not tune.report(sparse, step(0.5))
    assert tune.report(tune.start(), step(0.5))


def test_a_scheduler_that_goes_by_time_knows_earlier_runs(tune):
    history = [
        Outcome(task(0), [0.1, 0.1], ["0", "0"], times=[1.0, 3.0]),
        Outcome(task(1), [0.3, 0.3], ["0", "0"], times=[1.0, 3.0]),
        Outcome(task(2), [0.1], ["0"]),
    ]
    rule = MedianStoppingRule(grace_period=1, min_samples_required=1)
    tune.add("", [task(3), task(4)], rule, history)
    poor, good = tune.start(), tune.start()
    assert not tune.report(poor, step(0.5)) and tune.report(good, step(0.05))


def test_a_worker_stands_by_only_while_no_task_waits(tune):
    tune.add("", [task(0)])
    tune.report(tune.start(), {"done": True})
    standby = tune.start()
    assert STANDBY in standby.config and tune.report(standby, {})
    tune.send(("", task(1)))
    # The cluster has room for another worker, which would be cold.
    assert tune.start() is None
    assert not tune.report(standby, {})
    assert tune.start().config["number"] == 1


def test_a_trial_starts_afresh_and_is_given_up_after_four_attempts(tune):
    tune.add("", [task(0)])
    trial = tune.start()
    tune.report(trial, step(1.0))
    tune.feed.on_trial_recover(0, [], trial)
    assert tune.feed.tasks == {trial.trial_id: ("", Outcome(task(0)))}
    trial.num_failures, trial.get_error = 4, lambda: "out of memory"
    tune.feed.on_trial_error(0, [], trial)
    with pytest.raises(ChildProcessError, match="lost its worker 4 times: out of memory"):
        raise tune.ended[0][1].failure.exception()
