"""The estimate by which a fit is refused, against what a fit holds."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from spinn_keras import SpinnRegressor
from spinn_keras.fitting.data import Data


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(100, 10_000), (2000, 400)], ids=str)
def test_the_estimate_is_near_the_peak(shape, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, :3].sum(axis=1) + rng.normal(size=len(X))
    model = SpinnRegressor(max_iter=10, n_jobs=1, random_state=0)
    tracemalloc.start()
    try:
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    def prepare_with(free):
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
        model.prepare(Data(X, y))

    prepare_with(10 * peak)
    with pytest.raises(MemoryError, match="needs about"):
        prepare_with(2 * peak / 3)
