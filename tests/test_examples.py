"""Each example shows what it says that it does. The bounds leave room for any good fit."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
# The tuning tests run these, with the guards that Ray needs.
TUNERS = {"ray_search", "ray_tuner", "keras_tuner_search"}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs an example in an empty folder, and gives its variables and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run_example(name):
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return variables, capsys.readouterr().out

    return run_example


def numbers_after(label, printed):
    (rest,) = re.findall(f"{re.escape(label)}(.*)", printed)
    return [float(number) for number in re.findall(r"\d+\.?\d*(?:e[-+]\d+)?", rest)]


def test_every_example_has_a_test():
    tested = {"estimator", "keras_layer", "line_search", "pruned_export", "served_table"}
    assert {path.stem for path in EXAMPLES.glob("*.py")} == tested | TUNERS


def test_the_estimator_finds_the_genes_and_is_the_same_when_loaded_or_served(run):
    variables, printed = run("estimator")
    fit, true = variables["fit"], variables["data"].support
    assert len(set(numbers_after("Selected:", printed)) & set(np.flatnonzero(true))) >= 5
    # Equal shares would give the true genes 0.2.
    assert fit.feature_importances_[true].sum() > 0.7
    # The true function gets 0.88 of these rows right, and the larger class 0.53.
    assert numbers_after("Test accuracy:", printed)[0] > 0.78
    expected = pytest.approx(fit.predict_proba(variables["X_test"][:1])[0], abs=1e-5)
    assert numbers_after("Loaded:", printed) == expected
    assert numbers_after("Served:", printed) == expected


def test_the_layer_keeps_five_inputs_and_its_path_the_true_three(run):
    variables, printed = run("keras_layer")
    five = numbers_after("The best five inputs:", printed)
    assert len(five) == 5 and five[:3] == [0, 1, 2]
    assert numbers_after("The fewest that do as well:", printed) == [0, 1, 2]
    # The noise has a variance of 0.01, and the weakest true input adds 0.25.
    losses = variables["path"].results.set_index("n_features")["val_loss"]
    assert losses[3] < 0.05 and losses[2] > 0.2


def test_the_line_search_sheds_all_but_the_true_inputs(run):
    variables, printed = run("line_search")
    weak, middle, strong = (
        numbers_after("inputs", line) for line in printed.splitlines() if "strength" in line
    )
    assert len(weak) > len(middle) >= len(strong)
    assert weak[:3] == middle[:3] == strong == [0, 1, 2]
    # The response has a variance of 1.4.
    predictions = variables["model"].predict(variables["x"], verbose=0)[:, 0]
    assert np.mean((predictions - variables["y"]) ** 2) < 0.25


def test_the_pruned_file_predicts_from_the_four_true_columns(run, tmp_path):
    variables, printed = run("pruned_export")
    assert numbers_after("Columns:", printed) == [3, 17, 42, 99]
    assert variables["new_rows"]["sensors"].shape[1] == 4
    assert [file.name for file in tmp_path.iterdir()] == ["small.onnx"]
    # The noise has a variance of 0.04, and the weakest true column adds 0.36.
    assert numbers_after("Test MSE from the file:", printed)[0] < 0.3


def test_the_served_table_takes_two_raw_features_without_this_package(run):
    variables, printed = run("served_table")
    assert "Selected: assay_3 site\n" in printed
    assert numbers_after("Served:", printed) == pytest.approx([2, 2], abs=0.25)
    code = """
import sys, tensorflow as tf
selected = tf.saved_model.load("serving/1").signatures["selected"]
outputs = selected(assay_3=tf.constant([60.0, 30.0]), site=tf.constant(["north", "west"]))
assert "spinn_keras" not in sys.modules
print("Alone:", *outputs["output_0"].numpy().ravel())
"""
    alone = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    rows = {name: values[:2] for name, values in variables["columns"].items()}
    rows |= {"assay_3": np.array([60.0, 30.0]), "site": np.array(["north", "west"], object)}
    expected = variables["head"](variables["space"](rows)).numpy().ravel()
    assert numbers_after("Alone:", alone.stdout) == pytest.approx(expected, rel=1e-5)
