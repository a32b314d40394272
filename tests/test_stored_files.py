"""What a release stored opens whole, and predicts what it did then. Never write a fixture again.

released/ holds `.keras` files that the releases trained on the rows in `LOAD`, and what each
computed with them. Its folders hold each release's pickles and run folders: see `recording.py`.
"""

import copy
import io
import json
import pickle
import subprocess
import sys
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
import pytest
from packaging.version import Version
from released.recording import observed, plain, table
from sklearn.base import clone

from spinn_keras import SpinnRegressor, load, plots, stability_selection
from spinn_keras.migrations import class_paths, estimators, pickles

RELEASED = Path(__file__).with_name("released")
RECORDED = json.loads((RELEASED / "recorded.json").read_text(encoding="utf-8"))
PICKLES = sorted(f"{path.parent.name}/{path.stem}" for path in RELEASED.glob("*/*.pickle"))
RUNS = [case for case in PICKLES if (RELEASED / case).is_dir()]
PLAIN_NETWORK = {"direct": False, "shrinkage": 0.0}
# Their models are sums of parts. The arguments of all the others asked for one plain network.
WITH_LISTS = ["bae5077/blend", "bae5077/default"]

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
    if name.startswith("max_features"):
        model.fit(X, -y, epochs=3, shuffle=False, verbose=0)
        found[name]["next_predictions"] = model(np.eye(3)).numpy().ravel().tolist()
        found[name]["selected"] = model.layers[0].get_support(indices=True).tolist()
print(json.dumps(found))
"""

needs_their_libraries = pytest.mark.skipif(
    Version(version("numpy")).major < 2 or Version(version("pandas")).major < 3,
    reason="The pickles hold objects of NumPy 2 and pandas 3.",
)


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=RELEASED, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def unpickled(case):
    return pickle.loads((RELEASED / f"{case}.pickle").read_bytes())


def classes_named(data):
    """The module and the name of each of our classes in a pickle."""
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Noting(io.BytesIO(data)).load()
    return {(module, name) for module, name in named if module.startswith("spinn_")}


def close_to(value):
    if isinstance(value, dict):
        return {key: close_to(item) for key, item in value.items()}
    if isinstance(value, list):
        return [close_to(item) for item in value]
    return pytest.approx(value, rel=1e-9, nan_ok=True) if isinstance(value, float) else value


def assert_as_recorded(estimator, case):
    """An attribute that its release did not have may be there now, and an argument must be."""
    record = json.loads((RELEASED / f"{case}.json").read_text(encoding="utf-8"))
    expected, found = record["observed"], observed(estimator, record["table"])
    expected["arguments"] = plain(type(estimator)().get_params()) | expected["arguments"]
    if case not in WITH_LISTS:
        expected["arguments"] |= PLAIN_NETWORK
        if expected["arguments"]["preprocess"] == "auto":
            expected["arguments"]["preprocess"] = "none"
    if results := expected.get("cv_results_"):
        for settings in (expected["best_params_"], *results["params"]):
            del settings["members"]
            settings |= PLAIN_NETWORK
        n_rows = len(results.pop("param_members"))
        results |= {f"param_{name}": [value] * n_rows for name, value in PLAIN_NETWORK.items()}
    for name, value in expected.items():
        assert found[name] == close_to(value), name


@pytest.fixture(scope="module")
def loaded(keras_of_the_releases):
    return json.loads(run_python(LOAD, *RECORDED))


@pytest.mark.parametrize("name", RECORDED)
def test_a_released_model_predicts_and_trains_on_as_it_did(loaded, name):
    """What comes `next` rests on the optimizer's saved state, and `loss` on the compiled loss."""
    expected = {key: pytest.approx(value, abs=1e-4) for key, value in RECORDED[name].items()}
    assert loaded[name] == expected


@pytest.mark.parametrize("case", RUNS)
def test_a_released_run_folder_opens_whole(case, keras_of_the_releases):
    assert_as_recorded(load(RELEASED / case), case)


@pytest.mark.parametrize("case", ["728db25/strata", "bae5077/blend", "bae5077/clr"])
def test_a_released_run_folder_saves_again(case, tmp_path, keras_of_the_releases):
    load(RELEASED / case).save(tmp_path)
    assert_as_recorded(load(tmp_path), case)


@pytest.mark.parametrize("case", ["728db25/regressor", "bae5077/default"])
def test_a_released_runs_settings_fit_again(case, keras_of_the_releases):
    old, X = load(RELEASED / case), table("mixed" if case in WITH_LISTS else "numbers", range(90))
    y = 5 * X["b"]
    new = clone(old).set_params(**old.best_params_).fit(X, y)
    assert new.best_params_ == old.best_params_ and new.predictor_.parts[0].direct is None
    assert stability_selection(old, X, y, n_subsamples=4).frequencies.idxmax() == "b"


