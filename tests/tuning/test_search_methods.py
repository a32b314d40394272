"""Which trials each method runs. A formula stands in for the model where it can."""

import math
import re
import tempfile
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from ray import tune
from ray.tune.search import ConcurrencyLimiter
from ray.tune.search.optuna import OptunaSearch
from sklearn.exceptions import FitFailedWarning
from tqdm import tqdm

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.search import cross_validation
from spinn_tuning import RaySearch
from spinn_tuning.ray import executor, worker
from spinn_tuning.ray.encoding import decode
from spinn_tuning.ray.methods import explore
from spinn_tuning.ray.session import Session
from spinn_tuning.ray.trials import Trials, Workload

SPACE = {"ridge": tune.loguniform(1e-4, 1), "ratio": tune.uniform(0, 1), "fixed": (3, 2)}


def bowl(config, report):
    loss = (math.log10(config["ridge"]) + 1) ** 2 + (config["ratio"] - 0.2) ** 2
    report({"loss": loss}, loss, value=0)


def search_bowl(space=SPACE, run=bowl, **settings):
    search = RaySearch(**settings)
    with Session(search, tqdm(total=0, disable=True)) as session:
        running = Trials(session, "", search, Workload(run, {}), space)
        outcomes = explore(running, space, seed=0)
    return [(decode(each.task.key), each.losses[0]) for each in outcomes if each.losses]


@pytest.mark.parametrize(
    ("method", "worst"), [("random", 0.3), ("bayesian", 0.05), ("nelder-mead", 0.01)]
)
def test_a_method_finds_the_minimum_whatever_trial_ends_first(
    method, worst, without_ray, mock_tuner
):
    found = search_bowl(method=method, n_trials=40)
    assert min(loss for _, loss in found) < worst
    assert len(found) <= 40
    assert all(config["fixed"] == (3, 2) and 0 <= config["ratio"] <= 1 for config, _ in found)
    mock_tuner.at_once = 3
    assert search_bowl(method=method, n_trials=40) == found


@pytest.mark.parametrize("method", ["random", "bayesian", "nelder-mead"])
def test_a_resumed_search_ends_as_an_unbroken_one(method, tmp_path, without_ray):
    unbroken = search_bowl(method=method, n_trials=18)
    without_ray.clear()
    search_bowl(method=method, n_trials=13, storage_path=tmp_path)
    assert search_bowl(method=method, n_trials=18, storage_path=tmp_path) == unbroken
    assert len(without_ray) == len(unbroken)


def test_a_searcher_without_a_seed_keeps_its_earlier_trials(tmp_path, without_ray):
    searcher = ConcurrencyLimiter(OptunaSearch(), max_concurrent=2)
    first = search_bowl(method=searcher, n_trials=5, storage_path=tmp_path)
    assert search_bowl(method=searcher, n_trials=8, storage_path=tmp_path)[:5] == first
    assert len(without_ray) == 8


def test_a_trial_that_loses_its_worker_starts_afresh_and_is_given_up_after_four_attempts(
    tmp_path, without_ray
):
    def fragile(config, report):
        report({"loss": 9.0}, 9.0)
        tempfile.mkdtemp(dir=tmp_path)
        if config["ratio"] == 1 or len(list(tmp_path.iterdir())) < 3:
            raise MemoryError
        bowl(config, report)

    search = RaySearch()
    with Session(search, tqdm(total=0, disable=True)) as session:
        space = {"ridge": 0.1, "ratio": [0.2, 1]}
        trials = Trials(session, "", search, Workload(fragile, {}), space)
        mended, lost = explore(trials, space, seed=0)
    assert mended.losses == [9, 0] and len(without_ray) == 3 + 4
    with pytest.raises(RuntimeError, match="lost its worker 4 times: out of memory"):
        raise lost.failure.exception()


