import json
import pickle
import socket
import sys

import numpy as np
import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, HyperBandScheduler
from sklearn.base import clone

from spinn_keras import SpinnRegressor
from spinn_keras.cli.main import main
from spinn_tuning import RaySearch
from spinn_tuning.encoding import decode, encode, fingerprint
from spinn_tuning.messages import Outcome, Task
from spinn_tuning.search_folder import SearchFolder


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
    header = {"format_version": 1, "fingerprints": {"seed": fingerprint(3), "retired": "0"}}
    assert fingerprint(3).startswith("4e07408562be")
    (tmp_path / "search.json").write_text(json.dumps(header))
    (tmp_path / "journal.jsonl").write_text(
        '{"suggestion": {"units": {"$tuple": [4]}}}\n'
        '{"outcome": {"$class": "Outcome", "cut": false, "failure": null, "losses": [0.5], '
        '"seconds": 2.0, "task": {"$class": "Task", "cohort": "all", "key": "{}"}, '
        '"values": ["1"]}}\n{"outco'
    )
    folder = SearchFolder(tmp_path, {"seed": 3, "added since": 1})
    assert folder.suggestions == [{"units": (4,)}]
    assert folder.outcomes == {"{}": Outcome(Task("{}", "all"), [0.5], ["1"], seconds=2.0)}
    folder.add_suggestion({"units": (8,)})
    folder.close()
    folder = SearchFolder(tmp_path, {"seed": 3})
    assert len(folder.suggestions) == 2
    folder.close()


def test_unfit_folders_are_refused(tmp_path):
    folder = SearchFolder(tmp_path / "search", {})
    folder.add_suggestion({})
    with pytest.raises(OSError, match="Another search is running"):
        SearchFolder(tmp_path / "search", {})
    folder.close()
    with pytest.raises(FileExistsError, match="not a search folder"):
        SearchFolder(tmp_path, {})
    for header, message in [('{"format_version": 99}', "Upgrade"), ("{", "damaged")]:
        (tmp_path / "search" / "search.json").write_text(header)
        with pytest.raises(ValueError, match=message):
            SearchFolder(tmp_path / "search", {})


def test_encoding_is_exact():
    value = {"a": (1, [2.5, None]), "b": np.float32([[0.1, np.nan]]), "c": 0.1 + 0.2}
    back = decode(encode(value))
    np.testing.assert_equal(back, value)
    assert (type(back["a"]), type(back["a"][1]), back["b"].dtype) == (tuple, list, np.float32)
    with pytest.raises(ValueError, match="A searched value must be"):
        encode({"activation": np.tanh})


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
        {"scheduler": ASHAScheduler(metric="accuracy", mode="max")},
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
