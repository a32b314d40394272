"""Which restarts the final fit trusts."""

import numpy as np
import pytest

from spinn_keras import SpinnRegressor
from spinn_keras.solver.limits import refit_on
from spinn_keras.solver.path import Path


def support_of_restarts(monkeypatch, X, y, inputs, **settings):
    """The list of a fit whose restarts end on `inputs`."""
    advance = Path.advance

    def steered(path, strength):
        solutions = advance(path, strength)
        if len(solutions) != len(inputs):
            return solutions
        scopes = [np.sort(each) for each in inputs]
        return refit_on(path._samples, path._candidate, solutions, strength, scopes)

    monkeypatch.setattr(Path, "advance", steered)
    fit = SpinnRegressor(
        hidden_units=4,
        concavity=20,
        start="relaxed",
        shrinkage=0,
        direct=True,
        group_ratio=1,
        ridge=0.003,
        strength=0.05,
        cv=2,
        n_restarts=len(inputs),
        random_state=0,
        **settings,
    )
    return fit.fit(X, y).get_support(indices=True).tolist()


@pytest.mark.parametrize("average", [True, False])
def test_a_restart_that_leads_by_lucky_noise_does_not_set_the_list(monkeypatch, average):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(100, 2000)), rng.normal(size=100)
    lucky = 1 + np.argsort(-np.abs(noise @ X[:, 1:]))[:4]
    inputs = [[0], [0, *lucky], [0]]
    assert support_of_restarts(monkeypatch, X, 2 * X[:, 0] + noise, inputs, average=average) == [0]


@pytest.mark.parametrize("average", [True, False])
def test_a_restart_that_alone_found_a_true_feature_sets_the_list(monkeypatch, average):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(100, 2000)), rng.normal(size=100)
    y, inputs = 2 * X[:, 0] + 1.5 * X[:, 1] + noise, [[0], [0, 1], [0]]
    assert support_of_restarts(monkeypatch, X, y, inputs, average=average) == [0, 1]