def test_a_grid_takes_every_notation_for_choices_and_refuses_a_range(without_ray):
    space = {"ridge": tune.grid_search([0.1, 1]), "ratio": [0, 1], "a": {"b": tune.choice("xyz")}}
    assert len(search_bowl(space)) == 12
    assert len(search_bowl(space, n_trials=5)) == 5
    with pytest.raises(ValueError, match="not a range, for: ridge, ratio"):
        search_bowl(method="grid")


@pytest.mark.parametrize("method", ["bayesian", "nelder-mead"])
def test_a_searcher_fills_nested_entries_and_takes_a_chosen_dict_whole(method, without_ray):
    rules = [{"name": "sgd", "momentum": 0.9}, {"name": "adam", "beta": 0.5}]
    space = {**SPACE, "fit": {"rule": rules, "rate": tune.uniform(1, 2), "steps": [[1, 2]]}}
    fits = [config["fit"] for config, _ in search_bowl(space, method=method, n_trials=10)]
    assert {fit["rule"]["name"] for fit in fits} == {"sgd", "adam"}
    assert all(fit["rule"] in rules and fit["steps"] == [1, 2] for fit in fits)
    assert len({fit["rate"] for fit in fits}) > 2


@pytest.mark.parametrize(
    ("watcher", "reported"),
    [
        ({}, [3, 6, 7]),
        ({"scheduler": "asha"}, [1, 2, 3, 4, 5, 6, 7]),
        ({"callbacks": [tune.Callback()]}, [1, 2, 3, 4, 5, 6, 7]),
        ({"time_budget": 1e6}, [1, 2, 3, 4, 5, 6, 7]),
    ],
)
def test_steps_that_nothing_watches_are_reported_together_and_all_kept(
    watcher, reported, without_ray, mock_tuner, monkeypatch
):
    steps, heard, hear = list(range(1, 8)), [], mock_tuner.report

    def two_seconds_a_step(config, report):
        for step in steps:
            worker.time.now += 2
            report({"loss": step}, step, value=step)

    monkeypatch.setattr(worker, "time", SimpleNamespace(now=0, monotonic=lambda: worker.time.now))
    monkeypatch.setattr(mock_tuner, "report", lambda s, r: (heard.append(r["loss"]), hear(s, r)))
    search = RaySearch(**watcher)
    with Session(search, tqdm(total=0, disable=True)) as session:
        (outcome,) = Trials(session, "", search, Workload(two_seconds_a_step, {}), {}).tune([{}])
    assert heard == reported
    assert outcome.losses == list(map(int, outcome.values)) == steps


def test_nelder_mead_moves_a_simplex_for_each_name(without_ray):
    found = search_bowl({**SPACE, "name": ["a", "b"]}, method="nelder-mead", n_trials=10)
    assert [config["name"] for config, _ in found] == ["a", "b"] * 5


@pytest.mark.parametrize("method", ["random", "bayesian"])
def test_a_spent_budget_leaves_one_trial_and_more_budget_goes_on(method, tmp_path, without_ray):
    settings = {"method": method, "n_trials": 9, "storage_path": tmp_path}
    first = search_bowl(time_budget=0, **settings)
    assert len(first) == 1
    assert search_bowl(time_budget=0, **settings) == first
    assert len(search_bowl(time_budget=1e6, **settings)) == len(without_ray) == 9


@pytest.mark.parametrize("method", ["random", "bayesian", "nelder-mead"])
def test_methods_respect_the_estimators_settings(method, signal, quick, without_ray):
    settings = quick | {"ridge": "auto", "group_ratio": [0.5, 1.0], "strength": [0.1, 0.3]}
    settings |= {"direct": False, "shrinkage": 0.3}
    search = RaySearch(method=method, n_trials=3)
    results = SpinnRegressor(search=search, **settings).fit(*signal).cv_results_
    assert len(set(results["param_ridge"])) > 1
    assert set(results["param_group_ratio"]) <= {0.5, 1.0}
    assert set(results["param_strength"]) == {0.1, 0.3}
    assert set(results["param_hidden_units"]) == {8}
    assert set(results["param_start"]) == {"sparse"}
    assert set(results["param_shrinkage"]) == {0.3} and set(results["param_direct"]) == {False}


