"""What the default adds to the paper: the relaxed start, averaging, and the rule that chooses."""

from dataclasses import replace

import numpy as np
import pytest

from spinn_keras import SpinnClassifier, SpinnRegressor
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.diagnostics import EmptyModelWarning
from spinn_keras.search import refit
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.selection import preferred
from spinn_keras.search.study import Study
from spinn_keras.solver.problem import Candidate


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


def test_a_relaxed_path_lets_in_a_flood_of_true_inputs(signal, quick):
    X = signal[0]
    y = 10 * X[:, 0] + X[:, 1:16].sum(axis=1)
    fit = SpinnRegressor(**{**quick, "start": "relaxed"}).fit(X, y)
    assert fit.get_support()[:16].all() and fit.score(X, y) > 0.98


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
        return preferred([long, short], Study(prepared.problem, prepared.space)).size

    assert winner(1.002, "sparsity") == 2
    assert winner(1.002, "prediction") == winner(1.5, "sparsity") == 20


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
