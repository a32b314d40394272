"""Survival times and several responses go through trials, and their journal, unchanged."""

import numpy as np
import pytest

from spinn_keras import SpinnCox, SpinnRegressor
from spinn_tuning import RaySearch


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [
        (SpinnCox, lambda y: np.column_stack([np.ceil(9 * np.exp(-y)), np.arange(90) % 4 > 0])),
        (SpinnRegressor, lambda y: np.column_stack([y, -3 * y])),
    ],
    ids=["survival", "several responses"],
)
def test_trials_give_the_model_of_threads(kind, outcome, signal, quick, without_ray, tmp_path):
    X, y = signal[0], outcome(signal[1])
    settings = quick | {"strength": [0.3, 0.15], "concavity": 0}
    here = kind(**settings).fit(X, y)
    assert here.get_support()[:2].all()
    for _first_run_then_resumed in range(2):
        on_ray = kind(**settings, search=RaySearch(storage_path=tmp_path)).fit(X, y)
        np.testing.assert_equal(on_ray.cv_results_, here.cv_results_)
        np.testing.assert_array_equal(on_ray.predict(X), here.predict(X))
        assert len(without_ray) == 3
    if kind is SpinnCox:
        with pytest.raises(ValueError, match="holds another search"):
            on_ray.set_params(ties="efron").fit(X, y)
