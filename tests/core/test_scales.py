"""Curves and logs, against SciPy."""

import numpy as np
import pytest
from scipy.stats import gmean, rankdata, zscore

from spinn_keras.core.curves import learn_curves
from spinn_keras.core.logs import Logs

BOTH, REACH = ("none", "rank"), 6.0


def columns(seed, n=200):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=n), rng.lognormal(0, 2, n), rng.poisson(0.7, n), rng.random(n) < 0.1]
    return np.float32(zscore(values, axis=1))


def learn(values, shares=None, scales=BOTH, raw=False):
    shares = np.ones(values.shape[1]) if shares is None else shares
    is_raw, seen = np.full(len(values), raw), values[:, shares > 0]
    return learn_curves(values, shares / shares.sum(), scales, is_raw, REACH, seen)


@pytest.mark.parametrize("seed", range(3))
def test_the_copies_are_the_values_within_reach_and_their_ranks(seed):
    values = columns(seed)
    copies, ranks = learn(values)[1], zscore(rankdata(values, axis=1), axis=1)
    assert values.max() > REACH
    np.testing.assert_allclose(copies[:, 0], values.clip(-REACH, REACH), atol=1e-4)
    assert np.sqrt(np.mean((copies[:, 1] - ranks) ** 2, axis=1)).max() < 0.1
    np.testing.assert_allclose(copies[:, 1].mean(axis=1), 0, atol=1e-4)
    np.testing.assert_allclose(copies[:, 1].std(axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("n", [2, 3, 7, 12, 200])
@pytest.mark.parametrize("scales", [BOTH, ("rank",), ("none",)])
@pytest.mark.parametrize("raw", [False, True])
def test_the_curves_give_the_values_that_were_fitted_on_and_never_fall(n, scales, raw):
    rng = np.random.default_rng(n)
    lone = np.arange(n + 20) == 1
    values = np.vstack([columns(0)[:, :n], np.zeros((2, n))])
    values = np.hstack([values, 9 * rng.normal(size=(6, 20))])
    values[4] = lone
    shares = np.append(rng.uniform(0.5, 2, n), np.zeros(20))
    values = np.float32(values - np.average(values, 1, shares)[:, None])
    curves, copies = learn(values, shares, scales, raw)
    assert copies.shape == (6, len(scales), n + 20)
    np.testing.assert_allclose(curves(values), copies, atol=1e-4)
    grid = np.tile(np.linspace(-20, 20, 999, dtype=np.float32), (6, 1))
    assert np.diff(curves(grid)).min() > -1e-5
    # The last is constant on the training rows, and the one before marks a single row.
    assert not copies[5].any() and (copies[4, :, 1] > copies[4, :, 0]).all()


@pytest.mark.parametrize("n_ones", [1, 3, 20, 100, 197])
def test_the_rank_of_a_binary_input_is_itself(n_ones):
    values = np.float32(zscore(np.arange(200) < n_ones))[None]
    for copy in learn(values)[1][0]:
        np.testing.assert_allclose(copy, values[0].clip(-REACH, REACH), atol=1e-3)


def test_a_rank_is_that_of_any_rising_function_of_the_input():
    logs = np.random.default_rng(0).normal(size=500)
    copies = learn(np.float32(zscore([logs, np.exp(2 * logs), -np.exp(-logs)], axis=1)))[1]
    np.testing.assert_allclose(copies[1:, 1], copies[[0, 0], 1], atol=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_no_weight_are_unseen(seed):
    values, weights = columns(seed), np.random.default_rng(seed).integers(3, size=200)
    own = learn(values[:, weights > 0], weights[weights > 0])[0]
    spoiled = learn(np.where(weights > 0, values, np.float32(50)), weights)[0]
    np.testing.assert_allclose(spoiled(values), own(values), atol=1e-4)


def test_past_the_training_range_a_rank_stops_and_a_value_goes_on_to_its_reach():
    found = learn(columns(0)[:1])[0](np.float32([[5, REACH, 1e6, -1e6]]))[0]
    np.testing.assert_allclose(found[0], [5, REACH, REACH, -REACH], atol=1e-4)
    assert np.ptp(found[1, :3]) == 0 and np.abs(found[1]).max() < 2


def test_a_raw_input_is_neither_ranked_nor_clipped():
    values = columns(0)
    for copy in learn(values, raw=True)[1].swapaxes(0, 1):
        np.testing.assert_array_equal(copy, values)


def test_curves_of_raw_values_undo_the_standardising():
    values, means, scales = columns(0), np.array([1e9, -3, 0, 5]), np.array([1e3, 1e-4, 1, 7])
    curves, copies = learn(values)
    raw = values * scales[:, None] + means[:, None]
    np.testing.assert_allclose(curves.of_raw(means, 1 / scales)(raw), copies, atol=1e-3)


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