def tried(signal, search, **settings):
    model = SpinnRegressor(search=search, strength=0.3, cv=2, n_restarts=1, random_state=0)
    return pd.DataFrame(model.set_params(**settings).fit(*signal).cv_results_["params"])


@pytest.mark.parametrize("method", ["random", "bayesian", "nelder-mead"])
def test_a_method_adds_every_kind_of_model_to_the_default_search(
    method, signal, without_ray, monkeypatch
):
    def level(problem, candidate):
        yield cross_validation.Score(candidate, 0.3, (1, 1), (), (1, 1), 1, (True, True), 1)

    monkeypatch.setattr(cross_validation, "score_candidate", level)
    usual, found = tried(signal, None), tried(signal, RaySearch(method=method, n_trials=42))
    assert found[: len(usual)].values.tolist() == usual.values.tolist()
    found = found[len(usual) :]
    is_linear = found["hidden_units"] == ()
    assert set(found["start"][is_linear]) == {"sparse", "relaxed"}
    assert set(found["start"][~is_linear]) == {"dense", "relaxed"}
    assert (found["ridge"] == 0).equals(is_linear)
    assert found["shrinkage"].nunique() > 1 and found["direct"][is_linear].all()
    assert set(found["direct"][~is_linear]) == {True, False}


def test_a_space_may_hold_direct_and_shrinkage(signal, without_ray):
    search = RaySearch(space={"direct": [True, False], "shrinkage": [0.0, 0.5]})
    found = tried(signal, search, concavity=0)
    assert len(found.groupby(["direct", "shrinkage"])) == 4
    # As on the estimator, a model with no direct path has hidden units.
    assert set(found["direct"][found["hidden_units"] == ()]) == {True}


def test_widths_in_a_space_give_the_candidates_of_widths_on_the_estimator(signal, without_ray):
    widths = {"hidden_units": [(), (4,)]}
    fixed = {"concavity": 0, "direct": True, "group_ratio": 1}
    on_ray = tried(signal, RaySearch(space=widths), **fixed)
    here = tried(signal, None, **fixed, **widths)
    # The default search goes on to a second round.
    assert set(on_ray.itertuples(index=False)) <= set(here.itertuples(index=False))
    assert Counter(on_ray["hidden_units"]) == {(): 2, 4: 3}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"ridge": [0.1, 1]}, "`ridge` is set on the estimator and in the search space"),
        ({"shrinkage": [0.1]}, "`shrinkage` is set on the estimator and in the search space"),
        ({"learning_rate": [0.1]}, "search space can hold"),
        ({"strength": [-1]}, "`strength` must be at least 0"),
        ({"strength": []}, "no value for `strength`"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(space, message, signal, quick, without_ray):
    with pytest.raises(ValueError, match=message):
        SpinnRegressor(search=RaySearch(space=space), **quick | {"shrinkage": 0}).fit(*signal)
    assert without_ray == []


def test_failed_trials_warn_and_if_all_fail_the_first_error_is_raised(
    signal, quick, without_ray, monkeypatch
):
    score_candidate = cross_validation.score_candidate

    def fragile(problem, candidate):
        if candidate.ridge > 0.05:
            raise FloatingPointError(f"diverged at ridge {candidate.ridge}")
        return score_candidate(problem, candidate)

    monkeypatch.setattr(cross_validation, "score_candidate", fragile)
    model = SpinnRegressor(search=RaySearch(), **quick | {"ridge": [0.1, 0.01]})
    with pytest.warns(FitFailedWarning, match=r"1 of the candidates failed.*ridge 0\.1"):
        model.fit(*signal)
    assert np.unique(model.cv_results_["param_ridge"]).tolist() == [0.01]
    with pytest.raises(FloatingPointError, match=r"ridge 0\.2"):
        model.set_params(ridge=[0.2, 0.3]).fit(*signal)


def test_the_default_search_is_the_one_in_process(without_ray):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 600))
    y = X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=90)
    settings = {"cv": 2, "n_restarts": 2, "random_state": 0}
    on_ray = SpinnRegressor(search=RaySearch(), **settings).fit(X, y)
    here = SpinnRegressor(**settings).fit(X, y)
    assert set(here.cv_results_["param_start"]) >= {"sparse", "dense"}
    assert on_ray.size_curve_.equals(here.size_curve_)
    np.testing.assert_equal(on_ray.cv_results_, here.cv_results_)
    np.testing.assert_array_equal(on_ray.predict(X), here.predict(X))


