"""Many studies on one executor."""

import gc
import weakref

import numpy as np

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.search.cross_validation import Score
from spinn_keras.solver.problem import Candidate
from spinn_tuning import RaySearch
from spinn_tuning.ray import session
from spinn_tuning.ray.encoding import decode, encode


def test_one_session_serves_a_whole_job_which_resumes(
    signal, quick, tmp_path, without_ray, monkeypatch
):
    def run(search):
        settings = quick | {"strength": 0.3, "concavity": 0, "n_restarts": 1}
        stability = {"n_subsamples": 2, "max_false": 3}
        result = analyse(
            SpinnRegressor(search=search, **settings), *signal, nested=2, stability=stability
        )
        return result.evaluation.metrics, result.stability.frequencies.to_dict()

    search = RaySearch(storage_path=tmp_path)
    assert run(search) == run(None)
    studies = {str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("search.json")}
    (stability,) = (path.name for path in tmp_path.glob("stability-*"))
    folds = {f"outer-{number}{part}" for number in (1, 2) for part in ("", "/lasso")}
    assert studies == {".", "lasso", stability, *folds}
    without_ray.clear()
    monkeypatch.delattr(session, "DriverProcess")
    run(search)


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
        analyse(SpinnRegressor(search=each, **settings | extra), *signal, nested=0).lasso
        for each, extra in [(search, {}), (None, {"ridge": 0.01})]
    )
    np.testing.assert_equal(on_ray.cv_results_, here.cv_results_)


def test_predictions_survive_the_journal():
    outputs = (np.float32([[0.1, 0.2]]), np.float32([[0.3]]))
    folds = ((1.0, 2.0), (), (1, 1), 1.0, (True, False), 9)
    score = Score(Candidate(1.0, 0.1, (2,)), 0.5, *folds, outputs=outputs)
    back = decode(encode(score), Score)
    assert back == score
    np.testing.assert_equal(back.outputs, outputs)
