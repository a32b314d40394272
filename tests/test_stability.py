import gc
import pickle
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from scipy.stats import norm
from sklearn.linear_model import Lasso

from spinn_keras import (
    SpinnClassifier,
    SpinnCox,
    SpinnPoisson,
    SpinnRegressor,
    plots,
    stability_selection,
)
from spinn_keras._utils.executor import Finished
from spinn_keras.analysis.sign_flips import flipped_z
from spinn_keras.analysis.stability import Stability
from spinn_keras.search import subsample
from spinn_keras.search.searches import ThreadSearch
from spinn_keras.search.subsample import select_units
from spinn_keras.solver.path import Path
from spinn_keras.solver.sample import Sample

# A half of these fits does not use their strength, so one will do.
CHEAP = {"strength": 0.1, "concavity": 0, "cv": 2, "n_restarts": 1}


class Recorder(ThreadSearch):
    """Keeps what it is asked to run, and answers with `answer` if there is one."""

    def __init__(self, answer=None):
        super().__init__(1)
        self.answer = answer

    @contextmanager
    def executor(self, progress):
        with super().executor(progress) as threads:
            yield SimpleNamespace(map=partial(self._map, threads), together=threads.together)

    def _map(self, threads, study, jobs):
        if study.name != "stability":
            return threads.map(study, jobs)
        self.problem, self.subsamples = study.problem, jobs
        if self.answer:
            return [Finished([self.answer(each.number)]) for each in jobs]
        finished = threads.map(study, jobs)
        self.selections = [each.result() for each in finished]
        return finished


@pytest.fixture
def fitted(quick):
    def fit(X, y, kind=SpinnRegressor, **changes):
        return kind(**quick | CHEAP | changes).fit(X, y)

    return fit


def test_it_selects_the_real_features_by_name_and_leaves_the_fit_alone(fitted, signal):
    X, y = signal
    X = pd.DataFrame(X[:, ::-1], columns=[f"gene {j}" for j in range(20)])
    fit = fitted(X, y, random_state=np.random.RandomState(0))
    before = pickle.dumps(fit)
    stable = stability_selection(fit, X, y, n_subsamples=8)
    assert stable.selected == ["gene 18", "gene 19"]
    assert (stable.n_subsamples, stable.n_per_subsample, stable.n_candidates) == (8, 3, 20)
    assert stable.bound == pytest.approx(0.9)
    assert stable.frequencies.is_monotonic_decreasing
    assert set(stable.frequencies.index) == set(X)
    assert stable.frequencies.sum() == pytest.approx(3)
    assert pickle.dumps(fit) == before
    with pytest.raises(ValueError, match="columns that the estimator was fitted on"):
        stability_selection(fit, X.iloc[:, ::-1], y)


def test_only_the_seed_changes_the_result(quick, signal):

    def frequencies(**changes):
        unfitted = SpinnRegressor(**quick | CHEAP | {"strength": 0.5} | changes)
        stable = stability_selection(unfitted, *signal, n_subsamples=4, n_per_subsample=4)
        assert not hasattr(unfitted, "n_features_in_")
        return stable.frequencies

    alone = frequencies(n_jobs=1)
    assert alone.equals(frequencies(n_jobs=3, max_features=3))
    assert not alone.equals(frequencies(random_state=1))


def test_a_dense_start_keeps_an_interaction_that_a_relaxed_one_misses(fitted):
    X = np.random.default_rng(1).uniform(-1, 1, size=(90, 20))
    y = X[:, 0] * X[:, 1]
    fits = (fitted(X, y, start=s, strength=0.03, concavity=20) for s in ("dense", "relaxed"))
    dense, relaxed = (
        stability_selection(f, X, y, n_subsamples=20, threshold=0.6, n_per_subsample=3)
        for f in fits
    )
    assert sorted(dense.selected) == ["x0", "x1"]
    assert not {"x0", "x1"} <= set(relaxed.selected)
    assert dense.frequencies.sum() <= 3 + 1e-9


