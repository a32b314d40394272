"""The copies follow a heavy tail that matters, and clip a value that is merely wild."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from spinn_keras import SpinnRegressor
from spinn_keras.fitting.diagnostics import FarFromTrainingWarning


def additive():
    return SpinnRegressor(hidden_units=(), random_state=0)


@pytest.mark.parametrize(("share", "container"), [(1, np.asarray), (0.15, csr_array)])
def test_a_straight_effect_of_a_skewed_feature_is_followed_far_out(share, container):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (3300, 10)) * (rng.random((3300, 10)) < share)
    y = 2 * (X[:, 0] + X[:, 1]) + rng.normal(size=3300)
    assert (X[300:, :2] > 10 * X[:300, :2].std(axis=0)).any()
    fit = additive().fit(container(X[:300]), y[:300])
    assert np.mean((fit.predict(X[300:]) - y[300:]) ** 2) < 1.5
    with pytest.warns(FarFromTrainingWarning):
        fit.predict(X[300:400] + 20 * X[:300].std(axis=0))


@pytest.mark.parametrize("is_skewed", [False, True])
def test_a_tail_that_the_outcome_does_not_follow_stays_clipped(is_skewed):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(300, 10))
    X = np.exp(Z) if is_skewed else Z
    fit = additive().fit(X, Z[:, 0] + 0.5 * rng.normal(size=300))
    rows = np.tile(X[0], (20, 1))
    rows[:2, 0] = X[:, 0].mean() + X[:, 0].std() * np.array([7, 70])
    at_seven, at_seventy = fit.predict(rows)[:2]
    assert at_seventy == pytest.approx(at_seven)
