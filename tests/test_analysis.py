"""The comparison with the lasso, against scikit-learn."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold

from spinn_keras import SpinnClassifier, SpinnRegressor, analyse
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.analysis.results import Evaluation, Metric
from spinn_keras.cli.describe import describe_analysis
from spinn_keras.fitting.estimator import Estimator


def by_name(evaluation):
    return {metric.name: metric for metric in evaluation.metrics}


def test_the_lasso_is_scikit_learns(signal, quick):
    X, y = ((each - each.mean(0)) / each.std(0) for each in signal)
    fit = lasso_like(SpinnRegressor(**quick)).fit(X, y)
    # Its loss is half of ours.
    oracle = Lasso(alpha=fit.best_params_["strength"] / 2, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(fit.predict(X), oracle.predict(X), atol=0.01)
    assert fit.best_score_ == fit.cv_results_["mean_test_score"].max()


def test_a_test_set_shows_that_the_network_is_worth_it(quick, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20))
    y = 2 * np.tanh(3 * X[:, 0]) + 0.1 * rng.normal(size=400)
    result = analyse(SpinnRegressor(**quick), X[:90], y[:90], test=(X[90:], y[90:]), stability=4)
    errors = [(fit.predict(X[90:]) - y[90:]) ** 2 for fit in (result.estimator, result.lasso)]
    null = np.mean((y[90:] - y[:90].mean()) ** 2)
    mse, r2 = (by_name(result.evaluation)[name] for name in ("MSE", "R²"))
    assert (mse.network, mse.lasso, mse.constant) == pytest.approx([*np.mean(errors, 1), null])
    assert mse.difference_error == pytest.approx(pd.Series(errors[0] - errors[1]).sem())
    assert r2.network == pytest.approx(1 - mse.network / null)
    assert mse.winner == r2.winner == "network" and not result.evaluation.is_optimistic

    result.save(tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["evaluation"]["method"] == "test"
    assert pd.read_csv(tmp_path / "features.csv").selection_frequency[0] == 1
    assert result.evaluation.verdict in (tmp_path / "report.html").read_text()
    result.estimator.save(tmp_path)
    assert not (tmp_path / "stability.csv").exists()


def test_a_classifiers_measures_are_scikit_learns(signal, quick):
    X, y = signal[0], np.where(signal[1] + 2 * signal[0][:, 2] > 1, "yes", "no")
    model, train, test = SpinnClassifier(**quick, class_weight="balanced"), slice(66), slice(66, 90)
    result = analyse(model, X[train], y[train], test=(X[test], y[test]))
    weights = 1 / pd.Series(y[train]).value_counts()[y[test]].to_numpy()
    chances = result.lasso.predict_proba(X[test])[:, 1]
    expected = {
        "Weighted accuracy": result.lasso.score(X[test], y[test], weights),
        "AUC": metrics.roc_auc_score(y[test], chances),
        "Log loss": metrics.log_loss(y[test], chances, sample_weight=weights),
    }
    assert {m.name: m.lasso for m in result.evaluation.metrics[:3]} == pytest.approx(expected)
    assert by_name(result.evaluation)["AUC"].constant == 0.5


@pytest.mark.filterwarnings("ignore:The empty model")
def test_nested_folds_keep_patients_apart_and_expose_a_memorised_score(quick, monkeypatch):
    rng, fit, seen = np.random.default_rng(0), Estimator.fit_prepared, {}
    patients = np.repeat(np.arange(40), 3)
    X = rng.normal(size=(40, 30))[patients] + 0.01 * rng.normal(size=(120, 30))
    y = rng.normal(size=40)[patients]

    def watched(self, prepared, runner, name, plain):
        seen[name] = prepared.data.groups
        return fit(self, prepared, runner, name, plain)

    monkeypatch.setattr(Estimator, "fit_prepared", watched)
    model = SpinnRegressor(**{**quick, "concavity": 0}, strength=0.03)
    result = analyse(model, X, y, groups=patients, nested=3)
    assert result.estimator.score(X, y) > 0.8 and result.evaluation.metrics[0].network < 0.2
    assert result.evaluation.n_rows == 120 and len(seen) == 8
    assert all(set(np.bincount(groups)) == {0, 3} for groups in seen.values() if len(groups) < 120)
    assert set(np.bincount(np.concatenate([seen[f"outer-{n}"] for n in (1, 2, 3)]))) == {6}


def test_one_test_site_gives_no_verdict_and_rows_need_a_target(signal, quick):
    X, y = signal[0], np.where(np.arange(90) == 3, np.nan, signal[1])
    with pytest.warns(UserWarning, match="no target: 1 of 80"):
        result = analyse(
            SpinnRegressor(**quick, strength=0.1), X[:80], y[:80], test=(X[80:], y[80:], ["a"] * 10)
        )
    assert (
        np.isnan(result.evaluation.metrics[0].error) and "single group" in result.evaluation.verdict
    )


@pytest.mark.parametrize("unseeded", [{"random_state": None}, {"cv": KFold(3, shuffle=True)}])
def test_the_tuning_score_is_labelled_and_shares_its_folds(signal, quick, unseeded):
    result = analyse(SpinnRegressor(**quick | unseeded, strength=0.1), *signal, nested=0)
    assert result.evaluation.is_optimistic and "optimistic" in result.evaluation.basis
    assert result.lasso.null_score_ == result.estimator.null_score_
    mse = by_name(result.evaluation)["MSE"]
    assert (mse.network, mse.lasso) == pytest.approx(
        (-result.estimator.best_score_, -result.lasso.best_score_)
    )


@pytest.mark.parametrize(
    ("lasso", "words"), [(1.5, "model predicts"), (1.1, "within"), (0.5, "lasso predicts")]
)
def test_the_verdict_needs_a_clear_difference(lasso, words):
    metric = Metric("MSE", False, 1.0, lasso, 2.0, 0.3, 0.1, lead_interval=(-1.6, -0.4))
    assert words in Evaluation("test", 10, 1, (metric,), 1, 1).verdict
    assert replace(metric, n_draws=2).winner is None
    assert "found no features" in Evaluation("test", 10, 1, (metric,), 0, 0).verdict
    beaten = "lasso predicts" in Evaluation("test", 10, 1, (metric,), 0, 3).verdict
    assert beaten == (metric.winner == "lasso")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (lambda X, y: {"test": (X, y), "nested": 3}, "not both"),
        (lambda X, y: {"test": (X[:, :3], y)}, "columns of X"),
        (lambda X, y: {"test": (X, y, [7] * 90), "groups": np.arange(90)}, "group 7"),
        (lambda X, y: {"test": (X, X[:, :2])}, "target like"),
        (lambda X, y: {"test": (X, y.astype(str))}, "target like"),
        (lambda X, y: {"nested": 1}, "`nested`"),
        (lambda X, y: {"stability": {"threshold": 0.3}}, "`threshold`"),
    ],
)
def test_a_bad_request_is_refused_before_any_fit(signal, given, cause, monkeypatch):
    monkeypatch.delattr(Estimator, "_fit")
    with pytest.raises(ValueError, match=cause):
        analyse(SpinnRegressor(), *signal, **given(*signal))


@pytest.mark.filterwarnings("ignore:Left out the rows")
def test_listed_splits_are_refused_once_rows_are_left_out(signal):
    model = SpinnRegressor(cv=[(range(40), range(40, 80))])
    with pytest.raises(ValueError, match="remove the rows with no target"):
        analyse(model, signal[0], np.append(np.nan, signal[1][1:]))


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:Column 'site' has a label")
def test_outer_folds_may_lack_a_weighted_class_or_repeat_few_labels(signal, quick):
    X = pd.DataFrame({"a": signal[0][:, 0], "site": [f"s{row // 3}" for row in range(90)]})
    y = np.append("z", np.where(X.a[1:] > 0, "high", "low"))
    settings = quick | {"hidden_units": (), "strength": 0.2, "concavity": 0}
    result = analyse(SpinnClassifier(**settings, class_weight={"z": 3}), X, y, nested=2)
    assert result.evaluation.metrics[0].network > 0.8


def test_a_long_list_does_not_scroll_the_verdict_away():
    X = np.random.default_rng(0).normal(size=(90, 40))
    model = SpinnRegressor(hidden_units=(), concavity=0, shrinkage=0, strength=0.001, keep=[0])
    lines = describe_analysis(analyse(model, X, X.sum(axis=1), nested=0)).splitlines()
    assert len(lines) <= 30 and lines[0].startswith("The model")
    assert lines[-2:] == ["  100.0%  x0 (kept)", "  and 29 more, in features.csv"]
