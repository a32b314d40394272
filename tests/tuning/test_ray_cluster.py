"""Searches that join a cluster of two nodes."""

import importlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ray import tune
from sklearn.exceptions import FitFailedWarning
from tqdm import tqdm

from spinn_keras import SparseInputDense, SpinnRegressor
from spinn_tuning import RaySearch, tune_model
from spinn_tuning.ray.driver_process import end_session
from spinn_tuning.ray.session import Session
from spinn_tuning.ray.trials import Trials, Workload

EXAMPLES = Path(__file__).parents[2] / "examples"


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
def cluster(loopback_ray):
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

    class Epochs(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            self.last = getattr(self, "last", {}) | {trial.config["strength"]: result.get("epoch")}

    search = RaySearch(
        callbacks=[epochs := Epochs()],
        address=cluster.address,
        storage_path=tmp_path,
        space={"strength": [0.2, -1.0, 100.0]},
        scheduler="asha",
        cpus_per_trial=2,
    )
    with pytest.warns(FitFailedWarning, match="1 of the candidates failed.*2 threads"):
        tuned = tune_model(build, *signal, search=search, validation_split=0.3, epochs=20)
    assert tuned.results["config"].tolist() == [tuned.config] == [{"strength": 0.2}]
    support = tuned.model.layers[0].get_support()
    assert support[:2].all() and support.sum() < 10
    assert np.mean((tuned.model(signal[0])[:, 0] - signal[1]) ** 2) < 0.3 * signal[1].var()
    assert epochs.last.keys() == {0.2, -1, 100} and epochs.last[100] < epochs.last[0.2] == 20
    results = [each for trial in tune_results(tmp_path / "run-1") for each in trial]
    assert len({each["pid"] for each in results}) == 1 and "spinn_step" not in str(results)
    best = tune.ExperimentAnalysis(tmp_path / "run-1").get_best_trial("loss", "min")
    assert best.last_result["loss"] == pytest.approx(tuned.loss)


def test_a_node_that_cannot_load_the_search_is_named(cluster):
    class NeedsAPackage:
        def __reduce__(self):
            return importlib.import_module, ("only_on_the_head",)

    search = RaySearch(address=cluster.address, n_workers=1)
    with (
        pytest.raises(ChildProcessError, match=f"node {socket.gethostname()}.*only_on_the_head"),
        Session(search, tqdm(total=0, disable=True)) as session,
    ):
        Trials(session, "", search, Workload(NeedsAPackage(), {}), {}).run([{}])


@pytest.mark.filterwarnings("ignore:No node of the Ray cluster")
def test_studies_share_warm_workers_and_a_lost_node_costs_only_its_jobs(cluster, tmp_path):
    def meet(config, report):
        """Ends only once another job of its round has begun."""
        (tmp_path / f"{config['round']}-{os.getpid()}").touch()
        report({"loss": 1.0}, 1.0)
        while len(list(tmp_path.glob(f"{config['round']}-*"))) < 2:
            time.sleep(0.02)
        report({"loss": 0.0}, 0.0, os.getpid())

    def pids(name):
        outcomes = pool.map(lambda study: study.run([{"round": name}])[0], studies)
        return {pid for outcome in outcomes for pid in outcome.values}

    search = RaySearch(address=cluster.address, storage_path=tmp_path / "trials")
    with ThreadPoolExecutor() as pool, Session(search, tqdm(total=0, disable=True)) as session:
        studies = [Trials(session, name, search, Workload(meet, {}), {}) for name in "ab"]
        first = pids("first")
        assert len(first) == 2 and pids("second") == first
        task = pool.submit(studies[0].run, [{"round": "task"}])
        trial = pool.submit(studies[1].tune, [{"round": "trial"}])
        while not (any(tmp_path.glob("task-*")) and any(tmp_path.glob("trial-*"))):
            time.sleep(0.02)
        cluster.replace_node()
        for (outcome,) in (task.result(300), trial.result(300)):
            assert outcome.losses == [1, 0] and outcome.values[0] not in first


def run_on(cluster, script, folder):
    environment = {"env_vars": {"A": "1"}}
    joining = f"import ray, runpy\nray.init({cluster.address!r}, runtime_env={environment})\n"
    command = [sys.executable, "-c", joining + script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def selected_in(printed):
    return set(json.loads(re.findall("Selected inputs:(.*)", printed)[0]))


def test_the_example_joins_an_initialised_ray_and_leaves_it_running(cluster, tmp_path):
    script = f"runpy.run_path({str(EXAMPLES / 'ray_search.py')!r})\n"
    printed = run_on(cluster, script + "print('Cores:', ray.cluster_resources()['CPU'])", tmp_path)
    # The first six of the thirty inputs matter.
    assert selected_in(printed) >= set(range(6)) and len(selected_in(printed)) <= 9
    log = (tmp_path / "ray-search" / "driver.log").read_text()
    assert f"existing Ray cluster at address: {cluster.address}" in log and "Cores: 2" in printed


def test_the_users_own_tuner_exports_a_model_breeds_trials_and_is_restored(cluster, tmp_path):
    files = [EXAMPLES / "ray_tuner.py", Path(__file__).with_name("population.py")]
    printed = run_on(
        cluster, "\n".join(f"runpy.run_path({str(f)!r}, None, '__main__')" for f in files), tmp_path
    )
    assert {0, 1} <= selected_in(printed) and len(selected_in(printed)) <= 6
    served = tf.saved_model.load(str(tmp_path / "serving" / "1"))
    x = np.random.default_rng(1).normal(size=(200, 20)).astype("float32")
    assert np.mean((served.serve(x)[:, 0] - np.tanh(2 * x[:, 0]) - np.sin(x[:, 1])) ** 2) < 0.1

    population = json.loads((tmp_path / "population.json").read_text())
    assert population["errors"] == [1, 0] and population["epochs"] == [6, 6]
    # The trial that could not learn has taken over the other's weights and settings.
    assert min(population["rates"]) > 0.01 and max(population["losses"]) < 1
