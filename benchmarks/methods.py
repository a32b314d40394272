"""Every method by name, and the figures that one fit of it gives."""

import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from problems import Split, make_split

import spinn_keras

_PAPER: dict[str, Any] = {"direct": False, "shrinkage": 0, "concavity": 0, "preprocess": "none"}
_PAPER |= {"average": False, "selection": "best"}


def network(split: Split, seed: int, **settings: Any) -> peers.Fit:
    kind = spinn_keras.SpinnClassifier if split.classifies else spinn_keras.SpinnRegressor
    model = kind(random_state=seed, verbose=0, **settings).fit(split.X, split.y)
    extras = {}
    if split.n_true and settings.get("preprocess") == "none":
        inputs, kernel = model.predictor_.inputs, model.predictor_.weights[0]
        norms = np.linalg.norm(kernel, axis=1) * split.X[:, inputs].std(axis=0)
        extras["relevant_norm"] = norms[inputs < split.n_true].sum()
        extras["irrelevant_norm"] = norms[inputs >= split.n_true].sum()
    return peers.Fit(model.predict(split.X_test), model.get_support(), extras)


METHODS = {
    "default": network,
    "default, common scale": partial(network, scale="common"),
    "paper's penalty": partial(network, **_PAPER, hidden_units=8, group_ratio=0.9),
    "sparse group lasso": partial(network, **_PAPER, hidden_units=3, group_ratio=[0.5, 0.9]),
    "lasso only": partial(network, **_PAPER, hidden_units=3, group_ratio=0),
    "group lasso only": partial(network, **_PAPER, hidden_units=3, group_ratio=1),
    "ridge-only network": peers.ridge_network,
    "SpAM": peers.spam,
    "lasso": peers.lasso,
    "lasso, common scale": partial(peers.lasso, unit_variance=False),
    "random forest": peers.random_forest,
    "boosted trees": peers.boosted_trees,
    "LassoNet": peers.lassonet,
    "oracle network": peers.oracle_network,
    "oracle additive": peers.oracle_additive,
    "oracle multivariate": peers.oracle_multivariate,
}


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    """`error` is the error rate, or the MSE: in a simulation, against the true function."""
    split = make_split(problem, seed, data)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        fit = METHODS[method](split, seed)
    seconds = time.perf_counter() - began
    misses = fit.predictions.astype(float) - split.y_test
    figures = {"error": np.mean(misses**2), "features": fit.support.sum(), "seconds": seconds}
    if split.n_true is not None:
        figures["true"] = fit.support[: split.n_true].sum()
        figures["false"] = fit.support[split.n_true :].sum()
        figures["exact"] = figures["true"] == split.n_true and not figures["false"]
    return {name: float(value) for name, value in (figures | (fit.extras or {})).items()}
