"""Models on lists: the default's rivals to the network, panels, and `prefer="prediction"`."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LassoCV, Ridge

from spinn_keras import SpinnClassifier, SpinnCox, SpinnPoisson, SpinnRegressor, load
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.diagnostics import EmptyModelWarning
from spinn_keras.search import cross_validation
from spinn_keras.search.cross_validation import score_candidate
from spinn_keras.solver.heads import HeadFit
from spinn_keras.solver.ranking import Ranking
from spinn_keras.solver.sample import Sample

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


@pytest.mark.parametrize("size", [5, 100])
def test_a_linear_head_is_a_weighted_ridge_with_free_covariates(size, copies):
    X, y = (each[:90] for each in copies)
    weights = np.arange(90) % 3 + 1
    problem = SpinnRegressor(keep=[0]).prepare(Data(X, y, weights)).problem
    sample = Sample.of(problem)
    ranking = Ranking(sample, ["none"])
    head = HeadFit(ranking, size, wide=False)
    places, scaling = head.list
    columns = sample.columns(ranking.inputs[places]) * scaling
    rest = ranking.whitened(columns)[0]
    columns[0] *= 1e3
    oracle = Ridge(0.3 * np.sum(rest**2) / 90).fit(columns.T, sample.targets[0], sample.shares)
    found = head.outputs([0.3], np.arange(90))[0, 0]
    np.testing.assert_allclose(found, oracle.predict(columns.T), atol=2e-3)


def test_many_weak_features_get_a_list_that_beats_the_lasso(copies):
    X, y = copies
    fit = SpinnRegressor(**FEW).fit(X[:90], y[:90])
    assert "linear" in fit.parts_ and fit.get_support().sum() >= 24
    assert fit.score(X[90:], y[90:]) > LassoCV().fit(X[:90], y[:90]).score(X[90:], y[90:])
    np.testing.assert_array_equal(fit.predict(np.where(fit.get_support(), X, 99)), fit.predict(X))
    assert (fit.feature_importances_[fit.get_support()] > 0).all()
    curve = fit.size_curve_.set_index("n_features")["score"]
    assert curve.index[[0, -1]].tolist() == [1, 120] and curve[1] < curve[8] < curve[48]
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
    assert fit.score(X[90:], y[90:]) > floor and fit.size_curve_["n_features"].max() == 19
    fit.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.predict(X), fit.predict(X))
    pd.testing.assert_frame_equal(loaded.size_curve_, fit.size_curve_)
    assert loaded.parts_ == fit.parts_
    assert "What a shorter list costs" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_a_panel_spends_no_place_on_a_near_copy(signal):
    X = signal[0]
    y = 3 * X[:, 0] + X[:, 1] + X[:, 2]
    X[:, 10:] = X[:, :1] + 0.05 * X[:, 10:]
    problem = SpinnRegressor().prepare(Data(X, y)).problem
    places = Ranking(Sample.of(problem), ["none", "rank"]).shortlist(3).places
    assert {1, 2} < set(places)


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


def test_prediction_alone_uses_every_feature_and_gains_by_it(copies):
    X, y = copies
    short, free = (
        SpinnRegressor(**FEW, **given).fit(X[:90], y[:90])
        for given in ({"panel_size": 10}, {"prefer": "prediction"})
    )
    assert free.get_support().all()
    assert free.score(X[90:], y[90:]) > short.score(X[90:], y[90:]) + 0.1
    np.testing.assert_allclose(free.model_(X)[:, 0], free.predict(X), atol=1e-9)
    assert all(type(layer).__module__.startswith("keras") for layer in free.model_.layers)


def test_the_papers_method_is_the_network_alone(copies):
    fit = SpinnRegressor(
        **FEW, concavity=0, average=False, hidden_units=8, ridge=0.01, group_ratio=1
    )
    fit.fit(np.exp(copies[0][:90] / 3), copies[1][:90])
    assert list(fit.parts_) == ["network"] and not fit.cv_results_["ranked"].any()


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


def test_noise_is_empty_even_if_no_path_begins_so(signal, monkeypatch):
    def without_its_beginning(*given):
        return (each for each in score_candidate(*given) if each.size or each.candidate.strengths)

    monkeypatch.setattr(cross_validation, "score_candidate", without_its_beginning)
    with pytest.warns(EmptyModelWarning):
        SpinnRegressor(**FEW).fit(signal[0][:, 2:], signal[1])
