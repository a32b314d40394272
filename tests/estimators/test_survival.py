"""`SpinnCox` and `CoxLoss`, against scikit-survival."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator, CoxPHOptimizer
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from spinn_keras import CoxLoss, GISTSequential, SparseInputDense, SpinnCox, SpinnRegressor, load
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.core.survival import concordance
from spinn_keras.fitting.diagnostics import EmptyModelWarning


def censored(risk, rng):
    """Whole days, so that many times tie."""
    times, ends = rng.exponential(10 * np.exp(-risk)), rng.exponential(30, len(risk))
    return np.column_stack([np.ceil(np.minimum(times, ends)), times <= ends])


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 20))
    return X, censored(2 * np.tanh(X[:, 0]) + X[:, 1], rng)


@pytest.fixture(scope="module")
def fit(study, quick):
    return SpinnCox(**quick).fit(*study)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_the_loss_and_the_concordance_match_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    risk, counts = rng.normal(0, 2, size=25).round(), rng.integers(0, 4, 25)
    y = censored(risk, rng)
    risks, (times, events) = np.repeat(risk, counts), np.repeat(y, counts, axis=0).T
    oracle = CoxPHOptimizer(risks[:, None], events > 0, times, np.zeros(1), "breslow")
    total = CoxLoss(reduction="sum", dtype="float64")(y, risk + 1000, sample_weight=counts)
    assert float(total) == pytest.approx(oracle.nlog_likelihood(np.ones(1)) * len(risks))
    expected = concordance_index_censored(events > 0, times, risks)[0]
    assert concordance(y, counts, risk) == pytest.approx(expected)


def test_plain_keras_finds_the_cox_estimate_and_reloads(study, tmp_path):
    X, y = study[0][:, :3], study[1]
    model = GISTSequential([keras.Input((3,)), SparseInputDense(1, strength=0.0)])
    model.compile(loss=CoxLoss())
    model.fit(X, y, epochs=30, verbose=0)
    expected = CoxPHSurvivalAnalysis().fit(X, Surv.from_arrays(y[:, 1], y[:, 0])).coef_
    np.testing.assert_allclose(model.get_weights()[0][:, 0], expected, atol=0.01)
    model.save(tmp_path / "cox.keras")
    assert isinstance(keras.models.load_model(tmp_path / "cox.keras").loss, CoxLoss)
    with pytest.raises(ValueError, match=r"shape \(rows, 2\)"):
        CoxLoss()(y[:, :1], y[:, :1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="0 or 1"):
        CoxLoss()(y[:, ::-1], y[:, :1])


def test_with_no_hidden_layer_it_is_the_cox_lasso(study, quick):
    X, y = (study[0] - study[0].mean(0)) / study[0].std(0), study[1]
    settings = {**quick, "hidden_units": (), "concavity": 0, "strength": 0.08, "tol": 1e-6}
    fit = SpinnCox(**settings, preprocess="none", selection="best").fit(X, y)
    oracle = CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=[0.08], tol=1e-10)
    oracle.fit(X, Surv.from_arrays(y[:, 1], y[:, 0]))
    np.testing.assert_allclose(fit.predict(X), oracle.predict(X), atol=0.02)


def test_one_outlier_does_not_empty_the_lasso_of_the_comparison(study, quick):
    X, y = study[0].copy(), study[1]
    X[y[:, 0].argmax(), :2] = 100
    lasso = lasso_like(SpinnCox(**quick))
    with pytest.warns(EmptyModelWarning):
        clone(lasso).set_params(selection="best").fit(X, y)
    concordances = lasso.fit(X, y).cv_results_["mean_test_concordance"]
    assert concordances[lasso.best_index_] == concordances.max() > 0.6
    with pytest.raises(ValueError, match="`selection`"):
        SpinnRegressor(selection="concordance").fit(X, y[:, 0])


def test_it_finds_the_inputs_and_scores_by_concordance(fit, study):
    X, y = study
    assert fit.get_support(indices=True).tolist() == [0, 1]
    expected = concordance_index_censored(y[:, 1] > 0, y[:, 0], fit.predict(X))[0]
    frame = pd.DataFrame({"event": y[:, 1], "time": y[:, 0]})
    for form in (y, frame, Surv.from_arrays(y[:, 1], y[:, 0])):
        assert fit.score(X, form) == pytest.approx(expected)
    assert expected > fit.cv_results_["mean_test_concordance"][fit.best_index_] > 0.75
    assert fit.null_score_ == -1 and fit.predict(X).mean() == pytest.approx(0, abs=1e-5)


def test_a_dense_start_finds_a_pure_interaction(quick):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160, 8))
    fit = SpinnCox(**quick | {"start": "dense", "ridge": "auto"})
    fit.fit(X, censored(2 * X[:, 0] * X[:, 1], rng))
    assert fit.feature_importances_[:2].min() > 0.35


def test_the_curves_are_breslows_and_survive_saving(fit, study, tmp_path):
    X, y = study
    risks = fit.predict(X)
    oracle = BreslowEstimator().fit(risks, y[:, 1] > 0, y[:, 0]).get_survival_function(risks[:5])
    fit.save(tmp_path)
    for each in (fit, load(tmp_path)):
        np.testing.assert_allclose(each.predict_survival(X[:5]), [curve.y for curve in oracle])
    curves = fit.predict_survival(X[:1], [0.5, 2.5, 1e6]).to_numpy()[0]
    np.testing.assert_allclose(curves, [1, oracle[0](2.0), np.nan])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda y: y[:, 0], "two columns"),
        (lambda y: y[:, ::-1], "must be 0 or 1"),
        (lambda y: y * (-1, 1), "not be negative"),
        (lambda y: y * (1, 0), "two events"),
    ],
)
def test_a_bad_outcome_is_named(study, spoil, cause):
    with pytest.raises(ValueError, match=cause):
        SpinnCox().fit(study[0], spoil(study[1]))
