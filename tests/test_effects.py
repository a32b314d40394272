"""The estimates and intervals of `effects.csv`, against unpenalised fits of other libraries."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import LinearRegression, PoissonRegressor

from spinn_keras import SpinnRegressor, analyse, plots
from spinn_keras.analysis.effect_table import effect_table
from spinn_keras.analysis.effects import Effects
from spinn_keras.analysis.inference import estimates, selection
from spinn_keras.analysis.inference.estimates import Estimates, Listed
from spinn_keras.analysis.inference.terms import Terms
from spinn_keras.families import FAMILIES
from spinn_keras.fitting.data import Data

LINEAR = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "preprocess": "none"}
LINEAR |= {"cv": 3, "random_state": 0}
ENDS = np.array([0.0, 1.0])


def flags(n_rows, seed=0):
    """Two values allow no bend, so the refit is the textbook model."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(1.0 * (rng.random((n_rows, 2)) < 0.5), columns=["a", "b"]), rng


def refit(task, X, y, *, kept=None, among=0, groups=None, side=None, output=(0, "y")):
    family = FAMILIES[task]
    terms = {name: Terms(X[name].to_numpy(), False) for name in X}
    listed = Listed(terms, list(X) if kept is None else kept, among)
    outcomes = Data(X, y, side=side).outcomes(family)
    return Estimates(listed, family, dict([output]), outcomes, groups)


def change(found, name="a", ends=ENDS, output=0):
    estimate, low, high = np.ravel(found.change(name, ends, output))
    return estimate, (high - low) / 2


def test_numbers_get_the_interval_of_least_squares():
    X, rng = flags(300)
    y = 1000 * (X.a + 2 * X.b + rng.normal(size=300))
    oracle, centred = LinearRegression().fit(X, y), X - X.mean()
    error = np.std(y - oracle.predict(X), ddof=3) * np.linalg.inv(centred.T @ centred)[0, 0] ** 0.5
    estimate, margin = change(refit("regression", X, y))
    assert estimate == pytest.approx(oracle.coef_[0], rel=1e-3)
    assert margin == pytest.approx(1.96 * error, rel=0.03)


def test_a_class_gets_the_odds_ratio_of_its_table():
    X, rng = flags(400)
    y = np.where(X.a + rng.logistic(size=400) > 0.5, "ill", "well")
    table = pd.crosstab(X.a, y).to_numpy()
    estimate, margin = change(refit("classification", X[["a"]], y, output=(0, "ill")))
    assert estimate == pytest.approx(-np.log(stats.fisher_exact(table).statistic), rel=1e-3)
    assert margin == pytest.approx(1.96 * np.sqrt(np.sum(1 / table)), rel=0.03)


def test_counts_get_a_rate_ratio_and_a_wider_interval_if_they_vary_more():
    X, rng = flags(400)
    years = rng.uniform(1, 3, 400)
    counts = rng.poisson(years * np.exp(0.5 * X.a))
    oracle = PoissonRegressor(alpha=0, tol=1e-8).fit(X, counts / years, years)
    estimate, margin = change(refit("counts", X, counts, side=years))
    assert estimate == pytest.approx(oracle.coef_[0], rel=1e-3)
    totals = pd.Series(counts).groupby(X.a).sum()
    assert margin == pytest.approx(1.96 * np.sqrt(np.sum(1 / totals)), rel=0.08)
    # Counts in lots of nine tell no more than the lots.
    assert change(refit("counts", X, 9 * counts, side=years))[1] == pytest.approx(margin, rel=0.08)


def test_survival_gets_the_hazard_ratio_of_lifelines_within_strata():
    X, rng = flags(300)
    sites = np.arange(300) % 3
    y = np.column_stack([rng.exponential(np.exp(sites - X.a)), rng.random(300) < 0.7])
    frame = X.assign(time=y[:, 0], event=y[:, 1], site=sites)
    oracle = CoxPHFitter().fit(frame, "time", "event", strata="site")
    estimate, margin = change(refit("survival", X, y, side=sites))
    assert estimate == pytest.approx(oracle.params_["a"], rel=2e-3)
    assert margin == pytest.approx(1.96 * oracle.standard_errors_["a"], rel=0.1)


def test_repeated_rows_of_one_group_tell_no_more_than_one():
    X, rng = flags(100)
    y, thrice = (X.a + rng.normal(size=100)).to_numpy(), np.arange(300) // 3
    once = change(refit("regression", X, y))
    assert change(refit("regression", X.iloc[thrice], y[thrice], groups=thrice)) == pytest.approx(
        once, rel=0.05
    )


