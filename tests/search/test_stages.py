"""Out-of-fold outputs, blends, and how a fit ends."""

import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from spinn_keras import SpinnClassifier, SpinnCox, SpinnRegressor, analyse
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.estimators.data import Data
from spinn_keras.families import FAMILIES
from spinn_keras.families.numbers import Numbers
from spinn_keras.search import cross_validation, stages
from spinn_keras.search.choice import Choice
from spinn_keras.search.cross_validation import score_candidate
from spinn_keras.search.refit import fit_restart
from spinn_keras.search.searches import Search, ThreadSearch
from spinn_keras.solver.network import Network, deepened
from spinn_keras.solver.sample import Sample


def staged(estimator, X, y):
    prepared = estimator.prepare(Data(X, y))
    with estimator.running() as runner:
        return prepared, estimator.fit_prepared(prepared, runner)


def test_a_score_keeps_what_a_fit_without_those_rows_predicts(signal, quick):
    lasso = lasso_like(SpinnRegressor(**quick, tol=1e-7)).set_params(strength=0.2)
    prepared, choice = staged(lasso, *signal)
    problem = prepared.problem
    X, y = problem.features.T.astype(float), problem.targets[0]
    for fold, (train, test) in enumerate(problem.folds):
        oracle = make_pipeline(StandardScaler(), Lasso(0.1 * y[train].std(), tol=1e-9))
        kept = Sample.of(problem, fold).in_target_units(choice.outputs[fold])[0]
        np.testing.assert_allclose(kept, oracle.fit(X[train], y[train]).predict(X[test]), atol=2e-3)


@pytest.mark.parametrize("kind", [SpinnRegressor, SpinnCox])
def test_a_blend_is_one_model_that_predicts_the_mean_of_its_parts(kind, signal, quick, monkeypatch):
    X, y = signal
    y = y if kind is SpinnRegressor else np.column_stack([np.exp(-y), np.arange(90) % 4 > 0])
    model = kind(**quick | {"hidden_units": [(), 8], "ridge": 0.05}, strength=0.05)

    def fit_choosing(parts, weights):
        def choose(scores, problem, rule):
            return Choice.blend(problem, [scores[part] for part in parts], weights)

        monkeypatch.setattr(stages, "choose", choose)
        choice = staged(model, X, y)[1]
        return choice, model.predict(X), model.get_support()

    linear, network = fit_choosing([0], [1]), fit_choosing([1], [1])
    assert linear[0].losses == pytest.approx(linear[0].lead.losses)
    choice, predictions, support = fit_choosing([0, 1], [1, 3])
    assert np.abs(linear[1] - network[1]).max() > 0.1
    np.testing.assert_allclose(predictions, 0.25 * linear[1] + 0.75 * network[1], atol=1e-4)
    np.testing.assert_allclose(model.model_(X)[:, 0], predictions, atol=1e-9)
    np.testing.assert_array_equal(support, linear[2] | network[2])
    assert model.best_params_["hidden_units"] == 8 and model.best_score_ == -np.mean(choice.losses)
    # The loss is convex, so a mean of outputs beats the mean of their losses.
    assert (
        np.mean(choice.losses) < np.mean(linear[0].losses) / 4 + np.mean(network[0].losses) * 0.75
    )


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_deepened_network_is_the_same_function(activation):
    rng = np.random.default_rng(0)
    X, kernel, bias = (np.float32(rng.normal(size=shape)) for shape in [(9, 3), (3, 2), 2])
    weights = deepened(Network(np.arange(3), [kernel, bias]), 6, activation).weights
    values = X @ weights[0] + weights[1]
    for layer in (2, 4):
        values = getattr(tf.nn, activation)(values).numpy() @ weights[layer] + weights[layer + 1]
    np.testing.assert_allclose(values, X @ kernel + bias, atol=1e-5)


