"""Measures of held-out predictions, with standard errors.

Each is a ratio of two sums over the rows. So folds pool by joining their rows, and one
linearisation gives every standard error.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spinn_keras.analysis.results import Metric
from spinn_keras.solver.survival import concordant_pairs

_OF_PAIRS = ("AUC", "Concordance")
_LOSSES = ("MSE", "Log loss")

Terms = dict[str, tuple[np.ndarray, np.ndarray]]


class Outcomes(NamedTuple):
    """The responses of some rows, and their sample weights."""

    y: Any
    weights: np.ndarray


def accuracy_name(estimator: Any) -> str:
    return "Accuracy" if estimator.class_weight is None else "Weighted accuracy"


def class_shares(fit: Any, training: Outcomes) -> np.ndarray:
    """Each class's share of the weight that `fit` was trained on."""
    y = np.ravel(training.y)
    weights = fit._row_weights(y, training.weights)
    return weights @ (y[:, None] == fit.classes_) / weights.sum()


def row_terms(fits: Sequence[Any], training: Outcomes, X: Any, tested: Outcomes) -> list[Terms]:
    """Each row's numerator and denominator in each measure: of `fits`, then of the constant."""
    outputs = [fit._outputs(X) for fit in fits]
    if fits[0].task_ == "survival":
        times, events = fits[0]._as_target(tested.y).T
        risks = [*(each[:, 0] for each in outputs), np.zeros(len(times))]
        return [{"Concordance": concordant_pairs(times, events, tested.weights, r)} for r in risks]
    if fits[0].task_ == "classification":
        shares = np.broadcast_to(class_shares(fits[0], training), outputs[0].shape)
        return [_class_terms(fits[0], training, tested, each) for each in (*outputs, shares)]
    known, y = (np.asarray(o.y, float).reshape(len(o.weights), -1) for o in (training, tested))
    if y.shape != outputs[0].shape or not np.isfinite(y).all():
        raise ValueError("The test responses must be finite, and have the training ones' columns.")
    mean = np.average(known, 0, training.weights)
    # Several responses have no common unit, so each is divided by its variance.
    variances = np.average((known - mean) ** 2, 0, training.weights) if len(mean) > 1 else 1.0
    units = np.where(variances > 0, variances, 1)
    *_, null = errors = [tested.weights * ((y - o) ** 2 / units).mean(1) for o in (*outputs, mean)]
    return [
        {"R²": (null - each, null)} | ({"MSE": (each, tested.weights)} if len(mean) == 1 else {})
        for each in errors
    ]


def summarise(folds: Sequence[list[Terms]], groups: Any) -> tuple[Metric, ...]:
    """`folds` holds the `row_terms` of a network and a lasso, and `groups` labels their rows."""
    metrics = []
    for name in (name for name in folds[0][0] if all(name in fold[0] for fold in folds)):
        terms = np.concatenate([[model[name] for model in fold] for fold in folds], axis=-1)
        numerators, denominators = terms[:, 0], terms[:, 1]
        if not (total := denominators[0].sum()):
            continue
        values = numerators.sum(axis=1) / total
        # A pair stands in two rows.
        influences = (
            (numerators - values[:, None] * denominators) / total * (1 + (name in _OF_PAIRS))
        )
        # Rows of one group are not independent, so they count as one.
        draws = pd.DataFrame({"own": influences[0], "lead": influences[0] - influences[1]})
        draws = draws if groups is None else draws.groupby(np.ravel(groups)).sum()
        error, difference_error = (draws.sem() * len(draws)).tolist()
        # A perfect score shows no spread, which is not to say that it has none.
        errors = (error or np.nan, difference_error, len(draws))
        network, lasso, constant = values.tolist()
        metrics.append(Metric(name, name not in _LOSSES, network, lasso, constant, *errors))
    if not metrics:
        raise ValueError("The held-out rows cannot be scored: no two of them can be compared.")
    return tuple(metrics)


def _class_terms(fit: Any, training: Outcomes, tested: Outcomes, chances: np.ndarray) -> Terms:
    hits, weights = np.ravel(tested.y)[:, None] == fit.classes_, tested.weights
    if not hits.any():
        raise ValueError(f"No held-out row has one of the classes {fit.classes_.tolist()}.")
    if fit.class_weight is not None:
        counts = training.weights @ (np.ravel(training.y)[:, None] == fit.classes_)
        factors = class_shares(fit, training) * counts.sum() / np.maximum(counts, 1e-300)
        weights = weights * np.where(hits.any(axis=1), hits @ factors, 1)
    right = hits[np.arange(len(hits)), chances.argmax(axis=1)]
    terms = {accuracy_name(fit): (weights * right, weights)}
    if len(fit.classes_) == 2:
        terms["AUC"] = concordant_pairs(1.0 - hits[:, 1], hits[:, 1], weights, chances[:, 1])
    # A class that the training rows lacked has no probability at all.
    surprise = -np.log(np.maximum((hits * chances).sum(axis=1), 1e-15))
    return terms | {"Log loss": (weights * surprise, weights)}