@pytest.mark.parametrize("shape", [np.log, lambda x: np.square(np.log(x))])
def test_a_curve_is_followed_and_its_band_covers_it(shape):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.lognormal(size=400)})
    grid = X.a.quantile([0.1, 0.25, 0.5, 0.75, 0.9]).to_numpy()
    outcomes = shape(X.a.to_numpy()) + rng.normal(0, 0.5, (20, 400))
    bands = [refit("regression", X, y).curve("a", grid, 0) for y in outcomes]
    _, lows, highs = np.swapaxes(bands, 0, 1)
    assert np.mean((lows < shape(grid)) & (shape(grid) < highs)) >= 0.9
    assert np.median(np.max(highs - lows, axis=1)) < 0.4


def test_the_best_of_many_useless_markers_is_not_called_real():
    called = {"marker": 0, "covariate": 0}
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(80, 500)), rng.normal(size=80)
        best = pd.DataFrame({"a": X[:, np.abs(X.T @ (y - y.mean())).argmax()]})
        for role, kept in (("marker", []), ("covariate", ["a"])):
            _, low, high = refit("regression", best, y, kept=kept, among=500).change("a", ENDS, 0)
            called[role] += low[0] * high[0] > 0
    assert called["marker"] <= 4 and called["covariate"] > 20


@pytest.mark.parametrize("score", [3.6, 4.0, 5.0, 9.0])
def test_the_limit_toward_zero_is_that_of_a_truncated_normal(score):
    limit = score - selection.Z - selection.luck(score, bar=3.0)
    beyond = stats.norm(limit).sf(score) / (stats.norm(limit).sf(3) + stats.norm(limit).cdf(-3))
    assert beyond == pytest.approx(0.025, rel=1e-3)


def test_where_the_data_support_no_interval_there_is_a_reason():
    X, rng = flags(60)
    many = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("x").assign(a=X.a)
    y = rng.normal(size=60)
    assert refit("regression", many, y).change("a", ENDS, 0) == estimates.TOO_LONG
    assert refit("regression", X, y, groups=X.b).change("a", ENDS, 0) == estimates.TOO_FEW_GROUPS
    assert refit("regression", X.assign(b=X.a), y).change("a", ENDS, 0) == estimates.UNBOUNDED
    parted = refit("classification", X, X.a, output=(1, 1.0))
    assert parted.change("a", ENDS, 1) == estimates.UNBOUNDED and not parted.curve("a", ENDS, 1)


def test_the_table_sets_the_estimate_beside_the_shrunk_effect_of_the_model():
    X, rng = flags(200)
    X["site"] = pd.Categorical(rng.choice(["x", "y", "z"], 200, p=[0.5, 0.25, 0.25]))
    y = 2 * X.a + 3 * (X.site == "z") + rng.normal(size=200)
    result = analyse(SpinnRegressor(**LINEAR, strength=0.15), X, y, nested=0)
    table = result.effects.set_index("feature")
    assert table.loc["site", ["from", "to"]].tolist() == ["x", "z"]
    for name, true in (("a", 2), ("site", 3)):
        row = table.loc[name]
        assert row.model_effect < row.low < true < row.high and not row.why_no_interval
    ax = plots.partial_dependence(result.estimator, result.curves, "a", ax=Figure().add_subplot())
    assert len(ax.collections) == 1 and len(ax.get_legend().get_texts()) == 2


def test_without_an_interval_the_report_gives_the_models_effect_and_says_why(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 40))
    result = analyse(SpinnRegressor(**LINEAR, strength=0.01), X, X.sum(axis=1), nested=0)
    table = result.effects
    assert table.low.isna().all() and table.effect.equals(table.model_effect)
    result.save(tmp_path / "run")
    for name in ("report.html", "methods.txt", "effects.csv"):
        text = (tmp_path / "run" / name).read_text()
        assert estimates.TOO_LONG in text and "nan to nan" not in text
        assert "refitting an additive model" not in text


def test_an_estimate_that_opposes_the_model_has_no_one_direction():
    X, rng = flags(100)
    y = X.a + X.b + 0.1 * rng.normal(size=100)
    curves = Effects(SpinnRegressor(**LINEAR).fit(X, y), X)
    table = effect_table(curves, curves, refit("regression", X, y - 2 * X.b), [0])
    assert table.set_index("feature").direction.to_dict() == {"a": "higher", "b": "mixed"}