def test_groups_and_categories_count_once_and_covariates_and_constants_never(fitted, signal):
    X, y = signal
    X[:, 19], X[:5, 1] = 1, np.nan
    X = pd.DataFrame(X).add_prefix("x")
    X.insert(0, "site", np.resize(["north", "south", "east"], 90))
    y = y + 2 * (X.site == "south")
    fit = fitted(X, y, groups=[["x1", "x5", "x6"]], keep="x0")
    stable = stability_selection(fit, X, y, n_subsamples=4, n_per_subsample=2)
    assert stable.n_candidates == 17
    assert stable.frequencies[:5].to_dict() == {"site": 1, "x1": 1, "x5": 1, "x6": 1, "x2": 0}
    assert set(stable.frequencies.index) == set(X) - {"x0"}


def test_a_linear_survival_model_on_sparse_data_shares_out_its_events(fitted, signal):
    X, risk = csr_array(signal[0]), signal[1]
    y = np.column_stack([np.exp(-risk), np.arange(90) % 3 == 0])
    search = Recorder()
    fit = fitted(X, y, SpinnCox, hidden_units=(), search=search)
    assert sorted(stability_selection(fit, X, y, n_subsamples=30).selected) == ["x0", "x1"]
    events = search.problem.targets[1]
    assert {events[half].sum() for pair in search.problem.folds for half in pair} == {15}


def test_a_half_sees_nothing_of_the_other_and_is_not_kept(fitted, signal):
    search = Recorder()
    fit = fitted(*signal, search=search)
    stability_selection(fit, *signal, n_subsamples=4, n_per_subsample=6)
    problem = search.problem
    assert not any(type(o) is Sample and o.problem is problem for o in gc.get_objects())
    targets = problem.targets.copy()
    targets[:, problem.folds[0][1]] = 50 * problem.features[7, problem.folds[0][1]]
    own, other = (select_units(replace(problem, targets=targets), s) for s in search.subsamples[:2])
    assert own == search.selections[0]
    assert other[0] == 7


def test_halves_are_complementary_and_keep_groups_and_share_out_a_rare_class(fitted, signal):
    X, _ = signal
    patients = np.arange(90) // 3
    X[:, 2] = patients
    y = np.where(np.isin(np.arange(90), [1, 4, 8, 11]), "ill", "well")
    search = Recorder(lambda number: ())
    fit = fitted(X, y, SpinnClassifier, search=search, strength=0.01, hidden_units=())
    stability_selection(fit, X, y, groups=patients.astype(str), sample_weight=patients < 28)
    problem = search.problem
    assert len({frozenset(half) for half, _ in problem.folds}) == 50
    for halves in problem.folds:
        assert sorted(np.concatenate(halves)) == list(range(84))
        assert [len(set(problem.features[2, half])) for half in halves] == [14, 14]
        assert [np.sum(problem.targets[0, half] == 0) for half in halves] == [2, 2]


def test_the_quota_follows_from_the_bound(fitted, signal):
    fit = fitted(*signal, search=Recorder(lambda number: (4,) if number % 5 < 3 else ()))
    stable = stability_selection(fit, *signal, threshold=0.6)
    assert (stable.n_per_subsample, stable.selected) == (2, ["x4"])
    assert stable.bound == pytest.approx(1)
    with pytest.warns(UserWarning, match="bound above `max_false`"):
        strict = stability_selection(fit, *signal, max_false=0.01)
    assert (strict.n_per_subsample, strict.bound, strict.selected) == (1, 0.1, [])
    assert "crowded out" in strict.assumptions
    lax = stability_selection(fit, *signal, max_false=1000)
    assert lax.n_per_subsample == 19
    assert "crowded out" not in lax.assumptions
    with pytest.raises(ValueError, match="fewer than the 20 features"):
        stability_selection(fit, *signal, n_per_subsample=20)
    with pytest.raises(ValueError, match="two rows, or groups of rows"):
        stability_selection(fit, *signal, groups=np.zeros(90))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimator", Lasso()),
        ("n_subsamples", 7),
        ("threshold", 0.5),
        ("threshold", 75),
        ("max_false", 0),
        ("n_per_subsample", 0),
    ],
)
def test_a_bad_argument_is_refused_before_any_fit(name, value):
    with pytest.raises(ValueError, match=f"`{name}` must be"):
        stability_selection(**{"estimator": SpinnRegressor(), name: value}, X=None, y=None)


