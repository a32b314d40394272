"""How many features a model uses: by default, in a panel, and under `prefer="prediction"`."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LassoCV

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor, load
from spinn_keras.fitting.diagnostics import EmptyModelWarning

FEW = {"cv": 3, "n_restarts": 2, "random_state": 0}
OUTCOMES = {
    "numbers": (
        SpinnRegressor,
        lambda f, rng: np.column_stack([f, 5 - f + rng.normal(size=len(f))]),
        0.5,
    ),
    "classes": (SpinnClassifier, lambda f, rng: np.digitize(f, [-1, 1]), 0.65),
    "counts": (SpinnPoisson, lambda f, rng: rng.poisson(np.exp(1 + f / 2)), 0.4),
    "survival": (
        SpinnCox,
        lambda f, rng: np.column_stack([rng.exponential(np.exp(-f)), rng.random(len(f)) < 0.8]),
        0.72,
    ),
}


@pytest.fixture(scope="module")
def copies():
    """Sixty noisy copies of the response among 120 features: no few of them are enough."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=590)
    return 3 * rng.normal(size=(590, 120)) + y[:, None] * (np.arange(120) < 60), y


def test_many_weak_features_get_a_list_that_beats_the_lasso(copies):
    X, y = copies
    fit = SpinnRegressor(**FEW).fit(X[:90], y[:90])
    assert fit.get_support()[:60].sum() >= 20
    assert fit.score(X[90:], y[90:]) > LassoCV().fit(X[:90], y[:90]).score(X[90:], y[90:])
    np.testing.assert_array_equal(fit.predict(np.where(fit.get_support(), X, 99)), fit.predict(X))
    assert (fit.feature_importances_[fit.get_support()] > 0).all()
    curve = fit.size_curve_.set_index("n_features")["score"]
    assert curve.index.is_monotonic_increasing and curve.iloc[0] < fit.best_score_
    assert curve[fit.get_support().sum()] == fit.best_score_


def test_a_few_strong_features_stay_a_few_and_noise_none(signal):
    X, y = signal
    assert SpinnRegressor(**FEW).fit(X, y).get_support(indices=True).tolist() == [0, 1]
    with pytest.warns(EmptyModelWarning):
        SpinnRegressor(**FEW).fit(X[:, 2:], y)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_panel_has_just_its_size_beside_the_kept(outcome, tmp_path):
    kind, make, floor = OUTCOMES[outcome]
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(390, 19))).add_prefix("x")
    X["site"] = rng.choice(["a", "b", "c"], 390)
    y = make(X["x0"] + X["x1"] + 2 * (X["site"] == "a") - 0.7, rng)
    fit = kind(**FEW, panel_size=5, keep="x9").fit(X[:90], y[:90])
    names = set(fit.get_feature_names_out())
    assert len(names) == 6 and {"x0", "x1", "site", "x9"} <= names
    assert fit.score(X[90:], y[90:]) > floor
    fit.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.predict(X), fit.predict(X))
    pd.testing.assert_frame_equal(loaded.size_curve_, fit.size_curve_)
    assert loaded.parts_ == fit.parts_
    assert fit.size_curve_.set_index("n_features")["score"][5] == fit.best_score_


def test_a_panel_spends_no_place_on_a_near_copy(signal):
    X = signal[0]
    y = 3 * X[:, 0] + X[:, 1] + X[:, 2]
    X[:, 10:] = X[:, :1] + 0.05 * X[:, 10:]
    assert {1, 2} < set(SpinnRegressor(**FEW, panel_size=3).fit(X, y).get_support(indices=True))


@pytest.mark.parametrize("given", [{}, {"hidden_units": ()}, {"hidden_units": 4}], ids=str)
@pytest.mark.parametrize(("size", "is_noise"), [(1, False), (12, False), (12, True)])
def test_a_panel_has_its_size_however_many_features_matter(size, given, is_noise, signal):
    X, y = signal
    fit = SpinnRegressor(**FEW, **given, panel_size=size).fit(X, y[::-1] if is_noise else y)
    assert fit.get_support().sum() == np.count_nonzero(fit.feature_importances_) == size


@pytest.mark.parametrize("limit", ["panel_size", "max_features"])
def test_a_limited_list_keeps_the_interaction_that_the_network_found(limit, signal):
    X = signal[0]
    y = X[:, 3] * X[:, 7]
    fit = SpinnRegressor(**FEW, **{limit: 4}).fit(X, y)
    assert fit.get_support()[[3, 7]].all() and fit.score(X, y) > 0.9
    assert fit.get_support().sum() == (4 if limit == "panel_size" else 2)


