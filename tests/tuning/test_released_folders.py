"""Search folders of formats 1 to 5, as the releases wrote them. Never write them again."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from spinn_keras import (
    SparseInputDense,
    SpinnClassifier,
    SpinnRegressor,
    analyse,
    stability_selection,
)
from spinn_keras.analysis import lasso
from spinn_keras.search.cross_validation import Score
from spinn_keras.solver.problem import Candidate
from spinn_tuning import RaySearch, tune_model
from spinn_tuning.ray.encoding import decode, encode
from spinn_tuning.ray.migration import upgraded
from spinn_tuning.ray.outcomes import Outcome, Task
from spinn_tuning.ray.search_folder import SearchFolder

RELEASES = ["2e86c3d", "1a6174e", "728db25", "bae5077"]
# The call that wrote them, and what makes it ask for the model of those releases.
DEFAULT = {"cv": 3, "n_restarts": 1, "random_state": 0}
SETTINGS = DEFAULT | {
    "strength": [0.3, 0.15],
    "group_ratio": 1.0,
    "ridge": 0.01,
    "hidden_units": 8,
    "concavity": 20.0,
    "start": "sparse",
}
UPGRADE = {"direct": False, "shrinkage": 0, "preprocess": "none"}
BAYES = {"method": "bayesian", "scheduler": "asha", "n_trials": 2}


@pytest.fixture
def released(tmp_path):
    """Copies a folder, and in the end checks that it became format 5 and kept every line."""
    journals = {}

    def copy(release, name):
        source = Path(__file__).with_name("released") / release / name
        folder = shutil.copytree(source, tmp_path / name)
        journals.update({path: path.read_bytes() for path in folder.rglob("journal.jsonl")})
        return folder

    yield copy
    (header,) = tmp_path.glob("*/search.json")
    assert json.loads(header.read_text())["format_version"] == 5
    assert all(path.read_bytes().startswith(lines) for path, lines in journals.items())


def jobs(ran):
    return [config["job"] for config in ran]


def ridges_of_paths(ran):
    return {config["ridge"] for config in ran if config["job"] == "CrossValidation"}


def build(config):
    layer = SparseInputDense(2, "tanh", strength=config["strength"])
    model = keras.Sequential([keras.Input((20,)), layer, keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model


def test_format_4_keeps_a_fit_but_not_its_concave_halves(released, signal, without_ray):
    search = RaySearch(storage_path=released("073c2ec", "fit"))
    model = SpinnRegressor(search=search, **SETTINGS, direct=True, shrinkage=0).fit(*signal)
    assert model.best_score_ == pytest.approx(-0.08760042862)
    assert model.predict(signal[0][:2]) == pytest.approx([-0.0039714, 1.13377751], abs=1e-6)
    assert without_ray == []
    on_old, resumed, here = (
        stability_selection(model.set_params(search=each), *signal, n_subsamples=2, max_false=3)
        for each in (search, search, None)
    )
    assert jobs(without_ray) == ["Subsample"] * 2
    assert on_old.frequencies.equals(here.frequencies)
    assert resumed.frequencies.equals(here.frequencies)


@pytest.mark.parametrize(
    ("start", "concavity", "counts"),
    [
        ("sparse", 0.0, True),
        ("sparse", 2.0, False),
        ("relaxed", 0.0, False),
        ("dense", 3.0, True),
        ("dense", 20.0, False),
    ],
)
def test_an_old_half_counts_if_it_was_solved_as_its_key_says(start, concavity, counts):
    config = {"start": start, "concavity": concavity, "quota": 5}
    assert len(keys_after(**config, final_restart=0)) == counts
    half = Outcome(Task(encode(config | {"job": "Subsample"})))
    assert len(upgraded({"outcome": half, "variant": {}})) == counts


def test_format_4_keeps_the_trials_of_a_searcher(released, signal, without_ray):
    search = RaySearch(storage_path=released("073c2ec", "bayes"), **BAYES)
    settings = SETTINGS | {"ridge": "auto", "direct": True, "shrinkage": 0}
    results = SpinnClassifier(search=search, **settings).fit(signal[0], signal[1] > 0).cv_results_
    stored = {0.016109805088324203, 0.005050794689506887}
    assert set(results["param_ridge"]) - ridges_of_paths(without_ray) == stored
    assert np.isclose(results["mean_test_score"], -0.35952572606058525).any()


def test_format_4_keeps_a_keras_model(released, signal, without_ray):
    search = RaySearch(storage_path=released("073c2ec", "keras"), space={"strength": [0.1, 0.3]})
    tuned = tune_model(build, *signal, search=search, validation_split=0.3, epochs=2)
    assert tuned.results["loss"].tolist() == pytest.approx([1.69644368, 1.62425601])
    assert tuned.model.get_weights()[-1] == pytest.approx([-0.12049145]) and without_ray == []


def test_format_5_keeps_the_trials_of_a_searcher(released, signal, without_ray):
    search = RaySearch(storage_path=released("db84a0a", "bayes"), **BAYES)
    settings = SETTINGS | {"ridge": "auto", "direct": True, "shrinkage": 0}
    results = SpinnClassifier(search=search, **settings).fit(signal[0], signal[1] > 0).cv_results_
    stored = {0.016109805088324203, 0.005050794689506887}
    assert set(results["param_ridge"]) - ridges_of_paths(without_ray) >= stored
    assert np.isclose(results["mean_test_score"], -0.35952573).any()


def test_format_5_keeps_the_folds_of_a_keras_model(released, signal, without_ray):
    search = RaySearch(storage_path=released("db84a0a", "keras"), space={"strength": [0.1, 0.3]})
    tuned = tune_model(build, *signal, search=search, cv=2, epochs=2)
    assert tuned.results["loss"].tolist() == pytest.approx([1.856594, 1.737311])
    assert tuned.results["standard_error"].tolist() == pytest.approx([0.398979, 0.38458], abs=1e-6)
    assert tuned.model.get_weights()[-1] == pytest.approx([-0.08450641]) and without_ray == []


@pytest.mark.parametrize("release", RELEASES)
def test_the_same_objective_keeps_its_paths(release, released, signal, without_ray):
    search = RaySearch(storage_path=released(release, "fit"))
    for _as_released_then_as_format_5 in range(2):
        model = SpinnRegressor(search=search, **SETTINGS | UPGRADE).fit(*signal)
        assert model.get_support(indices=True).tolist() == [0, 1]
        assert model.best_params_["strength"] == 0.15
        if release in RELEASES[2:]:
            assert model.best_score_ == pytest.approx(-0.053048, abs=1e-6)
        assert jobs(without_ray) == ["FinalFit"]
    stability_selection(model, *signal, n_subsamples=2, max_false=3)
    assert jobs(without_ray).count("Subsample") == 2


@pytest.mark.parametrize(
    "changes",
    [
        {},
        UPGRADE | {"direct": True},
        UPGRADE | {"shrinkage": 0.5},
        UPGRADE | {"preprocess": "auto"},
        UPGRADE | {"preprocess": "rank"},
    ],
    ids=["same call", "direct", "shrinkage", "both copies", "ranks"],
)
def test_another_objective_is_run_anew(changes, released, signal, without_ray):
    search = RaySearch(storage_path=released("bae5077", "fit"))
    model = SpinnRegressor(search=search, **SETTINGS | changes).fit(*signal)
    here = SpinnRegressor(**SETTINGS | changes).fit(*signal)
    np.testing.assert_equal(model.cv_results_, here.cv_results_)
    assert ridges_of_paths(without_ray) == {0.01}


@pytest.mark.parametrize("release", RELEASES)
def test_a_bayesian_search_keeps_its_trials_and_goes_on(release, released, signal, without_ray):
    search = RaySearch(storage_path=released(release, "bayes"), **BAYES)
    model = SpinnClassifier(search=search, **SETTINGS | UPGRADE | {"ridge": "auto"})
    model.fit(*(classes := (signal[0], signal[1] > 0)))
    usual = set(clone(model).set_params(search=None).fit(*classes).cv_results_["param_ridge"])
    assert ridges_of_paths(without_ray) == usual
    results = pd.DataFrame(model.cv_results_["params"]).assign(
        score=model.cv_results_["mean_test_score"]
    )
    kept = results["score"][np.isclose(results["ridge"], 0.0050508, atol=1e-7)]
    assert len(kept) == 2
    if release in RELEASES[2:]:
        assert kept.max() == pytest.approx(-0.238068, abs=1e-6)
    model.set_params(search=replace(search, n_trials=3)).fit(signal[0], signal[1] > 0)
    assert len(ridges_of_paths(without_ray) - usual) == 1


def test_the_same_bayesian_call_is_a_new_search(released, signal, without_ray):
    search = RaySearch(storage_path=released("bae5077", "bayes"), **BAYES)
    on_old, on_new = (
        SpinnClassifier(search=each, **SETTINGS | {"ridge": "auto"}).fit(signal[0], signal[1] > 0)
        for each in (search, RaySearch(**BAYES))
    )
    np.testing.assert_equal(on_old.cv_results_, on_new.cv_results_)


def test_a_default_search_keeps_the_paths_that_it_still_asks_for(released, signal, without_ray):
    search = RaySearch(storage_path=released("bae5077", "default"))
    same = SpinnRegressor(search=search, **DEFAULT).fit(*signal)
    np.testing.assert_equal(same.cv_results_, SpinnRegressor(**DEFAULT).fit(*signal).cv_results_)

    def kind(settings):
        widths = np.ravel(settings["hidden_units"]).tolist()
        return settings["start"], widths, settings["ridge"], settings["group_ratio"]

    without_ray.clear()
    model = SpinnRegressor(search=search, **DEFAULT | UPGRADE).fit(*signal)
    ran = [kind(config) for config in without_ray if config["job"] == "CrossValidation"]
    assert ("dense", [16], 0.003, 1) in map(kind, model.cv_results_["params"])
    assert ran and ("dense", [16], 0.003, 1) not in ran
    assert model.get_support()[:2].all()


def test_the_first_journal_of_all_is_readable(tmp_path):
    shutil.copy(Path(__file__).with_name("format_1.jsonl"), tmp_path / "journal.jsonl")
    (tmp_path / "search.json").write_text('{"format_version": 1, "fingerprints": {}}')
    with closing(SearchFolder(tmp_path, {}, {}, variant={})) as folder:
        (path,) = folder.outcomes.values()
    score = folder.decode(path.values[0], Score)
    assert score.candidate == Candidate(1.0, 0.01, (2,), 20.0, "relaxed", False, 0.0)
    assert (score.loss, score.size, score.agreement, score.outputs) == (0.5, 1.5, 0.75, ())


def keys_after(**changes):
    config = {"hidden_units": (8,), "start": "sparse", "members": 1} | changes
    entries = upgraded({"outcome": Outcome(Task(encode(config), "sparse"))})
    return [decode(entry["outcome"].task.key) for entry in entries]


def test_averages_and_ranks_never_count_and_no_old_trial_is_a_panel():
    assert [key["is_panel"] for key in keys_after()] == [False]
    assert keys_after(members=5) == keys_after(ranked=True) == keys_after(final_restart=0) == []


def test_an_old_lasso_counts_whatever_direct_says():
    assert [key["direct"] for key in keys_after(hidden_units=())] == [False, True]


def test_old_suggestions_of_a_kind_are_tried_again(signal, tmp_path, without_ray):
    search = RaySearch(storage_path=tmp_path, method="bayesian", n_trials=1)
    settings = DEFAULT | UPGRADE | {"strength": 0.3, "group_ratio": 1.0, "hidden_units": 8}
    model = SpinnRegressor(search=search, **settings).fit(*signal)
    journal = tmp_path / "journal.jsonl"
    old = [
        encode({"suggestion": {"kind": f"{kind}, 5 members", "ridge": 0.0123}})
        for kind in ("dense start, concavity 7.0", "sparse start, concavity 0.0")
    ]
    journal.write_text("\n".join([*old, journal.read_text()]))
    (tried,) = (
        each for each in model.fit(*signal).cv_results_["params"] if each["ridge"] == 0.0123
    )
    assert (tried["start"], tried["concavity"]) == ("sparse", 0)


def test_a_baseline_that_a_release_changes_does_not_close_its_folder(
    signal, tmp_path, without_ray, monkeypatch
):
    model = SpinnRegressor(search=RaySearch(storage_path=tmp_path), keep=[0], **SETTINGS | UPGRADE)
    analyse(model, *signal, nested=2)
    without_ray.clear()
    monkeypatch.setattr(lasso, "BARRING_STRENGTH", 2e9)
    analyse(model, *signal, nested=2)
    assert {config["strengths"] for config in without_ray} == {(2e9,)}