def path_lengths(model):
    return list(Counter(model.cv_results_["param_ridge"]).values())


# With no direct path to fall back on, the second ridge is far too strong.
LONG_PATHS = {"direct": False, "ridge": [0.01, 100.0, 0.02], "strength": np.geomspace(0.5, 0.1, 8)}


def test_asha_stops_a_poor_path(signal, quick, without_ray):
    search = RaySearch(scheduler="asha")
    model = SpinnRegressor(search=search, **quick | LONG_PATHS).fit(*signal)
    assert path_lengths(model)[:2] == [8, executor.GRACE_PERIOD]
    assert model.get_support()[:2].all()


def test_a_kind_of_model_that_asha_stops_altogether_gets_one_whole_path(signal, quick, without_ray):
    settings = quick | LONG_PATHS | {"ridge": 100.0, "hidden_units": [(), 8]}
    model = SpinnRegressor(search=RaySearch(scheduler="asha"), **settings).fit(*signal)
    assert Counter(model.cv_results_["param_hidden_units"]) == {(): 8, 8: 8}


class Tally(tune.Callback):
    def __init__(self):
        self.steps, self.unpicklable = Counter(), None

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.steps[trial.config["ridge"]] += 1
        self.unpicklable = (each for each in result)
        print("Loss:", result["loss"], *(name for name in result if "spinn" in name))


def test_callbacks_see_every_search_and_no_baseline(signal, quick, without_ray, capsys):
    tally, settings = Tally(), quick | {"ridge": [0.01, 0.02], "strength": [0.3, 0.2]}
    analyse(SpinnRegressor(search=RaySearch(callbacks=[tally]), **settings), *signal, nested=0)
    assert tally.steps == {0.01: 2, 0.02: 2}
    assert len(re.findall(r"Loss: [\d.]+\n", capsys.readouterr().out)) == 4


def test_a_searcher_with_its_own_space_meets_every_kind_and_listed_value(signal, without_ray):
    searcher = OptunaSearch({"ridge": tune.loguniform(0.01, 0.1)}, "loss", "min", seed=0)
    # Two linear kinds and two networks, with each ratio.
    search = RaySearch(method=searcher, n_trials=8)
    found = tried(signal, search, group_ratio=[0.5, 1.0], concavity=0)
    assert len(found.groupby(["hidden_units", "shrinkage", "group_ratio"], sort=False)) == 8
    assert found["ridge"].nunique() == 8
    with pytest.raises(ValueError, match="`ridge` is in the searcher's own space"):
        tried(signal, search, ridge=0.01)


def test_a_distribution_is_never_taken_for_a_grid(without_ray):
    rng = np.random.default_rng(0)
    drawn = {"ridge": tune.sample_from(lambda config: rng.uniform(0.1, 1)), "ratio": 0}
    assert len(search_bowl(drawn, n_trials=3)) == 3
    assert len(search_bowl({**drawn, "ratio": [0, 1]}, method="grid")) == 2
    for widths in [(tune.randint(2, 9), 4), [(4,), (tune.choice([2, 3]),)]]:
        with pytest.raises(ValueError, match="`widths` has a distribution inside"):
            search_bowl({**SPACE, "widths": widths})