def test_a_panel_takes_whole_groups_and_says_when_it_is_short(signal, quick):
    model = SpinnRegressor(**quick, groups=np.arange(20) // 4, panel_size=8)
    assert np.isin(model.fit(*signal).get_support().reshape(5, 4).sum(axis=1), [0, 4]).all()
    assert model.get_support().sum() == 8
    with pytest.warns(UserWarning, match="The panel has 4 features, not 6"):
        model.set_params(panel_size=6).fit(*signal)


def test_prediction_alone_uses_many_features_and_gains_by_it(copies):
    X, y = copies
    short, free = (
        SpinnRegressor(**FEW, **given).fit(X[:90], y[:90])
        for given in ({"panel_size": 10}, {"prefer": "prediction"})
    )
    assert free.get_support().sum() > 40
    assert free.score(X[90:], y[90:]) > short.score(X[90:], y[90:]) + 0.1
    np.testing.assert_allclose(free.model_(X)[:, 0], free.predict(X), atol=1e-9)
    assert all(type(layer).__module__.startswith("keras") for layer in free.model_.layers)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"panel_size": 21}, "only 20 features"),
        ({"panel_size": 0}, "panel_size"),
        ({"panel_size": 3, "max_features": 3}, "not both"),
        ({"prefer": "speed"}, "prefer"),
        ({"preprocess": "sqrt"}, "preprocess"),
        ({"min_prevalence": 2}, "min_prevalence"),
    ],
)
def test_a_bad_argument_is_named(given, message, signal):
    with pytest.raises(ValueError, match=message):
        SpinnRegressor(**given).fit(*signal)


AWKWARD = {
    "six rows": lambda X, y: (X[:6], y[:6], {}),
    "one feature": lambda X, y: (X[:, :1], y, {}),
    "a constant response": lambda X, y: (X, 0 * y, {}),
    "a constant table": lambda X, y: (0 * X, y, {}),
    "features of one row": lambda X, y: (np.eye(len(y), 2), y, {}),
    "sparse with gaps": lambda X, y: (csr_array(np.where(X > 2, np.nan, X * (X > 0))), y, {}),
    "huge units": lambda X, y: (1e12 + 1e9 * X, 1e-9 * y, {}),
    "all but one kept": lambda X, y: (X[:, :3], y, {"keep": [0, 1]}),
    "all kept": lambda X, y: (X[:, :2], y, {"keep": [0, 1]}),
    "one split": lambda X, y: (X, y, {"cv": [(range(40), range(40, 50))]}),
    "factors": lambda X, y: (
        X,
        y,
        {"penalty_factors": np.geomspace(1e-6, 1e6, 20), "scale": "common"},
    ),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("stays_sparse")
@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("goal", [{}, {"prefer": "prediction"}])
def test_an_awkward_table_gives_one_finite_model(case, goal, signal):
    X, y, given = AWKWARD[case](*(each[:60] for each in signal))
    fit = SpinnRegressor(**FEW | given | goal).fit(X, y)
    found = fit.predict(X)
    assert np.mean((found - y) ** 2) <= 1.01 * y.var() + 1e-30
    served = fit.model_(X.toarray() if isinstance(X, csr_array) else X)[:, 0]
    np.testing.assert_allclose(served, found, atol=1e-9 * y.std())


def test_groups_that_no_short_list_can_hold(copies):
    X, y = copies[0][:90], copies[1][:90]
    model = SpinnRegressor(**FEW, groups=np.arange(120) // 30)
    assert model.fit(X, y).get_support()[:60].any()
    with (
        pytest.warns(UserWarning, match="empty model"),
        pytest.warns(UserWarning, match="has 0 features, not 3"),
    ):
        model.set_params(panel_size=3).fit(X, y)


def test_a_constant_covariate_frees_no_place_in_a_panel(signal, quick):
    X, y = signal
    X[:, 9] = 1
    fit = SpinnRegressor(**quick, panel_size=2, keep=[9]).fit(X, y + X[:, 2])
    assert fit.get_support().sum() == 2


@pytest.mark.parametrize("seed", range(5))
def test_three_true_hazards_among_twenty_give_a_short_list(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 20))
    times, ends = rng.exponential(np.exp(-0.6 * X[:, :3].sum(axis=1))), rng.exponential(3, 300)
    y = np.column_stack([np.minimum(times, ends), times <= ends])
    support = SpinnCox(random_state=seed).fit(X, y).get_support()
    assert support[:3].all() and support.sum() <= 8


def few_rows_of_many_genes(seed, shift):
    """Thirty of the 2,000 genes differ by `shift` between two classes. The first 40 rows train."""
    rng = np.random.default_rng(seed)
    y = np.arange(440) % 2
    return rng.normal(size=(440, 2000)) + shift * np.outer(y, np.arange(2000) < 30), y


@pytest.mark.filterwarnings("ignore:The empty model")
def test_forty_rows_with_a_modest_signal_get_a_list():
    accuracies = []
    for seed in range(5):
        X, y = few_rows_of_many_genes(seed, shift=1.0)
        fit = SpinnClassifier(random_state=seed).fit(X[:40], y[:40])
        accuracies.append(fit.score(X[40:], y[40:]))
    # The empty model has 0.5.
    assert sum(each > 0.65 for each in accuracies) >= 4


@pytest.mark.filterwarnings("ignore:The empty model")
def test_forty_rows_of_noise_seldom_get_one():
    tables = [few_rows_of_many_genes(seed, shift=0.0) for seed in range(20)]
    fits = [SpinnClassifier(random_state=0).fit(X[:40], y[:40]) for X, y in tables]
    # A rule that errs once in ten stays within this count 96 times in a hundred.
    assert sum(fit.get_support().any() for fit in fits) <= 4
