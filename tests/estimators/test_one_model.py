"""The model's limiting cases, and what it means to fix a setting."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import zscore
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, MultiTaskElasticNet, Ridge

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.solver.sample import Sample

FEW = {"cv": 3, "n_restarts": 2, "random_state": 0}
LINEAR = {"hidden_units": (), "concavity": 0, "preprocess": "none", "tol": 1e-7, **FEW}
PAPER = {"direct": False, "shrinkage": 0, "concavity": 0, "preprocess": "none", "average": False}


@pytest.fixture(scope="module")
def correlated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 80)) + rng.normal(size=(60, 1))
    return zscore(X), zscore(X[:, :4] @ rng.normal(size=(4, 3)) + rng.normal(size=(60, 3)))


@pytest.mark.parametrize("shrinkage", [0, 0.3, 0.9])
@pytest.mark.parametrize("n_responses", [1, 3])
def test_with_no_hidden_units_it_is_scikit_learn_s_elastic_net(shrinkage, n_responses, correlated):
    X, y = correlated[0], correlated[1][:, :n_responses].squeeze()
    fit = SpinnRegressor(**LINEAR, strength=0.1, shrinkage=shrinkage).fit(X, y)
    # Its loss is half the sum over the responses, and ours their mean.
    kind = ElasticNet if n_responses == 1 else MultiTaskElasticNet
    oracle = kind(0.1 * n_responses / 2, l1_ratio=1 - shrinkage, tol=1e-10).fit(X, y)
    slopes = fit.predict(np.eye(80)) - fit.predict(np.zeros((1, 80)))
    np.testing.assert_allclose(slopes, oracle.coef_.T, atol=2e-3)
    assert not fit.get_support().all() and list(fit.parts_) == ["linear"]
    np.testing.assert_allclose(fit.first_layer_.squeeze(), slopes[fit.get_support()], atol=1e-5)


def test_all_shrinkage_is_a_weighted_ridge_with_free_covariates(correlated):
    X, y, weights = correlated[0], correlated[1][:, 0], np.arange(60) % 3 + 1
    fit = SpinnRegressor(**LINEAR, strength=0.8, shrinkage=1, keep=[0]).fit(X, y, weights)
    scaled = X / X.repeat(weights, axis=0).std(axis=0) * np.append(1e3, np.ones(79))
    oracle = Ridge(0.4 * weights.sum()).fit(scaled, y, weights)
    assert fit.get_support().all()
    np.testing.assert_allclose(fit.predict(X), oracle.predict(scaled), atol=5e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_follow_scikit_learn_s_logistic_elastic_net(n_classes, correlated):
    X, y = correlated[0], pd.qcut(correlated[1][:, 0], n_classes, labels=False)
    fit = SpinnClassifier(**LINEAR, strength=0.1, shrinkage=0.6, group_ratio=0).fit(X, y)
    oracle = LogisticRegression(C=1 / 6, l1_ratio=0.4, solver="saga", tol=1e-7, max_iter=9999)
    if oracle.get_params().get("penalty") == "l2":  # An older scikit-learn would ignore the ratio.
        oracle.set_params(penalty="elasticnet")
    np.testing.assert_allclose(fit.predict_proba(X), oracle.fit(X, y).predict_proba(X), atol=3e-3)


def test_the_baseline_is_the_lasso_on_raw_values_whatever_the_model_is(signal):
    X, y = np.exp(1.5 * signal[0]), signal[1]
    model = SpinnRegressor(**FEW, shrinkage=0.9, direct=False, panel_size=3, tol=1e-7)
    fit = lasso_like(model).fit(X, y)
    oracle = Lasso(fit.best_params_["strength"] / 2 * y.std(), tol=1e-10).fit(zscore(X), y)
    np.testing.assert_array_equal(fit.get_support(), oracle.coef_ != 0)
    far = 10 * X
    expected = oracle.predict((far - X.mean(axis=0)) / X.std(axis=0))
    np.testing.assert_allclose(fit.predict(far[:1]), expected[:1], rtol=0.01)
    np.testing.assert_allclose(fit.predict(X), oracle.predict(zscore(X)), atol=5e-3)


def test_the_papers_estimator_is_one_plain_network(signal):
    X, y = signal
    fit = SpinnRegressor(**FEW, **PAPER).fit(X, y)
    results = pd.DataFrame(fit.cv_results_)
    assert set(results.param_start) == {"sparse"} and () not in set(results.param_hidden_units)
    (part,) = fit.predictor_.parts
    kernel, bias, outgoing, constant = part.weights
    assert len(bias) == fit.best_params_["hidden_units"]
    expected = np.tanh(X[:, fit.get_support()] @ kernel + bias) @ outgoing + constant
    np.testing.assert_allclose(fit.predict(X), expected[:, 0], atol=1e-9)
    assert fit.score(X, y) > 0.95


@pytest.mark.parametrize("preprocess", ["auto", "rank", "none"])
@pytest.mark.parametrize("kind", [SpinnRegressor, SpinnClassifier, SpinnPoisson, SpinnCox])
def test_the_model_on_raw_values_predicts_what_the_solver_fitted(
    kind, preprocess, signal, quick, monkeypatch
):
    X = pd.DataFrame(50 + 7 * np.exp(signal[0])).add_prefix("x").assign(site=["a", "b", "c"] * 30)
    X.iloc[::9, 0], score = np.nan, signal[1] + (X.site == "a")
    y = {
        SpinnRegressor: 100 + 9 * score,
        SpinnClassifier: score > 0,
        SpinnPoisson: np.exp(score / 2).round(),
        SpinnCox: np.column_stack([np.exp(-score), np.arange(90) % 4 > 0]),
    }[kind]
    assemble, seen = kind._assemble, []

    def watched(self, prepared, tuned):
        outputs = Sample.of(prepared.problem).in_target_units(tuned.final.outputs)
        seen.append(outputs[0, prepared.rows.owners])
        assemble(self, prepared, tuned)

    monkeypatch.setattr(kind, "_assemble", watched)
    settings = quick | {"direct": True, "shrinkage": 0.5, "concavity": 0, "strength": 0.05}
    fit = kind(**settings, preprocess=preprocess, keep="x5").fit(X, y)
    (outputs,) = seen
    expected = {SpinnClassifier: expit, SpinnPoisson: np.exp, SpinnCox: lambda v: v - v.mean()}
    found = fit.predict_proba(X)[:, 1] if kind is SpinnClassifier else fit.predict(X)
    np.testing.assert_allclose(found, expected.get(kind, np.array)(outputs), rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def curved():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 20))
    y = 2 * np.tanh(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=90)
    X = np.exp(X)
    return X, y, pd.DataFrame(SpinnRegressor(**FEW).fit(X, y).cv_results_)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("strength", 0.123),
        ("group_ratio", 0.77),
        ("ridge", 0.0123),
        ("hidden_units", 5),
        ("hidden_units", ()),
        ("concavity", 7.0),
        ("start", "relaxed"),
        ("direct", False),
        ("shrinkage", 0.33),
    ],
)
def test_a_fixed_setting_is_fixed_and_the_others_are_still_searched(name, value, curved):
    X, y, default = curved
    fit = SpinnRegressor(**FEW, **{name: value}).fit(X, y)
    results = pd.DataFrame(fit.cv_results_)
    assert set(results[f"param_{name}"]) == {value} and fit.best_params_[name] == value
    for other in {"strength", "hidden_units", "concavity", "shrinkage"} - {name}:
        assert results[f"param_{other}"].nunique() > 1, other
    assert fit.predictor_.parts[0].n_copies == 2
    assert default[f"param_{name}"].tolist() != results[f"param_{name}"].tolist()


@pytest.mark.parametrize("name", ["hidden_units", "concavity", "start", "direct", "shrinkage"])
def test_a_candidate_scores_the_same_whatever_else_is_fixed(name, curved):
    X, y, default = curved
    fixed = {name: default.params[0][name]}
    results = pd.DataFrame(SpinnRegressor(**FEW, **fixed).fit(X, y).cv_results_)
    before, after = (
        table.set_index(table.params.map(str)).mean_test_score for table in (default, results)
    )
    shared = before.index.intersection(after.index)
    assert len(shared) > 3
    pd.testing.assert_series_equal(before[shared], after[shared], check_exact=True)


def sums(X, noise):
    return X[:, :30].sum(axis=1) + 3 * noise


def product(X, noise):
    return X[:, 0] * X[:, 1] + 0.1 * noise


# The response, the arguments, and the numbers of features that would be right.
WINNERS = {
    "many features": (sums, {}, range(20, 41)),
    "linear": (sums, {"hidden_units": ()}, range(20, 41)),
    "network": (product, {}, range(2, 6)),
    "panel": (sums, {"panel_size": 6}, [6]),
    "network panel": (product, {"panel_size": 4}, [4]),
    "limited": (lambda X, noise: X[:, :8] @ range(8) + noise, {"max_features": 4}, [3, 4]),
    "prediction": (sums, {"prefer": "prediction"}, range(30, 41)),
    "covariates alone": (lambda X, noise: X[:, 0] + noise, {"keep": [0]}, [1]),
    "a curved covariate": (lambda X, noise: X[:, 0] ** 2 + 0.3 * noise, {"keep": [0]}, [1]),
    "covariates and more": (sums, {"keep": [0, 39]}, range(20, 41)),
    "empty": (lambda X, noise: noise, {}, [0]),
}


@pytest.mark.filterwarnings("ignore:The empty model")
@pytest.mark.parametrize("winner", WINNERS)
def test_best_params_give_the_same_model_again(winner):
    (response, given, sizes), rng = WINNERS[winner], np.random.default_rng(0)
    X = rng.normal(size=(100, 40))
    # The features explain none of the noise, even by chance.
    noise = rng.normal(size=100)
    y = response(X, noise - X @ np.linalg.lstsq(X, noise, rcond=None)[0])
    fit = SpinnRegressor(**FEW, **given).fit(X, y)
    again = clone(fit).set_params(**fit.best_params_).fit(X, y)
    assert again.best_params_ == fit.best_params_
    np.testing.assert_array_equal(again.get_support(), fit.get_support())
    np.testing.assert_array_equal(again.predict(X), fit.predict(X))
    assert again.best_score_ == pytest.approx(fit.best_score_)
    assert fit.get_support().sum() in sizes
    if response is product:
        assert list(fit.parts_) == ["network"]


@pytest.mark.parametrize("seed", range(2))
def test_a_wide_table_gives_the_same_list_in_any_units_and_from_its_best_params(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(100) % 3 == 0
    X = rng.normal(size=(100, 1000)) + rng.normal(size=(100, 50)).repeat(20, axis=1)
    X = X * rng.lognormal(size=1000) + 0.8 * np.outer(y, np.arange(1000) % 20 == 0)
    fit = SpinnClassifier(**FEW).fit(X, y)
    assert fit.get_support().any()
    units = 10.0 ** rng.integers(-3, 4, 1000)
    for changes, table in (({}, X * units), (fit.best_params_, X)):
        other = clone(fit).set_params(**changes).fit(table, y)
        np.testing.assert_array_equal(other.get_support(), fit.get_support())
        np.testing.assert_allclose(other.predict_proba(table), fit.predict_proba(X), atol=0.01)
