"""Many studies on one executor."""

import gc
import weakref

import numpy as np
import pytest
from tqdm import tqdm

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.search.cross_validation import Score
from spinn_keras.solver.problem import Candidate
from spinn_tuning import RaySearch
from spinn_tuning.ray import trials
from spinn_tuning.ray.encoding import decode, encode


def test_one_session_serves_a_whole_job_which_resumes(signal, quick, tmp_path, without_ray):
    def run(search):
        settings = quick | {"strength": 0.3, "concavity": 0, "n_restarts": 1}
        stability = {"n_subsamples": 2, "max_false": 3}
        result = analyse(
            SpinnRegressor(search=search, **settings), *signal, nested=2, stability=stability
        )
        return result.evaluation.metrics, result.stability.frequencies.to_dict()

    search = RaySearch(storage_path=tmp_path)
    assert run(search) == run(None)
    studies = {config["spinn_study"]["name"] for config in without_ray}
    (stability,) = (path.name for path in tmp_path.glob("stability-*"))
    folds = {f"outer-{number}{part}" for number in (1, 2) for part in ("", "/lasso")}
    assert studies == {"", "lasso", stability, *folds}
    assert all((tmp_path / study / "search.json").exists() for study in studies)
    without_ray.clear()
    run(search)
    assert without_ray == [] and list(tmp_path.rglob("run-*")) == [tmp_path / "run-1"]


def test_with_little_memory_a_study_is_gone_before_the_next(
    signal, quick, without_ray, monkeypatch
):
    prepare, problems, alive = SpinnRegressor.prepare, weakref.WeakSet(), []

    def watched(self, data):
        gc.collect()
        alive.append(len(problems))
        prepared = prepare(self, data)
        problems.add(prepared.problem)
        return prepared

    monkeypatch.setattr(SpinnRegressor, "prepare", watched)
    monkeypatch.setattr("spinn_keras.estimators.whole_job.room_for_fits", lambda X: 1)
    settings = quick | {"strength": 0.3, "concavity": 0, "n_restarts": 1}
    analyse(SpinnRegressor(search=RaySearch(), **settings), *signal, nested=2)
    assert alive == [0] * 6


def test_the_lasso_ignores_the_users_search(signal, quick, without_ray):
    search = RaySearch(
        space={"ridge": [0.01, 0.02]}, method="random", scheduler="asha", time_budget=0
    )
    settings = quick | {"strength": 0.3, "ridge": "auto", "concavity": 0, "n_restarts": 1}
    on_ray, here = (
        analyse(SpinnRegressor(search=each, **settings | extra), *signal).lasso
        for each, extra in [(search, {}), (None, {"ridge": 0.01})]
    )
    np.testing.assert_equal(on_ray.cv_results_, here.cv_results_)


def test_a_failure_ends_all_waiting_and_is_the_error_raised(without_ray, monkeypatch, tmp_path):
    monkeypatch.setattr(trials.DriverProcess, "send", lambda self, message: None)
    search = RaySearch(storage_path=tmp_path)

    def fail():
        raise KeyError("the cause")

    with search.executor(tqdm(total=0, disable=True)) as executor:
        # A subfolder before its parent.
        study = executor._session.open("outer-1/lasso", search, trials.Workload(print, {}), {})
        never = study.submit({}).result
        with pytest.raises(KeyError, match="the cause"):
            executor.together([never, lambda: executor.together([never, fail])])
        assert executor._session.open("outer-1", search, study.workload, {}).folder.outcomes == {}


def test_predictions_survive_the_journal():
    outputs = (np.float32([[0.1, 0.2]]), np.float32([[0.3]]))
    folds = ((1.0, 2.0), (), (1, 1), 1.0, (True, False), 9)
    score = Score(Candidate(1.0, 0.1, (2,)), 0.5, *folds, outputs=outputs)
    back = decode(encode(score), (Score, Candidate))
    assert back == score
    np.testing.assert_equal(back.outputs, outputs)
