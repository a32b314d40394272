import json
import pickle
import re
import socket
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, HyperBandScheduler
from ray.tune.search.optuna import OptunaSearch
from sklearn.base import clone

from spinn_keras import SpinnRegressor
from spinn_keras.cli.main import main
from spinn_tuning import RaySearch
from spinn_tuning.ray import launch
from spinn_tuning.ray.encoding import decode, encode
from spinn_tuning.ray.fingerprints import fingerprint
from spinn_tuning.ray.outcomes import Failure, Outcome, Task
from spinn_tuning.ray.search_folder import SearchFolder


def fit(signal, quick, folder, search=None, **changes):
    search = RaySearch(storage_path=folder, **(search or {}))
    return SpinnRegressor(search=search, **quick | changes).fit(*signal)


def test_a_finished_search_runs_nothing_again(signal, quick, tmp_path, without_ray):
    first = fit(signal, quick, tmp_path)
    without_ray.clear()
    again = fit(signal, quick, tmp_path, search={"n_workers": 7})
    assert without_ray == []
    np.testing.assert_equal(again.cv_results_, first.cv_results_)
    np.testing.assert_array_equal(again.predict(signal[0]), first.predict(signal[0]))


def test_another_search_is_refused(signal, quick, tmp_path, without_ray):
    X, y = signal
    fit(signal, quick, tmp_path)
    journal = (tmp_path / "journal.jsonl").read_bytes()
    other = X.copy()
    other[3, 4] += 1
    np.random.seed(1)  # With no `random_state`, the seed is drawn from this.
    for data, changes, difference in [
        ((other, y), {}, "features"),
        ((X, y + 1), {}, "targets"),
        (signal, {"ridge": [0.01, 0.1]}, "search space"),
        (signal, {"random_state": None}, "seed.*fixed `random_state`"),
        (signal, {"max_features": 1}, "max_features"),
        (signal, {"search": {"method": "random"}}, "method"),
        (signal, {"search": {"scheduler": "asha"}}, "scheduler"),
    ]:
        with pytest.raises(ValueError, match=f"holds another search.*{difference}"):
            fit(data, quick, tmp_path, **changes)
    assert (tmp_path / "journal.jsonl").read_bytes() == journal


def test_format_1_stays_readable_and_half_a_line_is_dropped(tmp_path):
    header = {"format_version": 1, "fingerprints": {"seed": fingerprint(3)}}
    assert fingerprint(3).startswith("4e07408562be")
    (tmp_path / "search.json").write_text(json.dumps(header))
    (tmp_path / "journal.jsonl").write_text(
        '{"suggestion": {"units": {"$tuple": [4]}}}\n'
        '{"outcome": {"$class": "Outcome", "cut": false, "failure": null, "losses": [0.5], '
        '"seconds": 2.0, "task": {"$class": "Task", "cohort": "all", "key": "{}"}, '
        '"values": ["1"]}}\n{"outco'
    )
    folder = SearchFolder(tmp_path, {"seed": 3, "added since": 1}, {"added since": 1})
    assert folder.suggestions == [{"units": (4,)}]
    assert folder.outcomes == {"{}": Outcome(Task("{}", "all"), [0.5], ["1"], seconds=2.0)}
    folder.add_suggestion({"units": (8,)})
    folder.close()
    folder = SearchFolder(tmp_path, {"seed": 3}, {"added since": 1})
    assert len(folder.suggestions) == 2
    folder.close()