def test_copies_pool_their_votes_and_crowd_out_nothing(fitted, signal):
    X, y = signal
    X[:, 17:] = X[:, [0]] + 0.02 * X[:, 17:]
    stable = stability_selection(fitted(X, y), X, y, n_subsamples=8, n_per_subsample=2)
    (centre,) = set(stable.selected) - {"x1"}
    assert len(stable.selected) == 2 and stable.cluster_frequencies[centre] == 1
    assert {centre, *stable.stand_ins[centre]} == {"x0", "x17", "x18", "x19"}
    assert stable.frequencies[centre] < 1 and stable.stand_ins["x1"] == []
    # One cluster of four, and sixteen single features.
    assert stable.bound == pytest.approx((0.4**2 + 16 * 0.1**2) / 0.5)


def test_halves_keep_copies_of_a_row_together(fitted, signal):
    X, y = np.tile(signal[0], (2, 1)), np.append(signal[1], signal[1] + 0.1)
    search = Recorder(lambda number: ())
    stability_selection(fitted(X, y, hidden_units=(), search=search), X, y, n_subsamples=6)
    for one, other in search.problem.folds:
        values = search.problem.features[0]
        assert len(one) == 90 and not set(values[one]) & set(values[other])


def test_halves_solve_the_model_of_the_fit(fitted, signal, monkeypatch):
    fit, seen = fitted(*signal, hidden_units=(), concavity=20, start="relaxed"), []
    monkeypatch.setattr(subsample, "Path", lambda *given: seen.append(given[1]) or Path(*given))
    stability_selection(fit, *signal, n_subsamples=2)
    assert [(each.concavity, each.start) for each in seen] == [(20, "relaxed")] * 2


def voted(fitted, X, y, votes, kind=SpinnRegressor, fdr=0.05, groups=None, **settings):
    """Every half chooses `votes`, so that only the tests decide."""
    search = Recorder(votes if callable(votes) else lambda number: votes)
    settings = {"hidden_units": (), "shrinkage": 0.8, "strength": 0.03} | settings
    fit = fitted(X, y, kind, search=search, **settings)
    return stability_selection(fit, X, y, n_subsamples=20, fdr=fdr, groups=groups)


@pytest.mark.parametrize("kind", [SpinnRegressor, SpinnClassifier, SpinnCox, SpinnPoisson])
def test_a_rate_keeps_out_the_proxies_that_every_half_chose(kind, fitted):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 20))
    signal = X[:, :4].sum(axis=1) / 2
    X[:, 4:7] = 0.8 * signal[:, None] + 0.6 * X[:, 4:7]
    y = {
        SpinnRegressor: signal + rng.normal(size=400),
        SpinnClassifier: 3 * signal > rng.logistic(size=400),
        SpinnCox: np.column_stack([rng.exponential(np.exp(-signal)), rng.random(400) < 0.8]),
        SpinnPoisson: rng.poisson(np.exp(1 + signal / 2)),
    }[kind]
    # x3 is real, but has fewer than a fifth of the votes.
    stable = voted(fitted, X, y, lambda half: (4, 5, 6, 19, 0, 1, 2, 3)[: 7 + (half < 3)], kind)
    assert stable.selected == ["x0", "x1", "x2"]
    assert set(stable.q_values) == {"x0", "x1", "x2", "x4", "x5", "x6", "x19"}
    assert stable.estimated_fdr == max(stable.q_values[name] for name in stable.selected)
    # The bound alone would allow 3.
    assert stable.n_per_subsample > 10


