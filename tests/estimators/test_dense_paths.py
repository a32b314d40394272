"""A network on a few inputs: where its path begins, and what its final fit takes from the folds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from spinn_keras import SpinnCox, SpinnRegressor
from spinn_keras.fitting.data import Data
from spinn_keras.search.refit import FinalFit
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import screen_by_norms, slowness

ON_A_FEW = {
    "hidden_units": 16,
    "concavity": 20,
    "start": "dense",
    "direct": False,
    "group_ratio": 1,
    "ridge": 0.003,
    "random_state": 0,
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_final_fit_begins_from_its_folds_features_and_the_next_three(rng):
    X = rng.normal(size=(150, 100))
    y = X[:, 0] * X[:, 1] + rng.normal(size=150)
    # So weak a penalty keeps whatever a fit begins with, and each fold has its own noise.
    fit = SpinnRegressor(**ON_A_FEW, strength=0.01).fit(X, y)
    norms = fit.path_.iloc[0].sort_values(ascending=False)
    leading = norms.index[: round(fit.cv_results_["mean_n_features"][0]) + 4]
    assert len(leading) < 0.7 * np.count_nonzero(norms)
    assert set(fit.get_feature_names_out()) <= set(leading)


def test_a_final_fit_keeps_the_features_that_no_screen_would_pass(rng):
    X = rng.normal(size=(400, 300))
    y = X[:, 0] * X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=400)
    study = SpinnRegressor(random_state=0, cv=3).prepare(Data(np.sign(X), np.sign(y)))
    job = FinalFit(Candidate(1, 0.003, (16,), 20, "dense"), 0.2, 2, 3)
    (screened,) = job.run(study)
    (guided,) = replace(job, norms=((0, 1.0), (1, 1.0), (2, 1.0), (9, 0.1))).run(study)
    assert not {0, 1, 2} <= set(screened.network.inputs)
    assert guided.network.inputs.tolist() == [0, 1, 2]


def test_norms_are_completed_by_groups_categories_and_kept_features(rng):
    X = pd.DataFrame(rng.normal(size=(60, 5)), columns=list("abcde"))
    X.insert(0, "site", pd.Categorical(rng.choice(list("xyz"), 60)))
    model = SpinnRegressor(keep="e", groups=[0, 1, 2, 2, 3, 4])
    problem = model.prepare(Data(X, rng.normal(size=60))).problem
    inputs, sizes = screen_by_norms(Sample.of(problem), ((2, 0.6), (0, 0.0)))
    features = problem.features_of(inputs)
    assert sorted(features) == [0, 0, 0, 2, 3, 5]
    np.testing.assert_allclose(sizes, features == 2, atol=1e-5)


@pytest.mark.parametrize("start", ["dense", "relaxed"])
def test_the_best_of_several_given_strengths_gives_the_same_model_again(rng, start):
    X = rng.normal(size=(150, 40))
    y = X[:, 0] * (1 + X[:, 1]) + 0.5 * rng.normal(size=150)
    model = SpinnRegressor(**ON_A_FEW | {"start": start}, strength=[0.02, 0.05, 0.5, 0.9, 2])
    fit = model.fit(X, y)
    assert 0.05 < fit.best_params_["strength"] < 2
    again = clone(fit).set_params(**fit.best_params_).fit(X, y)
    np.testing.assert_array_equal(again.predict(X), fit.predict(X))


def test_many_events_begin_a_path_where_it_learns_no_rows_by_heart():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(2300, 100))
    risks = 1.5 * X[:, :3].max(axis=1)
    y = np.column_stack([rng.exponential(np.exp(-risks)), rng.random(2300) < 0.9])
    fit = SpinnCox(random_state=0).fit(X[:300], y[:300])
    assert fit.get_support(indices=True).tolist() == [0, 1, 2]
    assert np.var(fit.predict(X[300:]) - risks[300:]) < 0.3 * risks.var()


def test_a_cluster_of_twins_does_not_slow_a_start_that_screens_them_out(rng):
    X = rng.normal(size=(200, 300))
    X[:, :40] = X[:, :1] + 0.1 * X[:, 40:80]
    y = X[:, 0] + rng.normal(size=200)
    sample = Sample.of(SpinnRegressor().prepare(Data(X, y)).problem)
    assert slowness(sample, Candidate(1, 0, ())) > 5
    assert slowness(sample, Candidate(1, 0.003, (16,), 20, "dense")) == 1