def test_a_setting_that_one_side_lacks_is_compared_with_its_default(tmp_path):
    defaults = {"ties": "breslow"}
    for name, stored, same, other in [
        ("added", {}, {"ties": "breslow", "gaps": None}, [{"ties": "efron"}, {"gaps": 1}]),
        ("left out", {"ties": "efron"}, {"ties": "efron"}, [{}]),
    ]:
        with closing(SearchFolder(tmp_path / name, stored, defaults)) as folder:
            folder.add_outcome(Outcome(Task("{}", "all")))
        for identity in other:
            with pytest.raises(ValueError, match=r"differs in: (ties|gaps)\."):
                SearchFolder(tmp_path / name, identity, defaults)
        with closing(SearchFolder(tmp_path / name, same, defaults)) as folder:
            assert list(folder.outcomes) == ["{}"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"preprocess": "none"}, {"preprocess": "rank"}),
        ({"max_features": 3}, {"panel_size": 3}),
        ({"direct": True}, {"direct": False}),
        ({"shrinkage": 0}, {"shrinkage": 0.5}),
    ],
)
def test_another_objective_shares_the_folder_but_no_trial_and_no_time(
    first, second, signal, quick, tmp_path, without_ray
):
    quick = quick | {"strength": 0.3}
    search = {"time_budget": 0}
    fit(signal, quick, tmp_path, search, **first)
    without_ray.clear()
    other = fit(signal, quick, tmp_path, search, **second)
    assert len(without_ray) == 2
    here = SpinnRegressor(**quick | second).fit(*signal)
    np.testing.assert_equal(other.cv_results_, here.cv_results_)
    fit(signal, quick, tmp_path, search, **first)
    assert len(without_ray) == 2


def test_a_longer_list_of_shrinkages_runs_only_the_new_one(signal, quick, tmp_path, without_ray):
    fit(signal, quick, tmp_path, shrinkage=0)
    without_ray.clear()
    fit(signal, quick, tmp_path, shrinkage=[0, 0.5])
    assert [each["shrinkage"] for each in without_ray if each["job"] == "CrossValidation"] == [0.5]


def test_a_searcher_starts_afresh_when_shrinkage_is_freed(signal, quick, tmp_path, without_ray):
    quick, search = (
        quick | {"strength": 0.3, "ridge": "auto"},
        {"method": "bayesian", "n_trials": 3},
    )
    # The default search adds its own two.
    for shrinkage, n_values in [(0, 1), ("auto", 3 + 2)]:
        results = fit(signal, quick, tmp_path, search, shrinkage=shrinkage).cv_results_
        assert len(set(results["param_shrinkage"])) == n_values


def test_trials_that_recorded_no_norms_give_no_path(signal, quick, tmp_path, without_ray):
    whole = fit(signal, quick, tmp_path, strength=0.3)
    journal = tmp_path / "journal.jsonl"
    journal.write_text(re.sub(r', \\"norms\\": \{.*?\]\}\]\}', "", journal.read_text()))
    resumed = fit(signal, quick, tmp_path, strength=0.3)
    assert resumed.best_score_ == whole.best_score_ and not hasattr(resumed, "path_")


@pytest.mark.parametrize(
    ("old", "new"), [("n_features", "lost"), ("Solution", "Other"), ("k05VTVBZ", "AAAAAAAA")]
)
def test_an_unreadable_result_is_called_damage(old, new, signal, quick, tmp_path, without_ray):
    fit(signal, quick, tmp_path, strength=0.3)
    journal = tmp_path / "journal.jsonl"
    journal.write_text(journal.read_text().replace(old, new))
    with pytest.raises(ValueError, match="is damaged"):
        fit(signal, quick, tmp_path, strength=0.3)


def test_a_folder_without_a_finished_trial_is_free(tmp_path):
    for seed in (1, 2):
        folder = SearchFolder(tmp_path, {"seed": seed}, {})
        assert folder.suggestions == []
        folder.add_suggestion({"ridge": 0.1})
        folder.close()


def test_unfit_folders_are_refused(tmp_path):
    folder = SearchFolder(tmp_path / "search", {}, {})
    folder.add_outcome(Outcome(Task("{}", "all")))
    with pytest.raises(OSError, match="Another search is running"):
        SearchFolder(tmp_path / "search", {}, {})
    folder.close()
    with pytest.raises(FileExistsError, match="not a search folder"):
        SearchFolder(tmp_path, {}, {})
    for header, message in [('{"format_version": 99}', "Upgrade"), ("{", "damaged")]:
        (tmp_path / "search" / "search.json").write_text(header)
        with pytest.raises(ValueError, match=message):
            SearchFolder(tmp_path / "search", {}, {})


