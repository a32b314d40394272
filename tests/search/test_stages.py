"""Out-of-fold outputs, and how a fit ends."""

import threading
import time

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.fitting.data import Data
from spinn_keras.search import cross_validation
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


def test_a_failed_fit_stops_its_lasso(signal, quick, monkeypatch):
    score, steps, begun = cross_validation.score_candidate, [], threading.Event()

    def failing(problem, candidate):
        if candidate.hidden_units:
            begun.wait(60)
            raise MemoryError("the network failed")
        first = next(score(problem, candidate))
        begun.set()
        for _ in range(3000):
            time.sleep(0.01)
            steps.append(first)
            yield first

    monkeypatch.setattr(cross_validation, "score_candidate", failing)
    # The jobs of a small table would take turns.
    monkeypatch.setattr("spinn_keras.search.study.Study.is_small", False)
    threads = set(threading.enumerate())
    with pytest.raises(MemoryError, match="the network failed"):
        analyse(SpinnRegressor(**quick, n_jobs=2), *signal, nested=0)
    left = [each.name for each in set(threading.enumerate()) - threads if not each.daemon]
    assert begun.is_set() and len(steps) < 3000 and not left


def test_a_whole_job_calls_the_fit_of_a_subclass(signal, quick):
    class Doubled(SpinnRegressor):
        def fit(self, X, y, sample_weight=None, groups=None):
            return super().fit(X, 2 * y, sample_weight, groups)

    model = Doubled(**quick, strength=0.1)
    found = analyse(model, *signal, nested=0).estimator.predict(signal[0])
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
