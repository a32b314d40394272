"""The plots of tuning, rankings and weights, and what all plots promise."""

import copy
import io
import subprocess
import sys

import keras
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

from spinn_keras import plots
from spinn_keras.analysis import fitted
from spinn_keras.plots import canvas
from spinn_keras.solver.strengths import BARRING_STRENGTH


def by_label(ax):
    return {line.get_label(): line for line in ax.lines}


def rows(ax):
    return [tick.get_text().replace("\\", "") for tick in ax.get_yticklabels()]


def test_cross_validation_draws_the_folds_mean_and_standard_error(regressor, ax):
    results = pd.DataFrame(regressor.cv_results_).sort_values("param_strength")
    results = results[results.param_strength < BARRING_STRENGTH]
    chosen = results.param_group_ratio == regressor.best_params_["group_ratio"]
    folds = -results.filter(regex="split.*score")
    lines = by_label(plots.cross_validation(regressor, ax=ax))
    for label, which in (("Chosen settings", chosen), ("Other settings", ~chosen)):
        drawn = pd.DataFrame(lines[label].get_xydata()).dropna()
        np.testing.assert_allclose(drawn, np.c_[results.param_strength, folds.mean(axis=1)][which])
    lengths = [np.ptp(segment[:, 1]) for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(lengths, 2 * stats.sem(folds[chosen], axis=1))
    point = [[regressor.best_params_["strength"], -regressor.best_score_]]
    np.testing.assert_allclose(lines["Chosen strength"].get_xydata(), point)
    assert lines["Constant model"].get_ydata()[0] == -regressor.null_score_


@pytest.mark.parametrize("plot", [plots.cross_validation, plots.path])
def test_a_strength_of_zero_is_on_the_axis(two_targets, ax, plot):
    plot(two_targets, ax=ax)
    points = (ax.transData - ax.transAxes).transform([[0, 0], [0.01, 0], [0.1, 0]])
    assert np.all(np.diff([0, *points[:, 0], 1]) > 0)


def test_the_path_names_the_top_features_and_draws_the_rest(regressor, table, ax):
    lines = by_label(plots.path(regressor, top=2, ax=ax))
    top = table[0].columns[np.argsort(-regressor.feature_importances_)[:2]]
    norms = regressor.path_.sort_index()
    for name in top:
        drawn = lines[name.replace("$", r"\$")].get_xydata()
        np.testing.assert_array_equal(drawn, np.c_[norms.index, norms[name]])
    del lines["Chosen strength"]
    total = sum(np.nansum(line.get_ydata()) for line in lines.values())
    assert total == pytest.approx(norms.sum().sum())


def test_importances_are_ranked_and_kept_covariates_marked(regressor, table, ax):
    plots.importances(regressor, ax=ax)
    shares = regressor.feature_importances_[regressor.get_support()]
    markers = np.sort(shares[regressor.get_feature_names_out() != "age"])[::-1]
    np.testing.assert_allclose(
        [bar.get_width() for bar in ax.patches], [*markers / markers.sum(), 1]
    )
    assert rows(ax)[0] == table[0].columns[0] and ax.yaxis_inverted()
    assert {"age (kept)", "long_long_lo…ong_long_end"} < set(rows(ax))
    ax.clear()
    assert plots.importances(regressor, top=2, ax=ax).get_ylabel().startswith("Top 2 of")


def test_the_map_has_each_inputs_weights_and_blanks_for_zeros(regressor, ax):
    regressor = copy.deepcopy(regressor)
    # Both copies of "_under", to every other unit.
    regressor.predictor_.weights[0][2:4, ::2] = 0
    weights = regressor.first_layer_.droplevel("feature")
    weights = weights.loc[:, weights.any()]
    drawn = plots.first_layer(regressor, ax=ax).images[0].get_array()
    assert drawn.shape == weights.shape and drawn.mask.any()
    for name in ("_under", "site=c"):
        row = drawn[rows(ax).index(name)]
        np.testing.assert_array_equal(row.filled(0), weights.loc[name])
        np.testing.assert_array_equal(row.mask, weights.loc[name] == 0)
    opacity = ax.images[0].to_rgba(drawn)[..., 3]
    np.testing.assert_array_equal(opacity, ~drawn.mask)


def test_the_map_sets_the_direct_path_apart(regressor, table, ax):
    fit = clone(regressor).set_params(direct=True, group_ratio=1.0, strength=0.02).fit(*table)
    drawn = plots.first_layer(fit, ax=ax).images[0].get_array()
    assert ax.get_xlabel().endswith("direct path, rescaled")
    assert ax.lines[0].get_xdata()[0] == drawn.shape[1] - 1.5
    direct = fit.first_layer_.droplevel("feature").iloc[:, -1]
    reach = np.abs(drawn[:, :-1]).max()
    expected = direct["_under"] / direct.abs().max() * reach
    assert drawn[rows(ax).index("_under"), -1] == pytest.approx(expected)


def test_plots_say_when_there_are_no_hidden_units(two_targets, ax):
    assert "no hidden units" in plots.first_layer(two_targets, ax=ax).get_xlabel()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["grams", "metres"]
    ax.clear()
    assert "Chosen settings (no hidden units)" in by_label(
        plots.cross_validation(two_targets, ax=ax)
    )


def test_the_covariates_alone_are_a_level_and_stretch_no_axis(regressor, ax):
    results = pd.DataFrame(regressor.cv_results_)
    alone = -results.mean_test_score[results.param_strength == BARRING_STRENGTH].max()
    lines = by_label(plots.cross_validation(regressor, ax=ax))
    assert lines["Covariates alone"].get_ydata()[0] == alone and ax.get_xlim()[1] < 1000


def test_a_size_curve_of_one_point(regressor, ax):
    fit = copy.copy(regressor)
    fit.size_curve_ = pd.DataFrame({"n_features": [3], "score": [-2.0], "standard_error": [0.5]})
    lines = by_label(plots.size_curve(fit, ax=ax))
    assert lines["Models of each size"].get_xydata().tolist() == [[3, 2]]
    assert 0 < ax.get_xlim()[0] < 3 < ax.get_xlim()[1]


@pytest.mark.parametrize("plot", [plots.size_curve, plots.cross_validation])
def test_an_overfit_with_an_endless_loss_does_not_flatten_a_curve(regressor, ax, plot):
    fit = copy.deepcopy(regressor)
    fit.size_curve_.loc[len(fit.size_curve_)] = [99, -1e7, 1e6]
    rows = fitted.candidates(fit)[0]
    fit.cv_results_["mean_test_score"][rows[rows != fit.best_index_][0]] = -1e7
    low, high = plot(fit, ax=ax).get_ylim()
    assert low < -fit.best_score_ < -fit.null_score_ < high < -3 * fit.null_score_


@pytest.mark.parametrize("n_inputs", [20, 2000])
def test_weights_of_a_keras_model_against_a_gaussian(ax, n_inputs):
    layer = keras.layers.Dense(5, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((n_inputs,)), keras.layers.LayerNormalization(), layer])
    kernel = np.random.default_rng(0).laplace(1, 2, (n_inputs, 5)).astype("float32")
    kernel[:3] = 0
    layer.kernel.assign(kernel)
    weights = np.sort(kernel[3:], axis=None).astype(float)
    gaussian = stats.norm(*stats.norm.fit(weights))

    x, y = plots.weight_distribution(model, ax=ax).lines[0].get_data()
    assert len(y) <= 500 and (y[0], y[-1]) == (weights[0], weights[-1])
    np.testing.assert_allclose(gaussian.cdf(x), (weights.searchsorted(y) + 0.5) / len(weights))
    ax.clear()
    histogram, curve = plots.weight_distribution(layer, "density", ax=ax).lines
    x, y = histogram.get_data()
    assert np.diff(x) @ y[1:] == pytest.approx(1)
    np.testing.assert_allclose(curve.get_ydata(), gaussian.pdf(curve.get_xdata()))


