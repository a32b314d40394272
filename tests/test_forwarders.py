"""What earlier releases documented still imports, and what they saved still loads.

released/ holds `.keras` files that the first and the second release trained on the rows in `LOAD`,
and what each release computed with them.
"""

import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

from spinn_keras._forwarders import HOMES

RELEASED = Path(__file__).with_name("released")
RECORDED = json.loads((RELEASED / "recorded.json").read_text(encoding="utf-8"))

DOCUMENTED = {
    "spinn_keras": """CoxLoss GISTModel GISTSequential ProximalCallback SparseInputDense
        SpinnClassifier SpinnCox SpinnRegressor analyse load read_data stability_selection""",
    "spinn_keras.datasets": "make_additive make_complex make_high_dimensional make_ridge_function",
    "spinn_keras.plots": """cross_validation first_layer importances interactions pair_dependence
        partial_dependence path stability strongest_pair survival_curves weight_distribution""",
    "spinn_keras.report": "figures write_report",
    "spinn_tuning": "RaySearch SpinnHyperModel TunedModel tune_model",
}
# Where `.keras` files and pickles look for the classes of the plugin.
SAVED_AS = {
    "spinn_keras.callbacks": "ProximalCallback",
    "spinn_keras.gist_optimizer": "GISTOptimizer",
    "spinn_keras.layers": "SparseInputDense",
    "spinn_keras.losses": "CoxLoss",
    "spinn_keras.models": "GISTFunctional GISTModel GISTSequential",
}

LOAD = """
import json, sys
import spinn_keras, keras, numpy as np

X = np.sin(np.arange(60.0).reshape(20, 3) ** 2).astype("float32")
y = 2 * X[:, :1] + X[:, 1:2]
found = {}
for name in sys.argv[1:]:
    model = keras.models.load_model(name)
    target = np.c_[np.exp(-y), np.arange(20) % 4 > 0] if name.startswith("cox") else y
    found[name] = {
        "predictions": model(np.eye(3)).numpy().ravel().tolist(),
        "iterations": int(model.optimizer.iterations),
        "loss": model.evaluate(X, target, verbose=0),
    }
    if hasattr(model, "stop_reason"):
        found[name]["next_loss"] = model.fit(X, target, verbose=0).history["loss"][0]
print(json.dumps(found))
"""


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=RELEASED, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("path", [*DOCUMENTED, *SAVED_AS])
def test_a_released_path_has_its_names(path):
    module, names = importlib.import_module(path), (DOCUMENTED | SAVED_AS)[path].split()
    assert [getattr(module, name).__name__ for name in names] == names


def test_the_documented_modules_come_from_the_package_before_any_other_import():
    code = "from spinn_keras import datasets, plots, report; print(report.write_report.__name__)"
    assert run_python(code).strip() == "write_report"


@pytest.mark.parametrize("path", HOMES)
def test_an_earlier_module_holds_the_very_objects_of_its_homes(path):
    earlier = importlib.import_module(path)
    assert HOMES[path] or earlier.__path__ == []
    for home in HOMES[path]:
        for name, value in inspect.getmembers(importlib.import_module(home)):
            if getattr(value, "__module__", None) == home and not name.startswith("_"):
                assert getattr(earlier, name) is value


@pytest.fixture(scope="module")
def loaded(keras_of_the_releases):
    return json.loads(run_python(LOAD, *RECORDED))


@pytest.mark.parametrize("name", RECORDED)
def test_a_released_model_predicts_and_trains_on_as_it_did(loaded, name):
    """`next_loss` rests on the line search's saved state, and `loss` on the compiled loss."""
    expected = {key: pytest.approx(value, abs=1e-4) for key, value in RECORDED[name].items()}
    assert loaded[name] == expected
