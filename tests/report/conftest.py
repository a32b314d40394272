"""A few fits that all the tests of plots and pages share. All have one shape."""

import copy
import fcntl
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from spinn_keras import SpinnClassifier, SpinnCox, SpinnRegressor
from spinn_keras.analysis.stability import Stability

NAMES = ["<script>alert(1)</script>", "_under", "$x^$", "年齢", "long_" * 20 + "end"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="session")
def fit(tmp_path_factory, worker_id):
    """Fits once for all of pytest's workers."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent

    def once(name, estimator, X, y):
        with open(folder / f"{name}.pickle", "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if saved := file.read():
                return pickle.loads(saved)
            pickle.dump(estimator.fit(X, y), file)
            return estimator

    return once


@pytest.fixture(scope="session")
def table():
    """Awkward names, a categorical column and gaps. Only the second and third interact."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(90, 9)), columns=[*NAMES, "age", "n1", "n2", "n3"])
    X["site"] = pd.Categorical(rng.choice(["_a", "$b$", "c"], 90))
    first, second, third, fourth, fifth = X[NAMES].to_numpy().T
    y = 3 * first + second + third + 1.5 * second * third + fourth + fifth + 3 * (X.site == "c")
    X.loc[:2, "age"] = np.nan
    return X, (y + 0.1 * rng.normal(size=90)).rename("yield")


@pytest.fixture(scope="session")
def regressor(fit, table, quick):
    settings = {**quick, "group_ratio": [0.5, 1.0], "keep": ["age"]}
    return fit("regressor", SpinnRegressor(**settings), *table)


@pytest.fixture(scope="session")
def linear_classifier(fit, table, quick):
    """Three classes, no hidden layer and one strength."""
    X, y = table
    classes = np.array(["_low", "$mid$", "high"])[pd.qcut(y, 3, labels=False)]
    settings = {**quick, "hidden_units": (), "strength": 0.03, "concavity": 0.0}
    return fit("classifier", SpinnClassifier(**settings), X, classes)


@pytest.fixture(scope="session")
def two_targets(fit, table, quick):
    """Linear, in very different units, and with 0 among its strengths."""
    X, y = table
    settings = {**quick, "hidden_units": (), "strength": [0.0, 0.01, 0.1]}
    targets = pd.DataFrame({"grams": 1000 * y, "metres": X["n1"] - X[NAMES[0]]})
    return fit("two_targets", SpinnRegressor(**settings), X, targets)


@pytest.fixture(scope="session")
def empty(table, quick):
    with pytest.warns(UserWarning, match="empty model|no feature"):
        return SpinnRegressor(**quick, strength=1000.0).fit(*table)


@pytest.fixture(scope="session")
def cox(fit, table, quick):
    X, y = table
    rng = np.random.default_rng(1)
    outcome = pd.DataFrame({"time": rng.exponential(np.exp(-y / 3)), "event": rng.random(90) < 0.8})
    return fit("cox", SpinnCox(**{**quick, "hidden_units": ()}, strength=0.05), X, outcome)


@pytest.fixture(scope="session")
def old(regressor):
    """It lacks what a run folder of the first format lacks."""
    old = copy.copy(regressor)
    del old.path_
    old.predictor_ = replace(old.predictor_, means=None, scales=None)
    return old


@pytest.fixture(scope="session")
def stability():
    frequencies = pd.Series([0.98, 0.8, 0.4, 0.0], index=[NAMES[0], "<i>absent", NAMES[2], "n2"])
    return Stability(frequencies, 0.75, list(frequencies.index[:2]), 100, 2, 9, 0.89, "It assumes.")
