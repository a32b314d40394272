"""What the dependence plots draw, against scikit-learn and against known functions."""

import copy
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from spinn_keras import SpinnRegressor, plots


def oracle(fit, X, **grids):
    """Its axes are the outputs, then the grids."""
    predict = getattr(fit, "predict_proba", fit.predict)
    points = (dict(zip(grids, point, strict=True)) for point in product(*grids.values()))
    means = np.array([predict(X.assign(**point)).mean(axis=0) for point in points])
    return means.T.reshape(-1, *map(len, grids.values()))


def in_fives(column):
    """Each value as the mean of its run of five, which is all that a plot may show."""
    runs = np.array_split(np.sort(column.dropna()), column.count() // 5)
    return pd.Series([run.mean() for run in runs for _ in run])


def curves(ax):
    return [line for line in ax.lines if line.get_marker() != "|"]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_partial_dependence_of_the_top_feature(regressor, table, ax):
    X = table[0]
    name = X.columns[0]
    line, rug = plots.partial_dependence(regressor, X, ax=ax).lines
    grid, means = line.get_data()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (name, "Predicted yield")
    np.testing.assert_allclose(grid, in_fives(X[name]).unique())
    np.testing.assert_allclose(means, oracle(regressor, X, **{name: grid})[0])
    runs = np.array_split(np.sort(X[name]), len(X) // 5)
    ticks = [run.mean() for run in runs if grid[0] <= run.mean() <= grid[-1]]
    np.testing.assert_allclose(rug.get_xdata(), ticks)


def test_a_feature_with_gaps_by_position(regressor, table, ax):
    grid, means = plots.partial_dependence(regressor, table[0], 5, ax=ax).lines[0].get_data()
    np.testing.assert_allclose(grid, in_fives(table[0].age).unique())
    np.testing.assert_allclose(means, oracle(regressor, table[0], age=grid)[0])


def test_on_many_rows_a_curve_spans_the_middle_nine_tenths(regressor, table, ax):
    X = pd.concat([table[0]] * 3, ignore_index=True).assign(age=np.linspace(-2, 2, 270))
    grid = plots.partial_dependence(regressor, X, "age", ax=ax).lines[0].get_xdata()
    np.testing.assert_allclose(grid[[0, -1]], in_fives(X.age).quantile([0.05, 0.95]))


def test_each_category_is_above_its_label(regressor, table, ax):
    X = table[0]
    (line,) = plots.partial_dependence(regressor, X, "site", ax=ax).lines
    labels = [tick.get_text().replace("\\", "") for tick in ax.get_xticklabels()]
    assert sorted(labels) == ["$b$", "_a", "c"]
    np.testing.assert_array_equal(line.get_xdata(), ax.get_xticks())
    expected = [regressor.predict(X.assign(site=label)).mean() for label in labels]
    np.testing.assert_allclose(line.get_ydata(), expected)


def test_a_curve_for_each_class_or_for_one(linear_classifier, table, ax):
    X = table[0]
    lines = curves(plots.partial_dependence(linear_classifier, X, 0, ax=ax))
    expected = oracle(linear_classifier, X, **{X.columns[0]: lines[0].get_xdata()})
    np.testing.assert_allclose([line.get_ydata() for line in lines], expected)
    assert legend(ax) == [r"\$mid\$", "_low", "high"]
    ax.clear()
    (line,) = curves(plots.partial_dependence(linear_classifier, X, 0, "high", ax=ax))
    np.testing.assert_allclose(line.get_ydata(), expected[2])


def test_targets_share_an_axis_only_when_standardised(two_targets, table, ax):
    X = table[0]
    lines = curves(plots.partial_dependence(two_targets, X, 0, ax=ax))
    raw = oracle(two_targets, X, **{X.columns[0]: lines[0].get_xdata()})
    predicted = two_targets.predict(X)
    expected = (raw.T - predicted.mean(axis=0)) / predicted.std(axis=0)
    np.testing.assert_allclose([line.get_ydata() for line in lines], expected.T)
    assert legend(ax) == ["grams", "metres"]
    ax.clear()
    (line,) = curves(plots.partial_dependence(two_targets, X, 0, "metres", ax=ax))
    np.testing.assert_allclose(line.get_ydata(), raw[1])


def test_the_pair_that_was_multiplied_is_found_and_drawn(regressor, table, ax):
    X = table[0]
    assert set(plots.strongest_pair(regressor, X)) == {"_under", "$x^$"}
    lines = curves(plots.pair_dependence(regressor, X, ("$x^$", "_under"), ax=ax))
    levels = in_fives(X["_under"]).quantile([0.1, 0.5, 0.9], interpolation="lower").to_numpy()
    expected = oracle(regressor, X, **{"$x^$": lines[0].get_xdata()[::9], "_under": levels})[0]
    np.testing.assert_allclose([line.get_ydata()[::9] for line in lines], expected.T)
    shown = [float(text.replace("−", "-")) for text in legend(ax)]
    np.testing.assert_allclose(shown, levels, rtol=0.01)


def test_interaction_is_the_products_share_of_the_variance(regressor, table):
    known = copy.copy(regressor)
    known.predictor_ = SimpleNamespace(
        inputs=regressor.predictor_.inputs,
        parts=(),
        selected_levels={},
        on_selected=lambda v: (v[:, 0] + v[:, 1] * v[:, 2])[:, None],
    )
    # Of x₀ + x₁·x₂, with independent signs, the product has half of the variance.
    values = np.ones((96, len(regressor.get_feature_names_out())))
    values[:, :3] = np.tile(2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1, (12, 1))
    known.selected_values = lambda X: values
    shares = plots.interactions(known, table[0])
    assert set(shares.index[0]) == {"_under", "$x^$"}
    np.testing.assert_allclose(shares, [0.5] + [0] * 14, atol=1e-12)


def test_a_linear_classifier_has_no_interaction(linear_classifier, table):
    assert plots.interactions(linear_classifier, table[0]).iloc[0] == 0


def test_survival_curves_are_those_of_rows_at_three_risks(cox, table, ax):
    X = table[0]
    everyone = cox.predict_survival(X)
    by_risk = everyone.to_numpy()[np.argsort(cox.predict(X))]
    lines = plots.survival_curves(cox, X, ax=ax).lines
    for line, rank in zip(lines, (9, 44, 80), strict=True):
        np.testing.assert_allclose(line.get_xdata(), [0, *everyone.columns])
        np.testing.assert_allclose(line.get_ydata(), [1, *by_risk[rank]])
    assert legend(ax)[0].startswith("Low")
    assert lines[0].get_ydata()[30] > lines[2].get_ydata()[30]


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        (plots.partial_dependence, {"feature": "nothing"}, "does not use the feature 'nothing'"),
        (plots.partial_dependence, {"output": 3}, r"`output` must be one of \['yield'\]"),
        (plots.pair_dependence, {"pair": ("_under", 1)}, "two different features"),
        (plots.survival_curves, {}, "need a SpinnCox"),
    ],
)
def test_bad_arguments_are_named(regressor, table, ax, plot, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plot(regressor, table[0], **options, ax=ax)


def test_a_pair_shows_the_commonest_categories_and_says_so(quick, ax):
    site = list("abcd") * 2 + list("efghijkl") * 10
    X = pd.DataFrame({"dose": np.random.default_rng(0).normal(size=88), "site": site})
    settings = quick | {"hidden_units": (), "strength": 0.1, "concavity": 0, "keep": list(X)}
    plots.pair_dependence(SpinnRegressor(**settings).fit(X, X.dose), X, list(X), ax=ax)
    assert legend(ax) == list("efghijkl")
    assert ax.get_legend().get_title().get_text() == "site (8 of 12)"