@pytest.mark.parametrize("case", [*WITH_LISTS, "bae5077/ranked"])
def test_a_sum_of_parts_is_not_described_by_its_best_network(case, tmp_path, keras_of_the_releases):
    load(RELEASED / case).save(tmp_path)
    page, is_sum = (tmp_path / "report.html").read_text(encoding="utf-8"), case in WITH_LISTS
    kind = json.loads((tmp_path / "summary.json").read_text())["model"]["kind"]
    assert kind == ("sum" if is_sum else "network")
    assert ("not this sum of parts" in page) == is_sum
    for of_a_network in ("The path.", "The first layer.", "<code>concavity", "neural network"):
        assert (of_a_network in page) != is_sum


@pytest.mark.parametrize("plot", [plots.path, plots.cross_validation, plots.first_layer])
def test_a_plot_that_would_mislead_is_refused(plot, keras_of_the_releases):
    with pytest.raises(ValueError, match="sum of parts"):
        plot(load(RELEASED / "bae5077/blend"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("auto", "auto", "auto")),
        ({"average": False}, (False, 0, "none")),
        ({"strength": np.array([0.1, 0.2]), "preprocess": "log"}, (False, 0, "log")),
        ({"ridge": 0.1, "prefer": "prediction"}, ("auto", "auto", "auto")),
    ],
)
def test_arguments_that_asked_for_a_plain_network_still_do(given, expected):
    state = SpinnRegressor(**given).__getstate__() | {pickles.VERSION_KEY: 4}
    del state["direct"], state["shrinkage"]
    (new := SpinnRegressor.__new__(SpinnRegressor)).__setstate__(state)
    assert (new.direct, new.shrinkage, new.preprocess) == expected


@needs_their_libraries
@pytest.mark.parametrize("case", PICKLES)
def test_a_released_pickle_opens_whole_and_pickles_again(case):
    estimator = unpickled(case)
    assert_as_recorded(estimator, case)
    assert clone(estimator).get_params() == estimator.get_params()
    assert_as_recorded(pickle.loads(pickle.dumps(estimator)), case)


@needs_their_libraries
@pytest.mark.parametrize("case", ["2e86c3d/classifier", "1a6174e/cox", "728db25/poisson"])
def test_a_released_pickle_saves_as_a_run_folder(case, tmp_path):
    unpickled(case).save(tmp_path)
    assert_as_recorded(load(tmp_path), case)


@needs_their_libraries
def test_a_pickle_opens_before_anything_is_imported():
    code = "import pickle; print(pickle.load(open('2e86c3d/search.pickle', 'rb')).search.n_trials)"
    assert run_python(code).strip() == "3"


@needs_their_libraries
def test_only_class_paths_that_a_pickle_names_are_kept():
    stored = [(RELEASED / f"{case}.pickle").read_bytes() for case in PICKLES]
    kept = {(module, name) for module, names in class_paths.MOVED.items() for name in names}
    assert kept <= set().union(*map(classes_named, stored))


@needs_their_libraries
@pytest.mark.parametrize("case", PICKLES)
def test_a_new_pickle_names_only_the_estimator_and_its_search(case):
    estimator = unpickled(case)
    expected = {type(each).__name__ for each in (estimator, estimator.search) if each is not None}
    assert {name for _, name in classes_named(pickle.dumps(estimator))} == expected


def test_copies_are_whole_and_leave_the_keras_model_behind(tmp_path, keras_of_the_releases):
    fit = load(RELEASED / "bae5077/blend")
    model = fit.model_
    joblib.dump(fit, tmp_path / "fit")
    for twin in (copy.copy(fit), copy.deepcopy(fit), joblib.load(tmp_path / "fit", mmap_mode="r")):
        assert vars(twin).keys() == vars(fit).keys() - {"model_"}
        assert_as_recorded(twin, "bae5077/blend")
    assert fit.model_ is model


def test_an_argument_that_is_newer_than_a_pickle_takes_its_default():
    @dataclass(kw_only=True, repr=False, eq=False)
    class Later(SpinnRegressor):
        depth: int = 2
        notes: list = field(default_factory=list)

    later = Later.__new__(Later)
    later.__setstate__(SpinnRegressor(cv=7).__getstate__())
    assert vars(later).keys() == {argument.name for argument in fields(Later)}
    assert (later.cv, later.depth, later.notes) == (7, 2, [])


def test_a_step_to_a_later_format_is_taken_once(monkeypatch):
    stored, later = pickle.dumps(SpinnRegressor(cv=3)), estimators.FORMAT_VERSION + 1
    monkeypatch.setattr(estimators, "FORMAT_VERSION", later)
    monkeypatch.setitem(estimators.STEPS, later, lambda old: old | {"cv": old["cv"] + 1})
    assert pickle.loads(pickle.dumps(pickle.loads(stored))).cv == 4


def test_a_pickle_of_a_newer_release_is_refused():
    state = SpinnRegressor().__getstate__() | {pickles.VERSION_KEY: 99}
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        SpinnRegressor().__setstate__(state)
