import gc
import os
import runpy
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from packaging.version import Version

CHILD_PROCESSES = Path(__file__).with_name("child_processes")

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# The workers already fill the cores, and idle pools of threads would spin on them.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "2")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The models are tiny, so compiling them well takes far longer than it saves.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)


def pytest_configure(config):
    """Lets all the processes of one test run start quickly, and share what XLA has compiled."""
    runpy.run_path(str(CHILD_PROCESSES / "sitecustomize.py"))
    paths = [str(CHILD_PROCESSES), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if "TF_XLA_FLAGS" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={cache.name}"


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left to finish one alone."""
    longest = ("test_scikit_learn", "test_private_ray", "test_ray_cluster", "test_keras_tuners")
    longest += ("test_elsewhere",)
    items.sort(key=lambda item: item.path.stem not in longest)


@pytest.fixture(autouse=True)
def short_collections():
    """Keras collects garbage often, and would walk every graph that earlier tests traced."""
    gc.freeze()


@pytest.fixture(scope="session")
def keras_of_the_releases():
    """For a test that opens a `.keras` file that a release saved."""
    if Version(version("keras")) < Version("3.16"):
        pytest.skip("Keras does not load the files of its later versions.")


@pytest.fixture(scope="session")
def own_lines():
    """The lines of a command's stderr. Before 2.22, TensorFlow's start-up ignores the log level."""
    noisy = Version(version("tensorflow")) < Version("2.22")
    others = ("I0000", "E0000", "WARNING: All") if noisy else ()
    return lambda text: [line for line in text.splitlines() if not line.startswith(others)]


@pytest.fixture(scope="session")
def quick():
    """One candidate on few folds: a network with no direct path."""
    return {
        "group_ratio": 1.0,
        "ridge": 0.01,
        "hidden_units": 8,
        "concavity": 20.0,
        "direct": False,
        "shrinkage": 0.0,
        "start": "sparse",
        "cv": 3,
        "n_restarts": 2,
        "random_state": 0,
    }


@pytest.fixture
def stays_sparse(monkeypatch):
    """A small sparse matrix that is rather full then takes the way of a large and empty one."""
    monkeypatch.setattr("spinn_keras.fitting.columns.DENSE_SHARE", 2)


@pytest.fixture
def signal():
    """90 rows and 20 features, of which the first two matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 20))
    return X, 2 * np.tanh(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=90)


@pytest.fixture(scope="session")
def run_exported():
    """The first output of an ONNX or a LiteRT file, for a dict of inputs."""

    def run(kind, file, inputs):
        if kind == "onnx":
            import onnxruntime

            return onnxruntime.InferenceSession(str(file)).run(None, inputs)[0]
        from ai_edge_litert.interpreter import Interpreter

        texts = {n: np.char.encode(x.astype(str)) for n, x in inputs.items() if x.dtype == object}
        outputs = Interpreter(str(file)).get_signature_runner()(**inputs | texts)
        return next(iter(outputs.values()))

    return run
