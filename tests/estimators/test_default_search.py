"""What the default adds to the paper: the relaxed start, averaging, and the rule that chooses."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale

from spinn_keras import SpinnClassifier, SpinnCox, SpinnRegressor
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.diagnostics import EmptyModelWarning
from spinn_keras.search import refit
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.selection import choose
from spinn_keras.search.study import Study
from spinn_keras.solver.limits import without_chance_inputs
from spinn_keras.solver.network import empty_network
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import slowness
from spinn_keras.solver.working_set import Scope, Solver


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    return rng.normal(size=(90, 600)), rng.normal(size=90)


def test_a_relaxed_path_keeps_out_the_flood_that_a_sparse_one_lets_in(wide, quick):
    X, noise = wide
    y = X[:, 0] + X[:, 1] + 0.7 * noise
    model = SpinnRegressor(**quick, strength=0.1)
    assert model.fit(X, y).get_support().sum() > 20
    support = model.set_params(start="relaxed").fit(X, y).get_support()
    assert support[:2].all() and support.sum() < 10


def test_a_relaxed_final_fit_lets_no_noise_take_it_far_beyond_its_folds(wide):
    # The seven others are too few to more than double the features, plus 3.
    X, noise = wide[0][:, :11], wide[1]
    problem = SpinnRegressor().prepare(Data(X, X[:, :4].sum(axis=1) + noise)).problem

    def inputs(validated):
        candidate = Candidate(1, 0, (), 20, "relaxed", True)
        path = Path([Sample.of(problem)], candidate, np.random.default_rng(0), validated)
        *_, (last,) = map(path.advance, 0.7 ** np.arange(18))
        return last.network.inputs.tolist()

    assert inputs(validated=4) == [0, 1, 2, 3]
    assert inputs(validated=0) == inputs(validated=9) == list(range(11))


def test_a_relaxed_path_lets_in_a_flood_of_true_inputs(signal, quick):
    X = signal[0]
    y = 10 * X[:, 0] + X[:, 1:16].sum(axis=1)
    fit = SpinnRegressor(**{**quick, "start": "relaxed"}).fit(X, y)
    assert fit.get_support()[:16].all() and fit.score(X, y) > 0.98


@pytest.mark.parametrize("grouped", [False, True])
def test_inputs_that_gain_no_more_than_chance_are_dropped(wide, grouped):
    X, noise = wide
    settings = {"groups": np.arange(600) // 2} if grouped else {}
    model = SpinnRegressor(penalty_factors=[1] * 598 + [0, 0], **settings)
    sample = Sample.of(model.prepare(Data(X, X[:, 0] + X[:, 2] + 0.7 * noise)).problem)
    candidate, inputs = Candidate(1, 0, (), 20, "relaxed", True), np.r_[:8, 598, 599]
    empty = empty_network((), True, 2, sample.null_outputs)
    (crowded,) = Solver([Scope(sample, inputs)], candidate).solve([empty], 0.05)
    assert len(crowded.network.inputs) > 6
    kept = without_chance_inputs(sample, candidate, crowded.network, 0.05).inputs
    assert kept.tolist() == ([0, 1, 2, 3, 598, 599] if grouped else [0, 2, 598, 599])


@pytest.mark.parametrize(
    ("settings", "steps"), [({}, 0), ({"prefer": "prediction"}, 1), ({"panel_size": 10}, 2)]
)
def test_a_weaker_strength_is_taken_only_where_length_is_no_concern(wide, settings, steps):
    X, noise = wide
    y = X[:, :3].sum(axis=1) + noise
    model = SpinnRegressor(hidden_units=(), concavity=0, shrinkage=0.5, random_state=0, **settings)
    results = model.fit(X, y).cv_results_
    assert model.best_index_ == results["mean_test_score"].argmax() + steps
    again = clone(model).set_params(**model.best_params_).fit(X, y)
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


def test_a_panel_is_not_eased_to_a_strength_that_is_clearly_worse(signal):
    prepared = SpinnRegressor(panel_size=2).prepare(Data(*signal))
    path = [
        Score(Candidate(1, 0, ()), strength, (loss - 0.1, loss + 0.1), (), (2, 2), 1, (True,), 0)
        for strength, loss in ((0.4, 1.0), (0.2, 1.05), (0.1, 1.2))
    ]
    assert choose(path, Study(prepared.problem, prepared.space), "auto").strength == 0.2


def test_a_panel_of_noise_is_not_eased(wide):
    fit = SpinnRegressor(hidden_units=(), concavity=0, shrinkage=0.85, panel_size=5, random_state=0)
    assert fit.fit(*wide).best_index_ == fit.cv_results_["mean_test_score"].argmax()


def test_a_tall_table_tries_no_long_list(signal):
    def shrinkages(n_features):
        prepared = SpinnRegressor().prepare(Data(signal[0][:, :n_features], signal[1]))
        return [c.shrinkage for c in prepared.space.first_round(prepared.problem) if c.is_convex]

    assert (shrinkages(9), shrinkages(10)) == ([0], [0, 0.85])


@pytest.mark.parametrize("concavity", [0, 20])
def test_wide_noise_selects_nothing(wide, quick, concavity):
    with pytest.warns(EmptyModelWarning):
        fit = SpinnRegressor(**{**quick, "concavity": concavity}).fit(*wide)
    assert fit.cv_results_["mean_n_features"][0] == 0
    assert not fit.get_support().any()


def test_within_noise_the_shorter_list_wins_unless_only_prediction_counts(signal):
    def winner(loss, prefer):
        prepared = SpinnRegressor(prefer=prefer).prepare(Data(*signal))
        long = Score(Candidate(1, 0, (), shrinkage=0.5), 0.1, (1.0,), (), (20,), 1.0, (True,), 0)
        short = replace(long, candidate=Candidate(1, 0, ()), losses=(loss,), n_features=(2,))
        return choose([long, short], Study(prepared.problem, prepared.space), "auto").size

    assert winner(1.002, "sparsity") == 2
    assert winner(0.99, "prediction") == winner(1.5, "sparsity") == 20
    assert winner(0.9, "prediction") == 2


def test_noise_adds_nothing_to_an_unpenalised_feature(wide, quick):
    X, noise = wide
    model = SpinnRegressor(**{**quick, "concavity": 0}, penalty_factors=[0] + [1] * 599)
    with pytest.warns(EmptyModelWarning, match="beside the unpenalised"):
        assert model.fit(X, X[:, 0] + noise).get_support(indices=True).tolist() == [0]


def test_many_equal_rows_are_evidence_of_a_weak_effect(quick):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=20_000)
    fit = SpinnClassifier(**quick).fit(x[:, None], rng.random(20_000) < 0.45 + 0.1 * x)
    np.testing.assert_allclose(fit.predict_proba([[0], [1]])[:, 1], [0.45, 0.55], atol=0.025)


def test_a_restart_that_lost_the_signal_is_left_out(signal, quick, monkeypatch):
    within_limit = refit.within_limit

    def first_one_fails(samples, candidate, restarts, strength):
        first, *others = within_limit(samples, candidate, restarts, strength)
        # Of its inputs, but with the outputs and about the objective of the constant model.
        *lower, kernel, bias = first.network.weights
        network = replace(first.network, weights=[*lower, 0 * kernel, 0 * bias])
        return [replace(first, network=network, outputs=0 * first.outputs, objective=1.0), *others]

    monkeypatch.setattr(refit, "within_limit", first_one_fails)
    assert SpinnRegressor(**quick).fit(*signal).score(*signal) > 0.95


def test_little_noise_brings_few_false_features():
    rng, n_false = np.random.default_rng(0), []
    for _ in range(4):
        X = rng.normal(size=(100, 40))
        y = X[:, :3] @ [2, -1, 0.5] + 0.01 * rng.normal(size=100)
        support = SpinnRegressor(random_state=0).fit(X, y).get_support()
        assert support[:3].all()
        n_false.append(support[3:].sum())
    assert np.mean(n_false) <= 3


@pytest.mark.parametrize("setting", [{"strength": 0}, {"shrinkage": 1}], ids=str)
def test_a_penalty_that_zeroes_nothing_keeps_every_feature(signal, setting):
    fit = SpinnRegressor(**setting, hidden_units=(), random_state=0).fit(*signal)
    assert fit.get_support().all()


def test_every_listed_value_of_a_dense_start_gets_its_path(signal, quick):
    settings = quick | {"start": "dense", "concavity": 0, "ridge": [0.001, 0.01, 0.1]}
    ridges = SpinnRegressor(**settings).fit(*signal).cv_results_["param_ridge"]
    assert np.unique(ridges, return_counts=True)[1].min() > 1


def test_copies_of_opposite_sign_do_not_cancel_in_the_importances():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=300), rng.normal(size=300)])
    y = np.minimum(X[:, 0], 1.5) - 0.2 * X[:, 0] + 0.15 * X[:, 1] + 0.05 * rng.normal(size=300)
    fit = SpinnRegressor(hidden_units=(), random_state=0).fit(X, y)
    spreads = np.array([fit.predict(np.where(own, X, X[0])).std() for own in np.eye(2, dtype=bool)])
    np.testing.assert_allclose(fit.feature_importances_, spreads / spreads.sum(), atol=1e-3)


def test_the_lasso_finds_its_list_among_correlated_features_at_the_default_tolerance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 200))
    for column in range(1, 200):
        X[:, column] = 0.9 * X[:, column - 1] + np.sqrt(1 - 0.9**2) * X[:, column]
    y = X[:, ::40].sum(axis=1) + rng.normal(size=80)
    lasso = {"hidden_units": (), "shrinkage": 0, "concavity": 0, "preprocess": "none"}
    support = SpinnRegressor(**lasso, strength=0.02, random_state=0).fit(X, y).get_support()
    exact = Lasso(0.01, tol=1e-10, max_iter=100_000).fit(scale(X), scale(y)).coef_ != 0
    assert np.sum(support != exact) <= 3


def spectra(rng, n_rows):
    """Three broad bands on a baseline that swamps them."""
    amounts, channels = rng.normal(size=(n_rows, 3)), np.linspace(0, 1, 40)
    bands = np.exp(-np.square((channels - np.array([[0.2], [0.5], [0.8]])) / 0.2))
    X = rng.normal(size=(n_rows, 1)) + 0.03 * amounts @ bands
    return X + 1e-4 * rng.normal(size=X.shape), amounts[:, 0]


def test_only_inputs_that_are_nearly_one_ask_for_more_precision(wide):
    def slowness_of(X, y):
        problem = SpinnRegressor().prepare(Data(X, y)).problem
        return slowness(Sample.of(problem), Candidate(1, 0, ()))

    X, noise = wide
    shared = np.random.default_rng(1).normal(size=(90, 1))
    assert slowness_of(X, noise) == slowness_of(X + shared, noise) == 1
    assert slowness_of(np.column_stack([X[:, 0], np.ones((90, 3))]), noise) == 1
    # Inputs that share 20 parts of 21 leave √21 = 4.6.
    assert slowness_of(X + np.sqrt(20) * shared / shared.std(), noise) == 4
    assert slowness_of(*spectra(np.random.default_rng(0), 90)) == 10


@pytest.mark.parametrize("seed", range(3))
def test_a_signal_in_the_differences_of_near_copies_is_found(seed):
    X, y = spectra(np.random.default_rng(seed), 400)
    fit = SpinnRegressor(hidden_units=(), concavity=0, random_state=0).fit(X[:120], y[:120])
    assert fit.score(X[120:], y[120:]) > 0.95


def test_a_final_fit_that_lost_the_signal_gives_way_to_the_next_choice(signal, monkeypatch):
    model = SpinnRegressor(hidden_units=(), random_state=0)
    assert model.fit(*signal).best_params_["concavity"] > 0
    run = refit.FinalFit.run

    def concave_one_fails(job, study):
        return run(replace(job, strength=1e3) if job.candidate.concavity else job, study)

    monkeypatch.setattr(refit.FinalFit, "run", concave_one_fails)
    assert model.fit(*signal).best_params_["concavity"] == 0
    assert model.score(*signal) > 0.5
    with pytest.warns(EmptyModelWarning):
        assert model.set_params(concavity=20).fit(*signal).best_params_["concavity"] == 20


def test_one_response_among_many_is_found_and_noise_is_not():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2, 100, 20))
    model = SpinnRegressor(hidden_units=(), random_state=0)
    with pytest.warns(EmptyModelWarning):
        assert not model.fit(X, Y).get_support().any()
    Y[:, 0] += 3 * X[:, 0]
    assert model.fit(X, Y).get_support()[0]


def test_with_very_many_rows_a_gain_below_the_tolerance_buys_no_features():
    X = np.random.default_rng(0).normal(size=(30_000, 10))
    prepared = SpinnRegressor().prepare(Data(X, X[:, 0]))
    long = Score(Candidate(1, 0, ()), 0.1, (0.25,), (), (10,), 1.0, (True,), 0)
    short = replace(long, candidate=Candidate(1, 0, (), 20), losses=(0.2502,), n_features=(3,))
    assert choose([long, short], Study(prepared.problem, prepared.space), "auto") == short


def test_hidden_units_must_gain_more_than_chance(signal):
    prepared = SpinnRegressor().prepare(Data(*signal))
    study = Study(prepared.problem, prepared.space)

    def score(units, loss):
        candidate = Candidate(1.0, 0.0, units, 20.0, "relaxed", True, 0.0, None)
        return Score(candidate, 0.1, (loss,) * 5, (), (2,) * 5, 1.0, (True,) * 5, 1)

    additive = score((), 0.1)
    assert choose([additive, score((8,), 0.099)], study, "auto") is additive
    assert choose([additive, score((8,), 0.09)], study, "auto") is not additive


def test_a_panel_has_one_convex_model_and_no_charge_for_luck(signal):
    convex = Score(Candidate(1, 0, ()), 0.1, (0.1,) * 5, (), (3,) * 5, 1.0, (True,) * 5, 1)
    network = replace(convex, candidate=Candidate(1, 0, (8,), 20, "dense"), losses=(0.095,) * 5)
    for limit, winner, n_convex in (("panel_size", network, 1), ("max_features", convex, 2)):
        study = SpinnRegressor(**{limit: 3}).prepare(Data(*signal))
        assert sum(each.is_convex for each in study.space.first_round(study.problem)) == n_convex
        assert choose([convex, network], Study(study.problem, study.space), "auto") is winner


def test_a_panel_on_noise_is_no_network_that_led_by_luck():
    rng = np.random.default_rng(6)
    X, y = rng.normal(size=(1080, 200)), rng.normal(size=1080)
    fit = SpinnRegressor(panel_size=5, random_state=0).fit(X[:80], y[:80])
    assert fit.score(X[80:], y[80:]) > -0.1


def test_a_network_needs_a_wider_lead_over_a_convex_model_than_over_none(signal):
    prepared = SpinnRegressor().prepare(Data(*signal))
    study = Study(prepared.problem, prepared.space)

    def score(candidate, loss, size):
        return Score(candidate, 0.1, (loss,) * 5, (), (size,) * 5, 1.0, (True,) * 5, 1)

    network, convex = Candidate(1.0, 0.0, (8,), 20.0, "dense"), Candidate(1.0, 0.0, ())
    for size, wins in ((0, True), (10, False)):
        few = score(network, 0.081, 3)
        assert (choose([score(convex, 0.1, size), few], study, "auto") is few) == wins


def test_the_second_round_runs_where_nothing_beats_chance_but_not_behind_a_long_list(wide):
    def widths(X, y):
        return set(SpinnRegressor(random_state=0).fit(X, y).cv_results_["param_hidden_units"])

    X, noise = wide
    with pytest.warns(EmptyModelWarning):
        assert 8 in widths(X[:, :50], noise)
    assert 8 not in widths(X + noise[:, None] / 4, noise)


@pytest.mark.parametrize("seed", range(3))
def test_an_interaction_between_classes_is_found(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 20))
    y = 3 * X[:, 0] * X[:, 1] + 0.5 * rng.logistic(size=200) > 0
    support = SpinnClassifier(random_state=0).fit(X, y).get_support()
    assert support[:2].all() and support.sum() <= 4


@pytest.mark.parametrize("seed", range(2))
def test_kept_covariates_of_noise_do_not_let_a_network_learn_its_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1150, 12))
    truth = 1.5 * np.tanh(X[:, 10] * X[:, 11])
    y = truth + 0.5 * rng.normal(size=1150)
    model = SpinnRegressor(keep=list(range(8)), hidden_units=16, concavity=20, cv=3)
    fit = model.set_params(start="dense", n_restarts=2, random_state=0).fit(X[:150], y[:150])
    assert fit.score(X[150:], truth[150:]) > 0.6


def test_a_kept_covariate_s_direct_path_is_free_at_any_strength(wide):
    X, y = wide[0][:, :5], 0.3 * wide[0][:, 0] + wide[1]
    model = SpinnRegressor(keep=[0], hidden_units=4, concavity=20, direct=True, strength=1e3)
    fit = model.set_params(cv=3, n_restarts=1, tol=1e-5, random_state=0).fit(X, y)
    line = np.polyval(np.polyfit(X[:, 0], y, 1), X[:, 0])
    np.testing.assert_allclose(fit.predict(X), line, atol=5e-3)


@pytest.mark.parametrize("kind", [SpinnRegressor, SpinnCox])
def test_a_network_pools_many_readings_of_factors_that_interact(kind):
    rng = np.random.default_rng(3)
    factors = rng.normal(size=(1250, 2))
    X = factors.repeat(20, axis=1) + 1.2 * rng.normal(size=(1250, 40))
    truth = 1.5 * factors.prod(axis=1)
    y = truth + 1.3 * rng.normal(size=1250)
    if kind is SpinnCox:
        y = np.column_stack([rng.exponential(np.exp(-truth)), np.ones(1250)])
    fit = kind(cv=3, n_restarts=1, random_state=0).fit(X[:250], y[:250])
    assert np.corrcoef(fit.predict(X[250:]), truth[250:])[0, 1] > 0.6