def test_a_rate_finds_products_bends_and_categories_but_not_what_a_covariate_explains(fitted):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 10))).add_prefix("x")
    X["x4"] += 0.8 * X.x3
    X["x5"] += 0.6 * X.x2**2
    X["site"] = np.resize(["north", "south", "east"], 300)
    y = X.x0 * X.x1 + X.x2**2 + X.x3 + (X.site == "south") + rng.normal(size=300) / 2
    X.loc[:5, "x0"] = np.nan
    stable = voted(fitted, X, y, (0, 1, 2, 4, 5, 10), keep="x3")
    assert stable.selected == ["x0", "x1", "x2", "site"]


@pytest.mark.parametrize("shape", [np.positive, np.square])
def test_a_rate_tells_a_real_feature_from_its_close_neighbours(shape, fitted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 10))
    X[:, 1:4] = 0.63 * X[:, :1] + 0.78 * X[:, 1:4]
    y = shape(X[:, 0]) + rng.normal(size=600)
    assert voted(fitted, X, y, (0, 1, 2, 3)).selected == ["x0"]
    # Nor does a neighbour pass where no half chose the real one.
    assert voted(fitted, X, y, (1, 2, 3)).selected == []


@pytest.mark.parametrize("n_groups", [8, 30])
def test_a_rate_does_not_take_the_rows_of_a_group_for_independent(n_groups, fitted):
    rng, groups = np.random.default_rng(0), np.arange(480) % n_groups
    values = rng.normal(size=(n_groups, 13))[groups] + rng.normal(size=(480, 13))
    X, y = values[:, 1:], 3 * rng.normal(size=n_groups)[groups] + values[:, 0]
    assert voted(fitted, X, y, tuple(range(12))).selected
    assert voted(fitted, X, y, tuple(range(12)), groups=groups).selected == []


def test_a_rate_selects_nothing_for_an_empty_fit_or_empty_halves(fitted, signal):
    with pytest.warns(UserWarning):
        of_empty_fit = voted(fitted, *signal, (0, 1), strength=1000)
    for stable in (of_empty_fit, voted(fitted, *signal, ())):
        assert (stable.selected, stable.q_values, stable.has_threshold) == ([], {}, False)


def test_the_plot_shows_a_rare_stable_feature_before_frequent_unstable_ones():
    frequencies = pd.Series({"proxy": 1.0, "noise": 0.5, "real": 0.3})
    stable = Stability(frequencies, 0.2, ["real"], 10, 2, 9, 0.2, "", fdr=0.2)
    ax = plots.stability(stable, top=2, ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["real", "proxy"]


@pytest.mark.parametrize("shift", [0.5, 1.0, 1.5])
def test_the_saddlepoint_is_close_to_flipping_every_sign(shift):
    parts = np.random.default_rng(1).normal(shift, size=16)
    sums = np.array(list(product([-1, 1], repeat=16))) @ parts
    exact = np.mean(np.abs(sums) >= abs(parts.sum()) - 1e-9)
    assert flipped_z(parts) == pytest.approx(norm.isf(exact / 2), abs=0.15)


def test_the_halves_of_a_network_on_many_features_keep_its_interaction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    y = 2 * X[:, 0] * X[:, 1] + 2 * abs(X[:, 2]) + rng.normal(size=300)
    many = {"hidden_units": 16, "concavity": 0, "shrinkage": 0.85, "start": "dense"}
    fit = SpinnRegressor(**many, direct=False, cv=3, n_restarts=1, random_state=0).fit(X, y)
    frequencies = stability_selection(fit, X, y, n_subsamples=10).frequencies
    assert frequencies[["x0", "x1"]].min() >= 0.8
