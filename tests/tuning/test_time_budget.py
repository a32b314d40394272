"""A time budget, on a clock that moves one second for each score."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.search import cross_validation, subsample
from spinn_tuning import RaySearch
from spinn_tuning.ray import session, trials, worker

PATHS = {"ridge": [0.01, 0.02, 0.03], "strength": np.geomspace(0.5, 0.2, 4), "n_restarts": 1}


@pytest.fixture
def scores(monkeypatch, without_ray):
    """The problem of each score of a network so far. A half of the rows takes 100 seconds."""
    score_candidate, select_units = cross_validation.score_candidate, subsample.select_units
    problems, halves = [], []

    def counted(problem, candidate):
        for score in score_candidate(problem, candidate):
            problems.extend([problem.features.tobytes()] * bool(candidate.hidden_units))
            yield score

    monkeypatch.setattr(cross_validation, "score_candidate", counted)
    monkeypatch.setattr(subsample, "select_units", lambda *a: halves.append(1) or select_units(*a))
    time = SimpleNamespace(time=lambda: len(problems) + 100 * len(halves), monotonic=lambda: 0)
    for module in (session, trials, worker):
        monkeypatch.setattr(module, "time", time)
    return problems


@pytest.mark.parametrize("scheduler", [None, "asha"], ids=["tasks", "tuner"])
def test_a_budget_that_ends_in_mid_path_keeps_its_scores_and_can_be_raised(
    scheduler, signal, quick, tmp_path, scores
):
    def path_lengths(budget):
        search = RaySearch(time_budget=budget, storage_path=tmp_path, scheduler=scheduler)
        model = SpinnRegressor(search=search, **quick | PATHS).fit(*signal)
        return list(Counter(model.cv_results_["param_ridge"]).values())

    assert path_lengths(6) == [4, 2]
    assert path_lengths(6) == [4, 2] and len(scores) == 6
    assert path_lengths(100) == [4, 4, 4] and len(scores) == 6 + 8


def test_the_main_fit_and_the_outer_folds_share_one_budget_equally(signal, quick, tmp_path, scores):
    def job(budget):
        search = RaySearch(time_budget=budget, storage_path=tmp_path)
        stability = {"n_subsamples": 2, "max_false": 3}
        model = SpinnRegressor(search=search, **quick | PATHS)
        analyse(model, *signal, nested=2, stability=stability)
        return list(Counter(scores).values())

    # The fourth share is for the halves.
    assert job(24) == [6, 6, 6]
    assert job(24) == [6, 6, 6]
    assert job(36) == [9, 9, 9]


def test_the_start_of_ray_is_paid_by_all_the_searches(monkeypatch):
    monkeypatch.setattr(session, "time", SimpleNamespace(time=lambda: 1000))
    budget, deadlines = session.Clock(70), []
    budget.n_shares, budget.start_up = 3, 10
    for _ in range(3):
        budget.next_turn(spent=0)
        deadlines.append(budget.deadline)
    assert deadlines == [1030, 1050, 1070]
