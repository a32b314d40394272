"""Curves, logs and the elastic net, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.stats import gmean, rankdata, zscore
from sklearn.linear_model import MultiTaskElasticNet

from spinn_keras.core.curves import learn_curves
from spinn_keras.core.elastic_net import elastic_net_path
from spinn_keras.core.logs import Logs

BOTH = ("none", "rank")


def columns(seed, n=200):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=n), rng.lognormal(0, 2, n), rng.poisson(0.7, n), rng.random(n) < 0.1]
    return np.float32(zscore(values, axis=1))


def learn(values, shares, scales=BOTH):
    return learn_curves(values, shares / shares.sum(), scales, np.zeros(len(values), bool), 8)


@pytest.mark.parametrize("seed", range(3))
def test_the_copies_are_the_values_and_their_ranks(seed):
    values = columns(seed)
    curves, copies = learn(values, np.ones(200))
    np.testing.assert_allclose(copies[:, 0], values, atol=1e-3)
    np.testing.assert_allclose(copies[:, 1], zscore(rankdata(values, axis=1), axis=1), atol=0.15)
    np.testing.assert_allclose(curves(values), copies, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_is_that_many_rows_and_other_rows_are_unseen(seed):
    values, weights = columns(seed), np.random.default_rng(seed).integers(3, size=200)
    repeated = np.repeat(values, weights, axis=1)
    own = learn(repeated, np.ones(weights.sum()))[0]
    weighted = learn(np.where(weights > 0, values, 50), weights)[0]
    np.testing.assert_allclose(weighted(values), own(values), atol=1e-3)


def test_only_copies_beside_a_raw_one_go_on_past_the_range_and_not_far():
    values, beyond = columns(0)[:1], np.float32([[5, 8, 1e6]])
    top = learn(values, np.ones(200))[1].max(axis=2, keepdims=True)
    rise = learn(values, np.ones(200))[0](beyond) - top
    np.testing.assert_allclose(rise[0], np.tile([5, 8, 8] - values.max(), (2, 1)), atol=1e-3)
    assert np.ptp(learn(values, np.ones(200), ["rank"])[0](beyond)) == 0


def test_logs_are_those_of_the_textbook():
    counts = np.random.default_rng(0).integers(1, 500, (30, 6)).astype(float)
    expected = {
        "log": np.log(counts),
        "cpm": np.log(1e6 * counts / counts.sum(axis=1, keepdims=True)),
        "clr": np.log(counts / gmean(counts, axis=1, keepdims=True)),
    }
    for kind, values in expected.items():
        logs = Logs.learn(kind, np.arange(6), counts, np.ones(6, bool))
        np.testing.assert_allclose(logs(counts), values, atol=1e-12)
    odd = np.array([[0, np.nan, 1, 1, 1, 1]])
    found = Logs.learn("log", np.arange(6), counts, np.ones(6, bool))(odd)[0, :2]
    np.testing.assert_allclose(found, [np.log(counts[:, 0].min() / 2), np.nan])


@pytest.mark.parametrize("shape", [(40, 60, 1), (60, 20, 3)])
def test_the_elastic_net_is_that_of_scikit_learn(shape):
    rng, (n, p, k) = np.random.default_rng(0), shape
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = X[:, :3] @ rng.normal(size=(3, k)) + rng.normal(size=(n, k))
    strengths = [0.8, 0.4, 0.2]
    path = elastic_net_path(X.T / n**0.5, y.T / n**0.5, strengths, 0.4, n_steps=500)
    for strength, found in zip(strengths, path, strict=True):
        oracle = MultiTaskElasticNet(strength, l1_ratio=0.4, fit_intercept=False, tol=1e-10)
        np.testing.assert_allclose(found, oracle.fit(X, y).coef_.T, atol=1e-5)
