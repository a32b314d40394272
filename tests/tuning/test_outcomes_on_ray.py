"""Survival times, several responses and blocks go through trials, and their journal, unchanged."""

import numpy as np
import pytest
from sklearn.base import clone

from spinn_keras import SpinnCox, SpinnRegressor
from spinn_keras.solver.problem import Candidate
from spinn_tuning import RaySearch


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        (SpinnCox, lambda y: np.column_stack([np.ceil(9 * np.exp(-y)), np.arange(90) % 4 > 0])),
        (SpinnRegressor, lambda y: np.column_stack([y, -3 * y])),
    ],
    ids=["survival", "several responses"],
)
def test_trials_give_the_model_of_threads(kind, outcome, signal, quick, without_ray, tmp_path):
    X, y = signal[0], outcome(signal[1])
    settings = quick | {"strength": [0.3, 0.15], "concavity": 0}
    here = kind(**settings).fit(X, y)
    assert here.get_support()[:2].all()
    for _first_run_then_resumed in range(2):
        on_ray = kind(**settings, search=RaySearch(storage_path=tmp_path)).fit(X, y)
        np.testing.assert_equal(on_ray.cv_results_, here.cv_results_)
        np.testing.assert_array_equal(on_ray.predict(X), here.predict(X))
        assert [config["job"] for config in without_ray] == ["CrossValidation", "FinalFit"]
    if kind is SpinnCox:
        with pytest.raises(ValueError, match="holds another search"):
            on_ray.set_params(ties="efron").fit(X, y)


@pytest.mark.parametrize(
    "goal", [{"panel_size": 3, "preprocess": "rank"}, {"prefer": "prediction"}]
)
def test_a_panel_and_a_long_list_resume(goal, signal, quick, tmp_path, without_ray):
    X, y = signal[0], np.column_stack([np.exp(-signal[1]), np.arange(90) % 4 > 0])
    here = SpinnCox(**quick, **goal).fit(X, y)
    on_ray = SpinnCox(**quick, **goal, search=RaySearch(storage_path=tmp_path))
    np.testing.assert_array_equal(on_ray.fit(X, y).predict(X), here.predict(X))
    without_ray.clear()
    assert on_ray.fit(X, y).size_curve_.equals(here.size_curve_) and without_ray == []


@pytest.mark.parametrize("case", ["blocks", "competing risks"])
def test_blocks_and_competing_risks_with_late_entry(case, signal, quick, tmp_path, without_ray):
    X, y = signal
    if case == "blocks":
        model, given, other = SpinnRegressor(blocks=["a"] * 4 + ["b"] * 16), {}, {}
    else:
        y = np.column_stack([1 + np.exp(-y), np.arange(90) % 3])
        model, given, other = SpinnCox(event_value=2), {"entry": y[:, 0] / 2}, {"entry": 0.5}
    model.set_params(**quick | {"strength": [0.1, 0.05], "concavity": 0})
    here = clone(model).fit(X, y, **given)
    assert here.get_support()[0]
    model.set_params(search=RaySearch(storage_path=tmp_path)).fit(X, y, **given)
    np.testing.assert_equal(model.cv_results_, here.cv_results_)
    np.testing.assert_array_equal(model.predict(X), here.predict(X))
    with pytest.raises(ValueError, match="holds another search"):
        model.set_params(blocks=None).fit(X, y, **other)


@pytest.mark.parametrize("is_skewed", [False, True])
def test_only_trials_that_follow_a_tail_depend_on_its_reach(
    quick, tmp_path, without_ray, monkeypatch, is_skewed
):
    X = np.random.default_rng(0).random((90, 5)) ** (20 if is_skewed else 1)
    model = SpinnRegressor(
        **quick | {"preprocess": "auto"}, search=RaySearch(storage_path=tmp_path)
    )
    model.fit(X, X[:, 0])
    n_jobs = len(without_ray)
    monkeypatch.setattr("spinn_tuning.ray.executor.FOLLOWED_REACH", 6.0)
    model.fit(X, X[:, 0])
    assert len(without_ray) == n_jobs * (1 + is_skewed) > 0


def test_only_concave_networks_run_anew_for_the_ridge_of_kept_covariates(
    signal, quick, tmp_path, without_ray, monkeypatch
):
    settings = quick | {"concavity": [0, 20], "hidden_units": [(), 4]}
    model = SpinnRegressor(**settings, keep=[0], search=RaySearch(storage_path=tmp_path))
    with monkeypatch.context() as release:
        release.setattr(Candidate, "shrinks_kept_inputs", False)
        model.fit(*signal)
    without_ray.clear()
    model.fit(*signal)
    paths = [each for each in without_ray if each["job"] == "CrossValidation"]
    assert {(each["concavity"], each["hidden_units"]) for each in paths} == {(20, (4,))}


def test_trials_under_other_block_penalties_run_anew(
    signal, quick, tmp_path, without_ray, monkeypatch
):
    search = RaySearch(storage_path=tmp_path)
    model = SpinnRegressor(**quick, blocks=["a"] * 4 + ["b"] * 16, search=search).fit(*signal)
    n_jobs = len(without_ray)
    model.fit(*signal)
    assert len(without_ray) == n_jobs > 0
    monkeypatch.setattr("spinn_tuning.ray.executor.LEAST_THRESHOLD", 0.6)
    model.fit(*signal)
    assert len(without_ray) == 2 * n_jobs
