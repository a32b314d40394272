"""The benchmark problems. A name and a seed give a training set and a test set."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from spinn_keras import datasets

_TEST_ROWS = 2000
_PAPER = {
    "additive": datasets.make_additive,
    "complex": datasets.make_complex,
    "high-dimensional": datasets.make_high_dimensional,
}
REAL = ("riboflavin", "leukemia", "madelon")


class Split(NamedTuple):
    """A simulation's `y_test` is the true function, and its first `n_true` features matter."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    n_true: int | None = None
    classifies: bool = False


def make_split(problem: str, seed: int, data: Path) -> Split:
    """`problem` is one of `REAL`, or a simulation's name, n and p, as in `"complex 500 50"`."""
    if problem in REAL:
        X, y = read_real(problem, data)
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 5])
        return Split(X[train], y[train], X[test], y[test], None, problem != "riboflavin")
    name, n, p = (int(word) if word.isdecimal() else word for word in problem.split())
    if name in _PAPER:
        X, y, truth, support = _PAPER[name](n + _TEST_ROWS, p, random_state=seed)
        return Split(X[:n], y[:n], X[n:], truth[n:], int(support.sum()))
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + _TEST_ROWS, p))
    if name == "product":
        n_true, noise, truth = 2, 0.3, X[:, 0] * X[:, 1]
    elif name == "switch":
        X[:, 0] = X[:, 0] > 0
        n_true, noise, truth = 3, 0.7, (2 * X[:, 0] - 1) * X[:, 1] + X[:, 2]
    elif name == "modules":
        levels = rng.normal(size=(len(X), 3))
        X[:, :90] = 0.8 * X[:, :90] + 0.6 * levels.repeat(30, axis=1)
        n_true, noise, truth = 90, 0.5, levels[:, 0] * levels[:, 1] + np.cos(1.5 * levels[:, 2])
    else:
        n_true, noise = {"noise": 0, "4-pairs": 8, "6-pairs": 12}[name], 1.0
        truth = 10 * np.abs(X[:, 0:n_true:2] - X[:, 1:n_true:2]).sum(axis=1)
    return Split(X[:n], truth[:n] + noise * rng.normal(size=n), X[n:], truth[n:], n_true)


@cache
def read_real(name: str, data: Path) -> tuple[np.ndarray, np.ndarray]:
    if name == "leukemia":
        table = pd.read_csv(data / "leukemia_expression.tsv.gz", sep="\t", index_col=0).T
        clinical = pd.read_csv(data / "leukemia_clinical.csv", dtype=str)
        target = clinical.set_index(clinical.columns[0]).loc[table.index, "neg"]
    else:
        table = pd.read_csv(data / f"{name}.csv.gz")
        if name == "riboflavin":
            y = table.pop("log_riboflavin").to_numpy()
            return table.drop(columns="sample").to_numpy(), y
        target = table.pop("label")
    return table.to_numpy(float), pd.factorize(target, sort=True)[0]
