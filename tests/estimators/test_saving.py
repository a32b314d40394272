"""Run folders and SavedModels."""

import copy
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.model_selection import KFold

from spinn_keras import SpinnClassifier, SpinnRegressor, load
from spinn_keras._utils.folders import replacing
from spinn_keras.cli.main import main
from spinn_keras.export import serving
from spinn_keras.runs.format import read_summary
from spinn_keras.runs.writing import save_run

FRESH_PROCESS = """
import sys
sys.modules["spinn_keras"] = None
import keras, numpy as np, tensorflow as tf
X = np.load("X.npy")
served = tf.saved_model.load("run/saved_model/1")
np.save("served.npy", served.signatures["serving_default"](features=tf.constant(X))["output_0"])
np.save("keras.npy", keras.models.load_model("run/model.keras")(X))
del sys.modules["spinn_keras"]
import pandas as pd, spinn_keras
fit = spinn_keras.load("run")
np.save("loaded.npy", fit.predict(pd.DataFrame(X, columns=fit.feature_names_in_)))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory, quick):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(90, 20))
    X = pd.DataFrame(
        Z * 10 ** np.linspace(-3, 3, 20) + 1e4, columns=["=1+1", *"abcdefghijklmnopqrs"]
    )
    settings = {**quick, "hidden_units": (8,), "ridge": [0.01, 0.03], "cv": KFold(3)}
    fit = SpinnRegressor(**settings, max_features=2).fit(X, 1e6 + np.tanh(Z[:, 0]) + Z[:, 19])
    folder = tmp_path_factory.mktemp("saved")
    fit.save(folder / "run")
    np.save(folder / "X.npy", X.to_numpy())
    return fit, X, folder


@pytest.fixture
def run(saved, tmp_path):
    return Path(shutil.copytree(saved[2] / "run", tmp_path / "run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_fresh_process_predicts_the_same_with_and_without_the_package(saved):
    fit, X, folder = saved
    tool = [Path(sys.executable).with_name("saved_model_cli"), "run", "--dir", "run/saved_model/1"]
    tool += ["--tag_set", "serve", "--signature_def", "serving_default"]
    tool += ["--inputs", "features=X.npy", "--outdir", "."]
    processes = [
        subprocess.Popen(command, cwd=folder)
        for command in (tool, [sys.executable, "-c", FRESH_PROCESS])
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert np.ptp(fit.predict(X)) > 3
    for name in ("served", "keras", "loaded", "output_0"):
        predictions = np.load(folder / f"{name}.npy").ravel()
        np.testing.assert_allclose(predictions, fit.predict(X), rtol=0, atol=1e-6)


def test_the_run_folder_holds_the_whole_fit(saved, run):
    fit, loaded = saved[0], load(run)
    assert vars(loaded).keys() == vars(fit).keys()
    assert loaded.get_params() == {**fit.get_params(), "cv": 5}
    assert (loaded.best_params_, loaded.best_score_) == (fit.best_params_, fit.best_score_)
    pd.testing.assert_frame_equal(loaded.path_, fit.path_)
    pd.testing.assert_frame_equal(loaded.first_layer_, fit.first_layer_)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(fit.cv_results_))
    np.testing.assert_array_equal(loaded.feature_importances_, fit.feature_importances_)
    assert loaded.get_feature_names_out().tolist() == ["=1+1", "s"]
    assert pd.read_csv(run / "features.csv").feature.tolist() == ["s", "'=1+1"]


def test_arguments_by_name_and_the_id_column_survive_a_second_save(saved, tmp_path):
    fit = copy.copy(saved[0]).set_params(penalty_factors=pd.Series({"s": 0.0}), keep={"=1+1"})
    save_run(fit, tmp_path, {"id": "patient"})
    load(tmp_path).save(tmp_path)
    assert load(tmp_path).kept_features_ == ["=1+1", "s"]
    assert read_summary(tmp_path)["columns"] == {"id": "patient"}


def test_a_classifier_serves_probabilities_in_float32(signal, quick, tmp_path):
    X, y = signal[0], np.where(signal[1] > 0, "high", "low")
    fit = SpinnClassifier(**quick, strength=0.1).fit(X, y)
    fit.save(tmp_path)
    served = tf.saved_model.load(str(tmp_path / "saved_model" / "1"))
    np.testing.assert_allclose(served.serve(X.astype("float32")), fit.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(load(tmp_path).predict(X), fit.predict(X))


def test_an_interrupted_save_leaves_the_earlier_folder(saved, run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (run / "summary.json").write_text("earlier")
    before = contents(run.parent)
    monkeypatch.setattr(serving, "saved_model", interrupt)
    with pytest.raises(KeyboardInterrupt):
        saved[0].save(run)
    assert contents(run.parent) == before


def test_saving_never_removes_the_users_files(saved, run):
    mine = [run / "notes.txt", run / "stability.csv", run / "saved_model" / "2" / "saved_model.pb"]
    mine.append(run / "saved_model" / "1" / "assets.extra" / "warm_up")
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    with mine[0].open("a") as log:
        saved[0].save(run)
        log.write(" still")
    assert [file.read_text() for file in mine] == ["mine still"] + ["mine"] * 3
    assert [path.name for path in run.parent.iterdir()] == ["run"]
    for write in (saved[0].save, saved[0].export):
        with pytest.raises(FileExistsError, match="holds other files"):
            write(run.parent)


def test_a_kill_between_the_renames_leaves_the_earlier_run(saved, run):
    code = (
        "import os, pathlib, sys\n"
        "from spinn_keras._utils.folders import replacing\n"
        "rename = pathlib.Path.rename\n"
        "pathlib.Path.rename = lambda *paths: (rename(*paths), os._exit(9))\n"
        "with replacing(sys.argv[1]): pass\n"
    )
    assert subprocess.run([sys.executable, "-c", code, run]).returncode == 9 and not run.exists()
    np.testing.assert_array_equal(load(run).predict(saved[1]), saved[0].predict(saved[1]))


def test_writers_take_turns_and_clear_up_after_a_killed_one(tmp_path):
    run = tmp_path / "run"
    code = (
        "import os, sys\n"
        "from spinn_keras._utils.folders import replacing\n"
        "with replacing(sys.argv[1]) as new: (new / 'half').touch(), os._exit(9)\n"
    )
    (mine := tmp_path / ".run-my_notes").mkdir()
    (mine / "notes.txt").touch()
    assert subprocess.run([sys.executable, "-c", code, run]).returncode == 9
    assert len(list(tmp_path.glob(".run-*"))) == 2

    def write(name):
        with replacing(run, lambda folder: [each.name for each in folder.glob("*")]) as new:
            for part in "ab":
                (new / f"{name}{part}").touch()
                time.sleep(0.02)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    first, second = sorted(each.name for each in run.iterdir())
    assert first[0] == second[0] and set(tmp_path.iterdir()) == {run, mine}


def test_predictions_overwrite_neither_the_run_nor_half_a_file(saved, run, monkeypatch, capsys):
    def full_disk(table, file):
        file.write_text("half")
        raise OSError("No space left on device")

    saved[1].to_csv(new := run.parent / "new.csv", index=False)
    (out := run / "predictions.csv").write_text("earlier")
    before = contents(run)
    monkeypatch.setattr("spinn_keras.tables.write_table", full_disk)
    other = shutil.copytree(run, run.with_name("other")) / "features.csv"
    for file in (run / "summary.json", run / "saved_model" / "1" / "x", other, out):
        assert main(["predict", str(run), str(new), "--out", str(file)]) == 1
    assert capsys.readouterr().err.count("part of the run folder") == 3 and contents(run) == before


@pytest.mark.parametrize("name", ["summary.json", "model.keras", "cv_results.csv", "path.csv"])
def test_a_damaged_folder_is_reported(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:10])
    with pytest.raises(ValueError, match="is damaged"):
        load(run)


@pytest.mark.parametrize("key", ["columns", "selected_features", "input_means", "arguments"])
def test_a_summary_that_lost_an_entry_is_reported(run, key):
    summary = json.loads((run / "summary.json").read_text())
    del summary[key]
    (run / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(ValueError, match=f"is damaged.*{key}"):
        load(run)


def test_a_model_of_another_fit_is_reported(run, keras_of_the_releases):
    shutil.copy(Path(__file__).with_name("format_1") / "model.keras", run)
    with pytest.raises(ValueError, match="not of one fit"):
        load(run)


def test_a_run_of_format_1_opens_whole_and_saves_again(tmp_path, keras_of_the_releases):
    X = pd.DataFrame({"b": [48.68, 63.04, 50.41], "a": [0.126, 0.362, -0.623]})
    # What the release that wrote the folder predicted.
    expected = [0.7823010691385357, 0.9641109084227057, 0.06717391108573069]
    old = load(Path(__file__).with_name("format_1"))
    old.save(tmp_path)
    for fit in (old, load(tmp_path)):
        np.testing.assert_allclose(fit.predict_proba(X)[:, 0], expected, rtol=1e-12)
        assert fit.predict(X).tolist() == ["high", "high", "low"]
        assert fit.hidden_units == (4,) and fit.cv_results_["param_strength"].tolist() == [0.2, 0.1]
        with pytest.raises(ValueError, match=r"missing value.*format 1"):
            fit.predict(X.assign(a=np.nan))


def test_a_run_of_format_2_opens_whole_and_saves_again(tmp_path, keras_of_the_releases):
    X = pd.DataFrame({"a": [0.5, np.nan], "site": ["x", "y"]})
    # What the release that wrote the folder predicted.
    risks, chances = [0.4379827017644159, -0.1841345634801443], [0.42568187033734, 0.63225232663538]
    old = load(Path(__file__).with_name("format_2"))
    old.save(tmp_path)
    for fit in (old, load(tmp_path)):
        np.testing.assert_allclose(fit.predict(X), risks, rtol=1e-12)
        np.testing.assert_allclose(fit.predict_survival(X, [2])[2], chances, rtol=1e-12)
        assert fit.ties == "breslow" and not fit.strata_ and fit.path_.index.tolist() == [0.1, 0.05]


def test_a_newer_format_is_reported(run):
    (run / "summary.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        load(run)
