"""What a paper reports: held-out predictions, measures, effects and guards."""

import json
import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from matplotlib.figure import Figure
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import RepeatedKFold
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.util import Surv

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor, analyse, plots
from spinn_keras.analysis.results import Evaluation, Metric
from spinn_keras.fitting.diagnostics import FarFromTrainingWarning, overfitting

LINEAR = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "preprocess": "none"}
LINEAR |= {"strength": 0.05, "cv": 3, "n_restarts": 1, "random_state": 0, "tol": 1e-6}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(90, 20)), pd.Index(range(100, 190), name="sample")).add_prefix(
    "x"
)
SCORE = (1.5 * X.x0 + X.x1).to_numpy()
STATUS = pd.Series(np.where(SCORE + RNG.logistic(size=90) > 0, "case", "control"), name="status")


def by_name(result):
    return {metric.name: metric for metric in result.evaluation.metrics}


@pytest.fixture(scope="module")
def classes():
    model = SpinnClassifier(**LINEAR, keep=["x1"])
    asked = {"metric": "brier", "groups": np.arange(90) // 2}
    return analyse(model, X, STATUS, nested=2, repeats=2, **asked)


def test_every_measure_of_two_classes_follows_from_the_held_out_table(classes):
    table, found = classes.held_out, by_name(classes)
    assert table.columns[:7].tolist() == [
        "sample",
        "fold",
        "status",
        "group",
        *classes.predictions.model_names,
    ]
    assert table["sample"].tolist() == 2 * X.index.tolist() and table.honest.all()
    assert (table.groupby(["repeat", "group"]).fold.nunique() == 1).all()
    assert (table.fold[:90].to_numpy() != table.fold[90:]).any()

    cases, odds = table.status == "case", np.log(table.network / (1 - table.network))
    slope = minimize(
        lambda b: np.logaddexp(0, (1 - 2 * cases) * (b[0] + b[1] * odds)).sum(), [0, 1]
    ).x[1]
    calls = table.network >= table.network_threshold
    expected = {
        "Brier score": metrics.brier_score_loss(cases, table.network),
        "Sensitivity": metrics.recall_score(cases, calls),
        "Specificity": metrics.recall_score(~cases, ~calls),
        "Calibration slope": slope,
    }
    assert {name: found[name].network for name in expected} == pytest.approx(expected, rel=1e-3)
    brier = classes.evaluation.metrics[0]
    assert brier.covariates == pytest.approx(metrics.brier_score_loss(cases, table.covariates))
    # Each group is one draw, however often it is predicted.
    errors = ((table.network - cases) ** 2).groupby(table.group).mean()
    assert (brier.error, brier.n_draws) == pytest.approx((errors.sem(), 45))
    assert brier.interval[0] < brier.network - 2 * brier.error and brier.gain == 1
    assert "The markers add to the covariates" in classes.evaluation.verdict
    assert 0.2 < classes.threshold < 0.8


def test_the_baseline_is_the_logistic_regression_on_the_covariates(classes):
    oracle = LogisticRegression(C=1e9).fit(X[["x1"]], STATUS)
    np.testing.assert_allclose(
        classes.covariates.predict_proba(X), oracle.predict_proba(X[["x1"]]), atol=2e-3
    )


def test_effects_are_odds_ratios_of_a_case_and_the_run_folder_has_it_all(classes, tmp_path):
    effects = classes.effects.set_index("feature")
    assert (
        effects.role.iloc[-1] == "covariate"
        and effects.groupby("role").importance.sum().round(9).eq(1).all()
    )
    low, high = (
        classes.estimator.predict_proba(X.assign(x0=X.x0.quantile(q)))[0] for q in (0.25, 0.75)
    )
    row = effects.loc["x0"]
    assert (
        row.model_effect == pytest.approx(high[0] / high[1] / (low[0] / low[1]))
        and row.direction == "higher"
    )
    assert 1 < row.low < row.effect < row.high and not row.far_from_linear

    (tmp_path / "run" / "figures").mkdir(parents=True)
    for name in ("summary.json", "model.keras", "figures/mine.txt"):
        (tmp_path / "run" / name).write_text("{}")
    classes.save(run := tmp_path / "run")
    page, methods = (run / "report.html").read_text(), (run / "methods.txt").read_text()
    assert classes.census in page and f"{(STATUS == 'case').sum()} cases (case)" in classes.census
    assert "repeated 2 times" in methods and "x1 entered every model" in methods
    assert "Covariates alone" in set(
        ElementTree.parse(run / "figures" / "roc.svg").getroot().itertext()
    )
    assert len(pd.read_csv(run / "held_out.csv")) == 180
    assert json.loads((run / "summary.json").read_text())["evaluation"]["metrics"][0][
        "gain_interval"
    ]
    classes.estimator.save(run)
    assert [path.name for path in run.glob("figures/*")] == ["mine.txt"]
    assert not {"held_out.csv", "effects.csv", "methods.txt"} & {
        path.name for path in run.iterdir()
    }
    (run / "effects.csv").write_text("mine")
    classes.save(run)
    assert (run / "effects_earlier.csv").read_text() == "mine"


def test_survival_is_measured_as_scikit_survival_and_lifelines_do():
    times = np.random.default_rng(1).exponential(np.exp(-SCORE / 2))
    y = np.column_stack([times, np.arange(90) % 4 > 0])
    result = analyse(
        SpinnCox(**LINEAR, keep=["x0"]), X[:60], y[:60], test=(X[60:], y[60:]), times=[0.5]
    )
    tested = training = Surv.from_arrays(y[60:, 1], y[60:, 0])
    chances, found = result.estimator.predict_survival(X[60:], [0.5]), by_name(result)
    np.testing.assert_allclose(result.held_out["network_survival_0.5"], chances[0.5])
    auc = cumulative_dynamic_auc(training, tested, result.held_out.network, [0.5])[0][0]
    assert found["AUC at 0.5"].network == pytest.approx(auc)
    assert found["Brier score at 0.5"].network == pytest.approx(
        brier_score(training, tested, chances, [0.5])[1][0]
    )

    frame = X[:60][["x0"]].assign(time=y[:60, 0], event=y[:60, 1])
    slope = CoxPHFitter().fit(frame, "time", "event").params_["x0"]
    assert np.ptp(result.held_out.covariates) == pytest.approx(slope * np.ptp(X.x0[60:]), rel=0.01)
    ax = plots.kaplan_meier(result, ax=Figure().add_subplot())
    riskiest = result.held_out.nlargest(10, "network")
    oracle = KaplanMeierFitter().fit(riskiest.time, riskiest.event).survival_function_
    np.testing.assert_allclose(ax.lines[2].get_ydata(), oracle.iloc[:, 0])
    assert [text.get_text() for text in ax.texts].count("10") >= 3


@pytest.mark.filterwarnings("ignore:The empty model")
def test_a_kept_covariate_has_the_effect_of_least_squares_and_a_bend_is_flagged(quick):
    y = SCORE + np.random.default_rng(2).normal(size=90)
    model = SpinnRegressor(**LINEAR | {"strength": 9.0}, keep=["x0", "x1"])
    result = analyse(model, X, y, nested=0)
    row, slope = result.effects.iloc[0], LinearRegression().fit(X[["x0", "x1"]], y).coef_[0]
    assert row.lasso_coefficient == pytest.approx(slope, abs=0.1)
    assert row.model_effect == pytest.approx(slope * (row["to"] - row["from"]), rel=1e-3)
    assert "No marker adds" in result.evaluation.verdict and not result.held_out.honest.any()
    errors = (result.held_out.network - y) ** 2
    assert errors.mean() == pytest.approx(-result.estimator.best_score_, rel=1e-4)

    curved = analyse(SpinnRegressor(**quick, keep=["x2"]), X, X.x2**2, nested=0, allow=["x2"])
    bent = curved.effects.set_index("feature")
    assert curved.evaluation.metrics[0].covariates > 0.8
    assert bent.far_from_linear["x2"] and bent.direction["x2"] == "mixed"


@pytest.mark.filterwarnings("ignore:The empty model")
def test_with_useless_markers_the_model_is_the_best_on_the_covariates():
    y = X.x0 + np.random.default_rng(3).normal(size=90)
    result = analyse(
        SpinnRegressor(keep=["x0"], concavity=20, cv=3, random_state=0), X, y, nested=0
    )
    assert result.estimator.get_feature_names_out().tolist() == ["x0"]
    assert result.estimator.best_score_ >= result.covariates.best_score_ - 1e-3


def test_each_class_response_and_count_is_scored():
    thirds = np.array(["a", "b", "c"])[pd.qcut(SCORE, 3, labels=False)]
    result = analyse(SpinnClassifier(**LINEAR), X[:60], thirds[:60], test=(X[60:], thirds[60:]))
    table = result.held_out
    assert by_name(result)["AUC of c"].network == pytest.approx(
        metrics.roc_auc_score(table.y == "c", table.network_c)
    )
    roc, calibration = (
        next(
            line
            for line in plot(result, ax=Figure().add_subplot()).lines
            if line.get_label() == "c"
        )
        for plot in (plots.roc, plots.calibration)
    )
    assert metrics.auc(*roc.get_data()) == pytest.approx(by_name(result)["AUC of c"].network)
    expected = [table.network_c.mean(), np.mean(table.y == "c")]
    np.testing.assert_allclose(calibration.get_xydata().mean(axis=0), expected)
    result = analyse(
        SpinnRegressor(**LINEAR), X, pd.DataFrame({"u": SCORE, "v": np.sin(range(90))})
    )
    assert by_name(result)["R² of u"].network > 0.9 > 0.1 > by_name(result)["R² of v"].network
    years = 1 + np.arange(90) % 3
    counts = np.random.default_rng(4).poisson(years * np.exp(X.x0 / 2))
    result = analyse(SpinnPoisson(**LINEAR), X, counts, exposure=years, nested=0)
    deviance = metrics.mean_poisson_deviance(counts, result.held_out.network)
    assert deviance == pytest.approx(-result.estimator.best_score_, rel=0.02)
    assert result.effects.measure[0] == "rate ratio"


def test_the_verdict_names_a_clear_loss_on_another_measure():
    tied = Metric("Accuracy", True, 0.8, 0.8, 0.5, 0.03, 0.01)
    lost = Metric("Log loss", False, 0.9, 0.4, 0.7, 0.1, 0.1)
    traded = Metric("Sensitivity", True, 0.2, 0.9, 0.5, 0.1, 0.1, ranks_models=False)
    assert Evaluation("test", 99, 1, (tied, lost, traded), 5, 5).verdict.endswith(
        "better on Log loss."
    )


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"metric": "concordance"}, "must be one of 'Accuracy', 'AUC'"),
        ({"positive": "ill"}, "'case' or 'control'"),
        ({"times": [3]}, "is for survival"),
        ({"repeats": 2, "nested": 0}, "there are none"),
    ],
)
def test_a_bad_request_is_named(asked, cause):
    with pytest.raises(ValueError, match=cause):
        analyse(SpinnClassifier(), X, STATUS, **asked)


def test_data_on_another_scale_and_an_overfitted_choice_get_a_word(classes):
    with warnings.catch_warnings(action="error"):
        classes.estimator.predict(3 * X)
    with pytest.warns(FarFromTrainingWarning, match="raw counts"):
        classes.estimator.predict(np.exp(X + 4))
    noise = np.column_stack([np.random.default_rng(5).exponential(size=90), np.arange(90) % 3 == 0])
    with pytest.warns(UserWarning, match="best concordance is overfitted"):
        fit = SpinnCox(**LINEAR | {"strength": 0.001}, selection="concordance").fit(X, noise)
    assert overfitting(fit.set_params(selection="auto")) is None


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_of_one_row_and_a_splitter_that_repeats():
    rare = np.append("rare", STATUS[1:])
    model = SpinnClassifier(**LINEAR | {"cv": RepeatedKFold(n_splits=3, n_repeats=2)})
    table = analyse(model, X, rare, nested=0).held_out
    assert table.groupby("repeat").size().tolist() == [90, 90] and table.network_rare[0] < 0.01
