import pickle

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from skglm.datafits import Poisson
from skglm.estimators import GeneralizedLinearEstimator
from skglm.penalties import L1
from skglm.solvers import ProxNewton
from sklearn import config_context
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import cross_val_score

from spinn_keras import SpinnPoisson, analyse, load, stability_selection
from spinn_keras.fitting.diagnostics import EmptyModelWarning

LASSO = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "preprocess": "none"}
EXACT = {**LASSO, "cv": 2, "tol": 1e-7, "average": False, "n_restarts": 1, "random_state": 0}


@pytest.fixture(scope="module")
def visits():
    """The exposure follows the third feature, which does nothing to the rate."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 20))
    X = (X - X.mean(0)) / X.std(0)
    years = np.exp(X[:, 2])
    return X, rng.poisson(years * np.exp(1.5 + np.tanh(X[:, 0]) - 0.5 * X[:, 1])), years


@pytest.fixture(scope="module")
def fit(visits, quick):
    X, counts, years = visits
    return SpinnPoisson(**quick | {"ridge": "auto"}).fit(X, counts, exposure=years)


def test_the_linear_case_is_skglm_s_lasso(visits):
    X, counts, _ = visits
    fit = SpinnPoisson(**EXACT, strength=0.8).fit(X, counts)
    solver = ProxNewton(tol=1e-9, fit_intercept=True)
    oracle = GeneralizedLinearEstimator(Poisson(), L1(0.8), solver).fit(X, counts.astype(float))
    assert 2 < fit.get_support().sum() < 20
    np.testing.assert_array_equal(fit.get_support(), oracle.coef_ != 0)
    np.testing.assert_allclose(fit.predict(X), np.exp(X @ oracle.coef_ + oracle.intercept_), 2e-3)


def test_an_exposure_is_scikit_learn_s_weighted_rate(visits):
    X, counts, years = visits
    fit = SpinnPoisson(**EXACT, strength=0).fit(X, counts, exposure=years)
    oracle = PoissonRegressor(alpha=0, tol=1e-9, max_iter=999).fit(X, counts / years, years)
    np.testing.assert_allclose(fit.predict(X, years), years * oracle.predict(X), 5e-3)
    assert fit.score(X, counts, exposure=years) == pytest.approx(
        oracle.score(X, counts / years, years), abs=1e-4
    )


def test_the_exposure_explains_what_a_feature_would(fit, visits, quick):
    X, counts, years = visits
    assert fit.feature_importances_[:2].sum() > 0.85 and not fit.get_support()[2]
    assert SpinnPoisson(**quick).fit(X, counts).get_support()[2]
    np.testing.assert_allclose(fit.predict(X, exposure=2), 2 * fit.predict(X))
    assert fit.predict(X, years).sum() == pytest.approx(counts.sum(), rel=0.02)


def test_the_units_of_counts_and_exposure_change_no_default_fit(fit, visits, quick):
    X, counts, years = visits
    other = SpinnPoisson(**quick | {"ridge": "auto"}).fit(X, 1024 * counts, exposure=365 * years)
    assert other.best_params_["ridge"] / fit.best_params_["ridge"] > 16
    np.testing.assert_array_equal(other.get_support(), fit.get_support())
    np.testing.assert_allclose(other.predict(X) * 365 / 1024, fit.predict(X), rtol=0.15)


def test_overdispersed_noise_gives_the_mean_rate(visits, quick):
    X, _, years = visits
    rng = np.random.default_rng(1)
    counts = rng.poisson(50 * years * rng.gamma(2, 0.5, 90))
    with pytest.warns(EmptyModelWarning):
        fit = SpinnPoisson(**quick).fit(X, counts, exposure=years)
    np.testing.assert_allclose(fit.predict(X), counts.sum() / years.sum(), rtol=1e-3)


def test_every_saved_form_gives_the_rate(fit, visits, tmp_path):
    X, rates = visits[0], fit.predict(visits[0])
    fit.save(tmp_path / "run")
    served = tf.saved_model.load(str(tmp_path / "run/saved_model/1"))
    np.testing.assert_allclose(served.serve(np.float32(X))[:, 0], rates, rtol=1e-5)
    np.testing.assert_allclose(fit.model_(X)[:, 0], rates)
    for copy in (load(tmp_path / "run"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(copy.predict(X), rates)


def test_held_out_rows_are_scored_at_their_own_exposure(visits, quick):
    X, counts, years = visits
    test = (X[70:], counts[70:], {"exposure": years[70:]})
    given = (SpinnPoisson(**quick, strength=0.5), X[:70], counts[:70])
    result = analyse(*given, exposure=years[:70], test=test)
    explained, deviance = result.evaluation.metrics
    expected = [
        mean_poisson_deviance(counts[70:], rate * years[70:])
        for rate in (result.estimator.predict(X[70:]), counts[:70].sum() / years[:70].sum())
    ]
    assert [deviance.network, deviance.constant] == pytest.approx(expected)
    assert explained.name == "D²"
    assert explained.network == pytest.approx(1 - expected[0] / expected[1])
    with pytest.raises(ValueError, match="need `exposure` alike"):
        analyse(*given, exposure=years[:70], test=test[:2])
    with pytest.raises(TypeError, match="'strata' for a counts model"):
        analyse(*given, strata=years[:70])


def test_halves_keep_their_exposure(fit, visits):
    X, counts, years = visits
    stable = stability_selection(fit, X, counts, exposure=years, n_subsamples=8, n_per_subsample=2)
    assert sorted(stable.selected) == ["x0", "x1"]


def test_a_forgotten_exposure_is_noticed(fit, visits):
    X, counts, years = visits
    with pytest.raises(ValueError, match="fitted with `exposure`"):
        stability_selection(fit, X, counts)
    with pytest.raises(ValueError, match="scored without it"):
        fit.score(X, counts)
    assert fit.score(X, counts, exposure=1) < fit.score(X, counts, exposure=years)
    # Under routing the exposure needs no request.
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(fit, X, counts, cv=2, params={"exposure": years})
    assert (scores > 0).all()
    assert np.isnan(fit.score(X, 0 * counts, exposure=years))


@pytest.mark.parametrize(
    ("counts", "exposure", "message"),
    [
        ([1, -1] * 5, None, "`y` must be a count of at least 0 in each row. .* row 1"),
        ([0] * 10, None, "Every count"),
        ([1, 2] * 5, [1, 0] * 5, "`exposure` must be a number above 0 .* row 1"),
        ([1, 2] * 5, pd.Series([1, None] * 5), "`exposure` must be a number above 0"),
        ([1, 2] * 5, ["a"] * 10, "`exposure` must be a number above 0"),
        ([1, 2] * 5, [1, 2], "each of the 10 rows"),
    ],
)
def test_bad_counts_and_exposures_are_named(counts, exposure, message):
    with pytest.raises(ValueError, match=message):
        SpinnPoisson().fit(np.eye(10), counts, exposure=exposure)
