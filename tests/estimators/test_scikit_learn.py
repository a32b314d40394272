"""The estimators as scikit-learn citizens, and their errors."""

import copy
import gc
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from tqdm.auto import tqdm

from spinn_keras import SpinnClassifier, SpinnPoisson, SpinnRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [SpinnRegressor, SpinnClassifier, SpinnPoisson])
def test_check_estimator(kind, quick):
    # The checks make dozens of fits, so each is a short path with no reweighting.
    settings = {**quick, "n_restarts": 1, "concavity": 0.0, "cv": 2, "n_jobs": 1}
    results = check_estimator(kind(**settings, strength=0.15, tol=0.05))
    assert sum(result["status"] == "passed" for result in results) > 50


def test_the_seed_decides_the_result_and_the_threads_do_not(signal, quick):
    model = SpinnRegressor(**{**quick, "ridge": [0.01, 0.1]})
    one, two = (clone(model).set_params(n_jobs=n).fit(*signal) for n in (1, 3))
    np.testing.assert_array_equal(one.predict(signal[0]), two.predict(signal[0]))
    pd.testing.assert_frame_equal(pd.DataFrame(one.cv_results_), pd.DataFrame(two.cv_results_))


@pytest.fixture(scope="module")
def unchanged():
    """Holds the fit that every change is compared with."""
    return []


@pytest.mark.parametrize(
    "change",
    [
        {"strength": 0.2},
        {"group_ratio": 0.3},
        {"ridge": 0.1},
        {"hidden_units": 16},
        {"concavity": 1},
        {"start": "dense"},
        {"direct": True},
        {"shrinkage": 0.5},
        {"preprocess": "none"},
        {"activation": "relu"},
        {"scale": "common"},
        {"penalty_factors": np.linspace(2, 1, 20)},
        {"groups": [[0, 5]]},
        {"keep": [7]},
        {"max_features": 1},
        {"n_restarts": 1},
        {"average": False},
        {"tol": 0.1},
        {"random_state": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_every_argument_takes_effect(signal, quick, change, unchanged):
    model = SpinnRegressor(**quick, strength=0.1)
    X, y = signal[0] * np.linspace(1, 3, 20), signal[1]
    if not unchanged:
        unchanged.append(model.fit(X, y))
    model = copy.deepcopy(unchanged[0])
    before = model.predict(X)
    assert np.abs(model.set_params(**change).fit(X, y).predict(X) - before).max() > 1e-4


def test_pickle_pipeline_and_a_parallel_grid_search(signal, quick):
    pipeline = make_pipeline(SpinnRegressor(**quick), LinearRegression())
    grid = {"spinnregressor__max_features": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(*signal)
    assert search.best_params_ == {"spinnregressor__max_features": 2}
    fit = search.best_estimator_[0]
    expected = fit.model_(signal[0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).model_(signal[0]), expected)
    assert not np.allclose(fit.fit(signal[0], -signal[1]).model_(signal[0]), expected)


@pytest.mark.filterwarnings("ignore:The empty model")
def test_many_small_fits_keep_nothing(quick):
    rng = np.random.default_rng(0)

    def fit_many(count):
        for _ in range(count):
            X = rng.normal(size=(rng.integers(65, 96), rng.integers(20, 40)))
            model = SpinnRegressor(**quick, strength=rng.uniform(0.5, 0.7), tol=0.05)
            model.fit(X, X[:, 0])
        gc.collect()

    fit_many(10)
    tracemalloc.start()
    fit_many(20)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # The twenty tables alone take 380,000 bytes.
    assert kept < 200_000


def test_long_work_shows_a_progress_bar(signal, quick, capsys, monkeypatch):
    monkeypatch.setattr(
        "spinn_keras.fitting.estimator.tqdm", lambda **given: tqdm(**{**given, "delay": 0})
    )
    for verbose in (0, 1):
        SpinnRegressor(**quick, strength=0.3, verbose=verbose).fit(*signal)
        assert ("Tuning" in capsys.readouterr().err) == bool(verbose)


@pytest.mark.parametrize(
    "change",
    [
        {"strength": -1},
        {"strength": []},
        {"strength": "best"},
        {"group_ratio": [0.5, 2]},
        {"ridge": float("nan")},
        {"hidden_units": (4, 0)},
        {"hidden_units": 2.5},
        {"direct": "yes"},
        {"shrinkage": 1.5},
        {"activation": "gelu"},
        {"groups": [1, 2]},
        {"penalty_factors": [1, 2]},
        {"max_features": 0},
        {"keep": [20]},
        {"keep": ["age"]},
        {"cv": 1},
        {"cv": "five"},
        {"n_restarts": 0},
        {"n_jobs": 0},
        {"search": "ray"},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(signal, change):
    with pytest.raises(ValueError, match=f"`{next(iter(change))}` must"):
        SpinnRegressor(**change).fit(*signal)


def test_bad_data_is_named_and_leaves_the_earlier_fit(signal, quick):
    X, y = signal
    fit = SpinnRegressor(**quick, strength=0.3).fit(X, y)
    expected = fit.predict(X)
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"], copy=True)
    frame.loc[4, "b"] = np.inf
    with pytest.raises(ValueError, match="infinity in column 'b', row 4"):
        fit.fit(frame, y)
    with pytest.raises(ValueError, match="Too few rows"):
        fit.fit(X[:2], y[:2])
    with pytest.raises(ValueError, match="only one class, 'a'"):
        SpinnClassifier().fit(X, ["a"] * 90)
    np.testing.assert_array_equal(fit.predict(X), expected)


def test_work_beyond_memory_is_refused_with_an_estimate():
    X = np.broadcast_to(np.float32(0), (100_000, 10_000_000))
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        SpinnRegressor().fit(X, np.arange(100_000.0))
