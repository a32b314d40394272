"""Search folders of format 1, as the two releases wrote them. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest

from spinn_keras import SpinnClassifier, SpinnRegressor, stability_selection
from spinn_tuning import RaySearch

RELEASES = ["2e86c3d", "1a6174e"]


@pytest.fixture
def settings(quick):
    return quick | {"n_restarts": 1, "strength": [0.3, 0.15]}


def copy(release, name, tmp_path):
    return shutil.copytree(Path(__file__).with_name("released") / release / name, tmp_path / name)


@pytest.mark.parametrize("release", RELEASES)
def test_a_grid_keeps_its_trials_and_goes_on(release, signal, settings, tmp_path, without_ray):
    folder = copy(release, "fit", tmp_path)
    journal = (folder / "journal.jsonl").read_text()
    model = SpinnRegressor(search=RaySearch(storage_path=folder), **settings).fit(*signal)
    assert without_ray == [] and model.get_support()[:2].all()
    assert json.loads((folder / "search.json").read_text())["format_version"] == 3
    if release == RELEASES[1]:
        stable = stability_selection(model, *signal, n_subsamples=2, max_false=3)
        assert without_ray == [] and stable.frequencies.max() == 1
    model.set_params(n_restarts=2).fit(*signal)
    assert [config["final_restart"] for config in without_ray] == [1]
    assert (folder / "journal.jsonl").read_text().startswith(journal)


@pytest.mark.parametrize("release", RELEASES)
def test_a_bayesian_search_keeps_its_trials(release, signal, settings, tmp_path, without_ray):
    folder = copy(release, "bayes", tmp_path)
    search = RaySearch(storage_path=folder, method="bayesian", scheduler="asha", n_trials=2)
    model = SpinnClassifier(search=search, **settings | {"ridge": "auto"})
    assert len(set(model.fit(signal[0], signal[1] > 0).cv_results_["param_ridge"])) == 2
    assert without_ray == []