def test_encoding_is_exact():
    value = {"a": (1, [2.5, None]), "b": np.float32([[0.1, np.nan]]), "c": 0.1 + 0.2}
    back = decode(encode(value))
    np.testing.assert_equal(back, value)
    assert (type(back["a"]), type(back["a"][1]), back["b"].dtype) == (tuple, list, np.float32)
    with pytest.raises(ValueError, match="A searched value must be"):
        encode({"activation": np.tanh})
    with pytest.raises(ValueError, match="keys of a searched dict must be strings"):
        encode({"class_weight": {0: 1.0}})


def test_fingerprints_see_ranges_schedulers_and_closures():
    def builder(width):
        return lambda config: width

    for make in (lambda n: tune.loguniform(1, n), lambda n: ASHAScheduler(max_t=n), builder):
        assert fingerprint(make(10)) == fingerprint(make(10)) != fingerprint(make(20))
    assert fingerprint(tune.uniform(1, 2)) != fingerprint(tune.loguniform(1, 2))


def test_a_search_survives_clone_and_pickle(signal, quick, without_ray):
    search = RaySearch(space={"ridge": tune.loguniform(0.01, 0.1)}, n_trials=1)
    model = clone(SpinnRegressor(search=search, **quick | {"ridge": "auto"})).fit(*signal)
    restored = pickle.loads(pickle.dumps(model))
    assert restored.search.n_trials == 1
    np.testing.assert_array_equal(restored.predict(signal[0]), model.predict(signal[0]))


@pytest.mark.parametrize(
    "setting",
    [
        {"method": "annealing"},
        {"scheduler": "hyperband"},
        {"scheduler": HyperBandScheduler()},
        {"callbacks": [print]},
        {"n_trials": 0},
        {"time_budget": -1},
        {"cpus_per_trial": 0.5},
        {"storage_path": "s3://bucket/trials"},
        {"space": [1, 2]},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=f"`{next(iter(setting))}` must be"):
        RaySearch(**setting)


@pytest.mark.parametrize(
    "setting",
    [
        {"scheduler": ASHAScheduler(metric="accuracy", mode="max")},
        {"scheduler": ASHAScheduler(mode="max")},
        {"method": OptunaSearch(metric="accuracy", mode="max")},
    ],
)
def test_another_goal_is_refused_before_any_trial(setting, signal, quick):
    with pytest.raises(ValueError, match=f'`{next(iter(setting))}` must be one for metric="loss"'):
        SpinnRegressor(search=RaySearch(**setting), **quick).fit(*signal)


def test_a_wrong_address_fails_before_ray_starts(signal, quick):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for given, error, message in [
            (address, ConnectionError, f"No Ray cluster answers at {address}"),
            (f"ray://{address}", ValueError, "ray job submit"),
            ("127.0.0.1", ValueError, "HOST:PORT"),
        ]:
            with pytest.raises(error, match=message):
                SpinnRegressor(search=RaySearch(address=given), **quick).fit(*signal)


def test_a_missing_extra_gets_one_line(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["tune", "data.csv", "--target", "y", "--out", "run"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "spinn-keras[tune]" in line


def test_windows_gets_one_line(monkeypatch, capsys):
    monkeypatch.setattr("spinn_tuning.ray.sys", SimpleNamespace(platform="win32"))
    assert main(["tune", "data.csv", "--target", "y", "--out", "run"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "Linux or macOS" in line


def test_a_librarys_error_in_a_trial_gets_one_line(monkeypatch, capsys):
    def run(options, search):
        raise Failure("ResourceExhaustedError", "out of memory", "Traceback").exception()

    monkeypatch.setattr("spinn_keras.cli.fit.run", run)
    assert main(["tune", "data.csv", "--target", "y", "--out", "run"]) == 1
    assert capsys.readouterr().err == "spinn: error: ResourceExhaustedError: out of memory\n"


def test_ray_is_kept_from_uploading_the_working_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_RUNTIME_ENV_HOOK", "platform.hook")
    for address in (None, "auto"):
        plan = launch.plan_launch(RaySearch(address=address))
        environment = launch.driver_environment(plan, str(tmp_path))
        assert environment["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
        assert ("RAY_RUNTIME_ENV_HOOK" in environment) == (address is not None)
