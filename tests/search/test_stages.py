"""Out-of-fold outputs, blends, and how a fit ends."""

import threading
import time

import numpy as np
import pytest
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from spinn_keras import SpinnCox, SpinnRegressor, analyse
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.families import FAMILIES
from spinn_keras.families.numbers import Numbers
from spinn_keras.fitting.data import Data
from spinn_keras.search import cross_validation, selection
from spinn_keras.search.searches import ThreadSearch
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
    model = kind(**quick, strength=0.05, prefer="prediction")
    monkeypatch.setattr("spinn_keras.search.choice.blend_shares", lambda _: np.array([0.25, 0.75]))

    def fit_choosing(place):
        monkeypatch.setattr(selection, "by_rule", lambda choices, rule: choices[place])
        choice = staged(model, X, y)[1]
        return choice, model.predict(X), model.get_support()

    network, heads, (choice, predictions, support) = map(fit_choosing, range(3))
    assert np.abs(heads[1] - network[1]).max() > 0.1
    mean = np.dot(choice.shares, [network[1], heads[1]])
    np.testing.assert_allclose(predictions, mean, atol=1e-4)
    np.testing.assert_allclose(model.model_(X)[:, 0], predictions, atol=1e-9)
    np.testing.assert_array_equal(support, heads[2] | network[2])
    assert list(model.parts_) == ["network", "linear", "wide"]
    assert model.best_score_ == model.cv_results_["mean_test_score"][model.best_index_]
    # The loss is convex, so a mean of outputs beats the mean of their losses.
    assert -model.best_score_ < np.dot(choice.shares, [network[0].loss, heads[0].loss])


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
