"""The estimate by which a fit is refused, against what a fit holds."""

import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from spinn_keras import SpinnRegressor, analyse
from spinn_keras._utils import memory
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


@pytest.mark.skipif(sys.platform != "linux", reason="Control groups are Linux's")
@pytest.mark.parametrize(
    ("membership", "folder", "files", "cache"),
    [
        ("0::/", "", ("memory.max", "memory.current"), "inactive_file"),
        ("0::/job/step", "job", ("memory.max", "memory.current"), "active_file"),
        (
            "5:cpu:/\n4:memory:/docker/1f",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes"),
            "total_inactive_file",
        ),
    ],
    ids=["container", "scheduler", "version 1"],
)
def test_the_limit_of_a_container_counts(tmp_path, monkeypatch, membership, folder, files, cache):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / folder).mkdir(exist_ok=True)
    written = {files[0]: 5_000_000, files[1]: 4_000_000, "memory.stat": f"anon 7\n{cache} 1000000"}
    for name, text in written.items():
        (tmp_path / folder / name).write_text(f"{text}\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "membership").write_text(f"{membership}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available_memory() == 2_000_000
    X = np.random.default_rng(0).normal(size=(100, 10_000))
    with pytest.raises(MemoryError, match="2 MB is free"):
        SpinnRegressor().fit(X, X[:, 0])


def test_the_whole_job_refuses_a_sparse_table_before_its_checks_copy_it(monkeypatch):
    monkeypatch.setattr("spinn_keras.search.preparation.available_memory", lambda: 10**6)
    monkeypatch.delattr("spinn_keras.analysis.leaks.as_numbers")
    values = np.random.default_rng(0).poisson(0.7, size=(1000, 100))
    X = pd.DataFrame(values).astype(pd.SparseDtype(float, 0))
    with pytest.raises(MemoryError, match=r"about 2 MB .* 1 MB is free"):
        analyse(SpinnRegressor(), X, values[:, :3].sum(axis=1))
