"""The estimate by which a fit is refused, against what a fit holds."""

import subprocess
import sys
import textwrap
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy.sparse import csr_array

from spinn_keras import SpinnRegressor, analyse
from spinn_keras._utils import memory
from spinn_keras.fitting.data import Data
from spinn_keras.search import preparation


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("shape", "is_sparse"), [((100, 10_000), False), ((2000, 400), False), ((2000, 3000), True)]
)
def test_the_estimate_is_near_the_peak(shape, is_sparse, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, :3].sum(axis=1) + rng.normal(size=len(X))
    X = csr_array(X * (X > 1)) if is_sparse else X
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
    monkeypatch.setattr("spinn_keras.search.preparation.available_memory", lambda mapped=0: 10**6)
    monkeypatch.delattr("spinn_keras.analysis.leaks.as_numbers")
    values = np.random.default_rng(0).poisson(0.7, size=(1000, 100))
    X = pd.DataFrame(values).astype(pd.SparseDtype(float, 0))
    with pytest.raises(MemoryError, match=r"about 2 MB .* 1 MB is free"):
        analyse(SpinnRegressor(), X, values[:, :3].sum(axis=1))


def cohort(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 6000))).add_prefix("g")
    y = X.iloc[:, :3].sum(axis=1) + rng.normal(size=len(X))
    if kind == "category":
        X = pd.concat([X, pd.Series(rng.choice(["F", "M"], len(X)), dtype="category")], axis=1)
    return X.rename(columns=str), y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["numbers", "category"])
def test_the_estimate_of_a_whole_job_is_above_its_peak_and_near_it(kind, monkeypatch):
    X, y = cohort(kind)
    tracemalloc.start()
    try:
        analyse(SpinnRegressor(max_iter=5, n_jobs=1, random_state=0), X, y, nested=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    def check_with(free):
        monkeypatch.setattr(preparation, "available_memory", lambda mapped: free)
        preparation.check_room_for_job(X, 1, 2)

    check_with(3 * peak)
    with pytest.raises(MemoryError, match="The job on 300 rows"):
        check_with(peak)


def test_outer_folds_and_categories_need_more(monkeypatch):
    X = pd.DataFrame(np.broadcast_to(0.0, (1100, 60_660)), copy=False)
    # Beside its data, this job has a peak of 1.0 GB with outer folds and 0.6 GB without.
    monkeypatch.setattr(preparation, "available_memory", lambda mapped: 9 * 10**8)
    preparation.check_room_for_job(X, 2, 0)
    with pytest.raises(MemoryError, match="would fit with `nested="):
        preparation.check_room_for_job(X, 2, 5)
    sex = pd.Series(["F", "M"] * 550, dtype="category")
    with pytest.raises(MemoryError, match=r"more memory\.$"):
        preparation.check_room_for_job(pd.concat([X, sex], axis=1), 2, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux keeps to this limit")
def test_the_command_refuses_where_tensorflow_would_find_no_addresses(tmp_path):
    X, y = cohort("numbers")
    X.iloc[:, :5].assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    program = """
        import resource, sys, psutil, spinn_keras.cli.fit
        from spinn_keras._utils.memory import libraries_of
        from spinn_keras.cli.main import main
        limit = psutil.Process().memory_info().vms + libraries_of("tensorflow")
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        sys.exit(main("fit data.csv --target y --out run".split()))
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("spinn: error: The job on 300 rows")