def test_a_line_search_that_finds_no_step_has_not_converged(signal, quick, monkeypatch):
    class Misleading(Numbers):
        """Any move of the outputs costs more than its slope promises."""

        def row_losses(self, outputs, targets, weights):
            moved = tf.cast(tf.reduce_any(tf.abs(outputs) > 0), outputs.dtype)
            return super().row_losses(outputs, targets, weights) + 9 * moved

        def null_outputs(self, targets, shares):
            return np.zeros(1)

    monkeypatch.setitem(FAMILIES, "regression", Misleading())
    lasso = lasso_like(SpinnRegressor(**quick)).set_params(strength=0.1)
    with pytest.warns(ConvergenceWarning, match="line search found no step"):
        staged(lasso, *signal)
    assert not lasso.cv_results_["converged"].any()


@pytest.mark.parametrize(("kind", "favours_tails"), [(SpinnClassifier, True), (SpinnCox, False)])
def test_only_classes_favour_long_tails(kind, favours_tails, quick, monkeypatch):
    rng, calls = np.random.default_rng(0), []
    X = rng.normal(size=(70, 600))
    y = X[:, 0] > 0 if favours_tails else np.column_stack([np.exp(X[:, 0]), np.ones(70)])
    monkeypatch.setattr(Sample, "tail_factors", lambda s: calls.append(s) or s.problem.factors)
    model = kind(**quick | {"concavity": 0}, strength=1e3)
    staged(model, X, y)
    assert model.cv_results_["param_members"].max() > 1 and bool(calls) == favours_tails


def test_a_failed_fit_stops_its_lasso(signal, quick, monkeypatch):
    score, steps, begun = cross_validation.score_candidate, [], threading.Event()

    def failing(problem, candidate, map_folds):
        if candidate.hidden_units:
            begun.wait(60)
            raise MemoryError("the network failed")
        begun.set()
        for _ in range(3000):
            steps.extend(map_folds(time.sleep, [0.01]))
        yield from score(problem, candidate, map_folds)

    monkeypatch.setattr(cross_validation, "score_candidate", failing)
    threads = set(threading.enumerate())
    with pytest.raises(MemoryError, match="the network failed"):
        analyse(SpinnRegressor(**quick, n_jobs=2), *signal)
    left = [each.name for each in set(threading.enumerate()) - threads if not each.daemon]
    assert begun.is_set() and len(steps) < 3000 and not left


def test_a_whole_job_calls_the_fit_of_a_subclass(signal, quick):
    class Doubled(SpinnRegressor):
        def fit(self, X, y, sample_weight=None, groups=None):
            return super().fit(X, 2 * y, sample_weight, groups)

    model = Doubled(**quick, strength=0.1)
    found = analyse(model, *signal).estimator.predict(signal[0])
    np.testing.assert_array_equal(found, model.fit(*signal).predict(signal[0]))


def test_a_whole_job_opens_one_executor(signal, quick):
    names = []

    class Watched(ThreadSearch):
        def executor(self, progress):
            names.append("opened")
            return super().executor(progress)

        def explore(self, study, executor):
            names.append(study.name)
            return super().explore(study, executor)

    model = SpinnRegressor(**quick, strength=0.1, search=Watched(2))
    assert analyse(model, *signal, nested=2, stability=2).stability.n_subsamples == 2
    folds = [f"outer-{n}{part}" for n in (1, 2) for part in ("", "/lasso")]
    assert sorted(names) == ["", "lasso", "opened", *folds]


@pytest.mark.parametrize("base", [object, Search])
def test_a_search_with_only_open_gives_the_same_job(base, signal, quick):
    rows = []

    class Released(base):
        @contextmanager
        def open(self, problem, progress):
            rows.append(problem.n_rows)

            def score(candidates):
                return [step for each in candidates for step in score_candidate(problem, each)]

            yield SimpleNamespace(
                explore=lambda space: space.search(problem, score),
                refit=lambda restarts: [fit_restart(problem, each) for each in restarts],
            )

    model = SpinnRegressor(**quick, strength=0.1)
    own, given = (
        analyse(each, *signal, nested=2, stability=2)
        for each in (model, replace(model, search=Released()))
    )
    assert rows == [90, 45, 45] and own.evaluation == given.evaluation
    assert own.stability.frequencies.equals(given.stability.frequencies)