def test_weight_distribution_refuses_what_it_cannot_draw(regressor, ax):
    with pytest.raises(ValueError, match="built Keras model"):
        plots.weight_distribution(keras.layers.Dense(3), ax=ax)
    with pytest.raises(ValueError, match="kind='violin'"):
        plots.weight_distribution(regressor, "violin", ax=ax)


def test_stability_sets_the_stable_features_apart(stability, ax):
    bars = plots.stability(stability, ax=ax).patches
    assert [bar.get_width() for bar in bars] == [0.98, 0.8, 0.4]
    assert bars[0].get_facecolor() == bars[1].get_facecolor() != bars[2].get_facecolor()
    assert ax.lines[0].get_xdata()[0] == 0.75


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_are_drawn_as_they_are_and_global_state_is_left_alone(regressor, ax):
    settings, figures = dict(matplotlib.rcParams), plt.get_fignums()
    plots.path(regressor, top=8, ax=ax)
    assert (settings, figures) == (dict(matplotlib.rcParams), plt.get_fignums())
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert ">$x^$<" in svg.getvalue() and ">_under<" in svg.getvalue()


def test_long_names_lose_their_shared_start_and_stay_distinct():
    names = ["age", "original_glrlm_ShortRun", *(f"original_glcm_Long{n}RunEmphasis" for n in "ab")]
    expected = ["age", "…glrlm_ShortRun", "…glcm_L…mphasis (3)", "…glcm_L…mphasis (4)"]
    assert canvas.labels(names, 16) == expected


def test_without_axes_a_plot_makes_its_own(regressor):
    first, second = plots.importances(regressor), plots.importances(regressor)
    assert first.figure is not second.figure and second is plt.gca()
    plt.close("all")


def test_the_empty_model_says_so(empty, table, ax):
    assert plots.strongest_pair(empty, table[0]) is None
    for plot in (plots.path, plots.importances, plots.first_layer, plots.weight_distribution):
        plot(empty, ax=ax)
    for plot in (plots.partial_dependence, plots.pair_dependence):
        plot(empty, table[0], ax=ax)
    assert len(ax.texts) == 6 and not ax.has_data()


@pytest.mark.parametrize("plot", [plots.path, plots.first_layer, plots.weight_distribution])
def test_a_run_of_the_first_format_gets_an_explanation(old, ax, plot):
    with pytest.raises(ValueError, match="earlier release"):
        plot(old, ax=ax)


def test_plots_and_report_import_neither_tensorflow_nor_pyplot():
    code = "import sys, spinn_keras.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "spinn_keras.plots" in loaded
    assert not {"tensorflow", "keras", "matplotlib.pyplot", "spinn_keras.estimators"} & set(loaded)
