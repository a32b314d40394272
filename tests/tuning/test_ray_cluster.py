"""Searches that join a cluster of two nodes."""

import importlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import pytest
from ray.tune import ExperimentAnalysis
from sklearn.exceptions import FitFailedWarning
from tqdm import tqdm

from spinn_keras import SparseInputDense, SpinnRegressor
from spinn_tuning import RaySearch, tune_model
from spinn_tuning.ray.driver_process import end_session
from spinn_tuning.ray.trials import Workload, open_session

EXAMPLE = Path(__file__).parents[2] / "examples" / "ray_search.py"


class Cluster:
    def __init__(self):
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("two_nodes.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def wait(self):
        self.address = next(x for x in self.process.stdout if x.startswith("ready")).split()[1]

    def replace_node(self):
        print(file=self.process.stdin, flush=True)
        self.wait()


@pytest.fixture(scope="module")
def cluster():
    # In /tmp, because the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as home, pytest.MonkeyPatch.context() as patch:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for name, value in {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
            "RAY_health_check_period_ms": "500",
        }.items():
            patch.setenv(name, value)
        patch.delenv("RAY_ADDRESS", raising=False)
        cluster = Cluster()
        try:
            cluster.wait()
            yield cluster
        finally:
            end_session(cluster.process.pid)
            cluster.process.communicate()


def test_a_wrong_token_is_named(cluster, signal, quick, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with pytest.raises(PermissionError, match="RAY_AUTH_TOKEN"):
        SpinnRegressor(search=RaySearch(address=cluster.address), **quick).fit(*signal)


def test_a_keras_model_is_tuned_past_a_poor_trial_and_a_broken_one(
    cluster, signal, tmp_path, tune_results
):
    folder_of_the_node = Path.cwd()

    def build(config):
        if Path.cwd() != folder_of_the_node:
            raise FileNotFoundError("Relative paths have changed their meaning.")
        if config["strength"] < 0:
            raise KeyError(f"{os.environ['TF_NUM_INTRAOP_THREADS']} threads")
        layer = SparseInputDense(4, activation="tanh", strength=config["strength"])
        model = keras.Sequential([keras.Input((20,)), layer, keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.1), "mse")
        return model

    search = RaySearch(
        address=cluster.address,
        storage_path=tmp_path,
        space={"strength": [0.2, -1.0, 100.0]},
        scheduler="asha",
        cpus_per_trial=2,
    )
    with pytest.warns(FitFailedWarning, match="1 of the candidates failed.*2 threads"):
        tuned = tune_model(build, *signal, search=search, cv=2, epochs=10)
    assert tuned.results["config"].tolist() == [tuned.config] == [{"strength": 0.2}]
    support = tuned.model.layers[0].get_support()
    assert support[:2].all() and support.sum() < 10
    assert np.mean((tuned.model(signal[0])[:, 0] - signal[1]) ** 2) < 0.3 * signal[1].var()
    results = tune_results(tmp_path / "run-1")
    (poor,) = (result for result in results if result["config"]["strength"] == 100)
    assert poor["training_iteration"] == 1
    assert len({result["pid"] for result in results}) == 1
    best = ExperimentAnalysis(tmp_path / "run-1").get_best_trial("loss", "min")
    assert best.last_result["loss"] == pytest.approx(tuned.loss)


def test_a_node_that_cannot_load_the_search_is_named(cluster):
    class NeedsAPackage:
        def __reduce__(self):
            return importlib.import_module, ("only_on_the_head",)

    search = RaySearch(address=cluster.address, n_workers=1)
    with (
        pytest.raises(ChildProcessError, match=f"node {socket.gethostname()}.*only_on_the_head"),
        open_session(search, tqdm(total=0, disable=True)) as session,
    ):
        session.open("", search, Workload(NeedsAPackage(), {}), {}).run([{}])


@pytest.mark.filterwarnings("ignore:No node of the Ray cluster")
def test_studies_share_workers_that_stay_warm_and_outlive_their_node(cluster, tmp_path):
    """It also pins what the feed assumes of Tune beyond its public API."""

    def die_in_the_next_hand_over(frame, event, argument):
        if "round" in frame.f_locals.get("new_config", ()):
            os._exit(1)

    def meet(config):
        """Ends only once the other study's trial of this round runs too."""
        (tmp_path / f"{config['round']}-{os.getpid()}").touch()
        while len(list(tmp_path.glob(f"{config['round']}-*"))) < 2:
            time.sleep(0.02)
        if config["round"] == "doomed":
            sys.setprofile(die_in_the_next_hand_over)
        yield {"loss": 0.0}, os.getpid()

    def pids(name):
        futures = [study.submit({"round": name}) for study in studies]
        return {pid for future in futures for pid in future.result(timeout=300).values}

    search = RaySearch(address=cluster.address, storage_path=tmp_path / "trials")
    with open_session(search, tqdm(total=0, disable=True)) as session:
        studies = [session.open(name, search, Workload(meet, {}), {}) for name in ("a", "b")]
        first = pids("first")
        assert len(first) == 2 and pids("second") == pids("doomed") == first
        second = pids("after the hand-over") - first
        assert len(second) == 2

        studies[0].submit({"round": "lost"})
        while not any(tmp_path.glob("lost-*")):
            time.sleep(0.02)
        cluster.replace_node()
        assert (last := pids("lost")) and not last & second
    logs = [path.read_text() for path in tmp_path.glob("trials/run-1/trial-*/result.json")]
    assert sum('"loss"' in log for log in logs) == 10 and '"value"' not in "".join(logs)


def test_the_example_joins_an_initialised_ray_and_leaves_it_running(cluster, tmp_path):
    script = (
        "import ray, runpy\n"
        f"ray.init({cluster.address!r}, runtime_env={{'env_vars': {{'A': '1'}}}})\n"
        f"runpy.run_path({str(EXAMPLE)!r})\n"
        "print('Cores:', ray.cluster_resources()['CPU'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert "Cores: 2" in done.stdout, done.stderr
    selected = set(json.loads(re.findall("Selected inputs:(.*)", done.stdout)[0]))
    # The first six of the thirty inputs matter.
    assert selected >= set(range(6)) and len(selected) <= 9
    log = (tmp_path / "ray-search" / "run-1" / "driver.log").read_text()
    assert f"existing Ray cluster at address: {cluster.address}" in log
