"""What a fit finds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, ShuffleSplit

from spinn_keras import SpinnClassifier, SpinnRegressor
from spinn_keras.fitting.diagnostics import EmptyModelWarning
from spinn_keras.search.folds import make_folds


def test_dropped_inputs_change_no_prediction(quick):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 21))
    X[:, 1] = 0
    fit = SpinnRegressor(**quick).fit(X, np.sin(X[:, 0]) + 0.1 * rng.normal(size=90))
    assert fit.feature_importances_[0] > 0.9 and fit.get_support().sum() <= 3
    np.testing.assert_array_equal(fit.feature_importances_ > 0, fit.get_support())
    changed = np.where(fit.get_support(), X, 1e9)
    np.testing.assert_array_equal(fit.predict(changed), fit.predict(X))


@pytest.mark.filterwarnings("error")
def test_the_default_fit_tunes_its_settings_and_is_useful(signal):
    X, y = signal
    fit = SpinnRegressor(random_state=0).fit(X[:75], y[:75])
    assert fit.score(X[75:], y[75:]) > 0.9
    assert fit.get_support(indices=True).tolist() == [0, 1]
    results = pd.DataFrame(fit.cv_results_)
    for name in ("strength", "hidden_units", "shrinkage", "concavity"):
        assert results[f"param_{name}"].nunique() > 1
    assert results.loc[fit.best_index_, "params"] == fit.best_params_
    assert results.loc[fit.best_index_, "mean_test_score"] == pytest.approx(fit.best_score_)


def test_noise_gives_the_empty_model_and_a_warning(signal, quick):
    y = np.random.default_rng(3).normal(5, 1, 90)
    with pytest.warns(EmptyModelWarning, match="empty model won"):
        fit = SpinnRegressor(**quick).fit(signal[0], y)
    assert not fit.get_support().any() and not fit.feature_importances_.any()
    np.testing.assert_allclose(fit.predict(signal[0]), y.mean(), atol=0.01)
    np.testing.assert_allclose(fit.model_(signal[0])[:, 0], fit.predict(signal[0]))


def test_the_selection_does_not_depend_on_units(quick):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 30_000))
    y = X[:, 10] - X[:, 20_000] + 0.2 * rng.normal(size=100)
    scaled = (X + 3) * 10 ** rng.uniform(-3, 6, 30_000)
    plain, other = SpinnRegressor(**quick).fit(X, y), SpinnRegressor(**quick).fit(scaled, y + 1e6)
    assert plain.get_support(indices=True).tolist() == [10, 20_000]
    assert other.get_support(indices=True).tolist() == [10, 20_000]
    np.testing.assert_allclose(other.predict(scaled) - 1e6, plain.predict(X), atol=0.05)


def test_a_common_scale_favours_the_twin_that_varies_more(signal, quick):
    X, y = signal
    X[:, 2] = 3 * (X[:, 1] + 0.15 * X[:, 2])
    assert SpinnRegressor(**quick).fit(X, y).feature_importances_[1] > 0.2
    assert SpinnRegressor(**quick, scale="common").fit(X, y).feature_importances_[2] > 0.2


def test_one_fixed_strength_on_a_dataframe(signal, quick):
    X = pd.DataFrame(signal[0], columns=[f"gene {j}" for j in range(20)])
    fit = SpinnRegressor(**quick, strength=0.3).fit(X, pd.Series(signal[1]))
    assert fit.cv_results_["param_strength"].tolist() == [0.3]
    assert fit.feature_importances_.sum() == pytest.approx(1)
    assert type(fit.predict(X)) is np.ndarray and fit.predict(X).shape == (90,)
    assert fit.get_feature_names_out().tolist() == ["gene 0", "gene 1"]
    np.testing.assert_array_equal(fit.transform(X), signal[0][:, :2])


@pytest.mark.parametrize("start", ["sparse", "dense"])
@pytest.mark.parametrize(("strength", "ratio"), [(0, 1), (0.1, 0), (0.1, 1)])
def test_the_limits_of_the_penalty_stay_finite(signal, quick, start, strength, ratio):
    X, y = signal
    X[:, 5] = 0
    X[0, 5] = 1e4  # Constant in the training rows of one fold.
    settings = {**quick, "strength": strength, "group_ratio": ratio, "start": start}
    fit = SpinnRegressor(**settings).fit(X, y)
    assert np.isfinite([fit.cv_results_[f"split{k}_test_score"] for k in range(3)]).all()
    assert fit.score(X, y) > 0.9
    assert fit.get_support().all() == (strength == 0)


def test_groups_come_and_go_whole_and_a_zero_factor_stays(quick):
    rng = np.random.default_rng(0)
    useful, useless = np.eye(4)[rng.integers(4, size=90)], np.eye(4)[rng.integers(4, size=90)]
    X = np.hstack([useful[:, :2], useless, useful[:, 2:], rng.normal(size=(90, 4))])
    y = 2 * useful[:, 0] + 0.2 * rng.normal(size=90)
    settings = {**quick, "group_ratio": "auto", "penalty_factors": [1] * 11 + [0]}
    fit = SpinnRegressor(**settings, groups=list("aabbbbaacdef")).fit(X, y)
    assert fit.get_support(indices=True).tolist() == [0, 1, 6, 7, 11]
    assert fit.first_layer_.to_numpy().any(axis=1).tolist() == [True] * 5


def test_a_small_iteration_limit_names_the_fits_that_stopped(signal, quick):
    with pytest.warns(
        ConvergenceWarning, match=r"max_iter=5.*final fit.*\d+ of the \d+.*strength="
    ):
        fit = SpinnRegressor(**quick, max_iter=5).fit(*signal)
    assert not fit.cv_results_["converged"].any()


def test_folds_are_shuffled_and_stratified():
    y = np.repeat([0, 1, 2], [50, 25, 25])
    for _, test in make_folds(5, np.zeros((100, 1)), y, None, stratify=True, seed=0):
        assert np.bincount(y[test]).tolist() == [10, 5, 5]
        assert np.ptp(test[y[test] == 0]) > 9


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_a_patients_rows_stay_together(quick, cv):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(30), 3)
    X = rng.normal(size=(30, 20))[patients] + 0.01 * rng.normal(size=(90, 20))
    y = rng.normal(size=30)[patients]
    model = SpinnRegressor(**{**quick, "cv": cv, "strength": 0.02})
    honest = model.fit(X, y, groups=patients).best_score_
    leaky = model.set_params(cv=ShuffleSplit(3, random_state=0)).fit(X, y).best_score_
    assert -leaky < 0.3 * y.var() and -honest > y.var()


@pytest.mark.parametrize("labels", [["no", "yes"], [7, -1, 3], [False, True]])
def test_classes_with_any_labels(signal, quick, labels):
    X, response = signal
    order = np.argsort(response)
    X, y = X[order], np.repeat(labels, 90 // len(labels))
    fit = SpinnClassifier(**quick).fit(X, y)
    probabilities = fit.predict_proba(X)
    assert fit.classes_.tolist() == sorted(labels)
    assert fit.score(X, y) > 0.88 and fit.cv_results_["mean_test_accuracy"][fit.best_index_] > 0.75
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(fit.classes_[probabilities.argmax(axis=1)], fit.predict(X))


def test_a_deep_relu_network(signal, quick):
    fit = SpinnRegressor(**{**quick, "hidden_units": (8, 4)}, activation="relu").fit(*signal)
    assert fit.best_params_["hidden_units"] == (8, 4)
    assert fit.score(*signal) > 0.9 and fit.get_support(indices=True).tolist() == [0, 1]
    hidden = [layer for layer in fit.model_.layers if "hidden" in layer.name]
    assert [layer.get_config()["activation"] for layer in hidden] == ["relu", "relu"]
    np.testing.assert_allclose(fit.model_(signal[0])[:, 0], fit.predict(signal[0]), atol=1e-12)


def test_weights_decide_which_rows_count(signal, quick):
    X = signal[0]
    first = np.arange(90) < 45
    y = np.where(first, X[:, 3], X[:, 4])
    for weights, feature in ((first + 1e-3, 3), (~first + 1e-3, 4)):
        fit = SpinnRegressor(**quick).fit(X, y, sample_weight=weights)
        assert fit.feature_importances_[feature] > 0.9


def test_a_dense_start_finds_a_pure_interaction(quick):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(128, 200))
    y = X[:, 17] * X[:, 150] + 0.1 * rng.normal(size=128)
    fit = SpinnRegressor(**{**quick, "start": "auto"}).fit(X, y)
    assert fit.get_support(indices=True).tolist() == [17, 150]


def test_concavity_keeps_fewer_features_than_the_papers_penalty(signal, quick):
    settings = {**quick, "concavity": 0, "start": "auto", "preprocess": "none"}
    paper = SpinnRegressor(**settings, average=False).fit(*signal)
    assert set(paper.cv_results_["param_start"]) == {"sparse"}
    assert paper.model_.get_layer("hidden_1").units == 8
    paper, concave = (
        SpinnRegressor(**each, selection="best").fit(*signal) for each in (settings, quick)
    )
    assert concave.get_support().sum() < paper.get_support().sum()


@pytest.mark.parametrize("most", [1, 3])
def test_max_features_limits_the_model_and_refits_it(quick, most):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 20))
    y = X[:, :6] @ [7, 4, 3, 1, 1, 1]
    fit = SpinnRegressor(**quick, max_features=most).fit(X, y)
    assert fit.get_support(indices=True).tolist() == list(range(most))
    assert fit.cv_results_["mean_n_features"].max() <= most
    design = np.column_stack([np.ones(90), X[:, :most]])
    assert np.mean((fit.predict(X) - y) ** 2) < 1.1 * np.linalg.lstsq(design, y)[1][0] / 90


def test_the_selection_rules(signal, quick):
    settings = {**quick, "concavity": 0}
    best = SpinnRegressor(**settings, selection="best").fit(*signal)
    lean = SpinnRegressor(**settings, selection="one_se").fit(*signal)
    results = pd.DataFrame(best.cv_results_)
    assert results.rank_test_score[best.best_index_] == 1
    margin = results.filter(like="split").iloc[best.best_index_].sem()
    within = results[results.mean_test_score >= best.best_score_ - margin]
    assert lean.best_index_ in within.index and lean.best_index_ != best.best_index_
    assert round(results.mean_n_features[lean.best_index_]) == round(within.mean_n_features.min())


def test_many_outputs_share_one_support():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 20))
    Y = (X[:, [2, 9, 15]] @ rng.normal(size=(3, 50)) + 0.3 * rng.normal(size=(90, 50))) * range(
        1, 51
    )
    fit = SpinnRegressor(hidden_units=8, cv=3, n_restarts=2, random_state=0).fit(X, Y)
    assert fit.get_support(indices=True).tolist() == [2, 9, 15]
    assert fit.predict(X).shape == (90, 50) and fit.score(X, Y) > 0.8
