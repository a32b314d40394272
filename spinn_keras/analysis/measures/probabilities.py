"""What a marker study reports of predicted probabilities, beside accuracy and the log loss."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import roc_curve

from spinn_keras.analysis.measures.terms import Measure, Terms

AUC = Measure("AUC", of_pairs=True, is_share=True)
_BRIER = Measure("Brier score", higher_is_better=False, is_share=True)
SLOPE = Measure("Calibration slope", ranks_models=False)
# Log odds that vary less than this are those of a constant model, fitted on other rows each time.
_LEAST_SPREAD = 0.05


def log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(np.clip(chances, 1e-12, 1 - 1e-12))


def auc_terms(
    chances: np.ndarray, cases: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of its case-control pairs that are in order, and of all."""
    ranks = np.unique(chances, return_inverse=True)[1]
    ill, well = (np.bincount(ranks, weights * side) for side in (cases, ~cases))
    # Equal chances count half.
    beaten, beating = np.cumsum(well) - well / 2, ill.sum() - np.cumsum(ill) + ill / 2
    right = np.where(cases, beaten[ranks], beating[ranks])
    return weights * right, weights * np.where(cases, well.sum(), ill.sum())


def best_threshold(chances: np.ndarray, cases: np.ndarray, weights: np.ndarray) -> float:
    """Youden's: to call a case from this chance up gives the most sensitivity + specificity."""
    known = ~np.isnan(chances) & (weights > 0)
    if len(np.unique(cases[known])) < 2:
        return 0.5
    false, true, thresholds = roc_curve(cases[known], chances[known], sample_weight=weights[known])
    return float(min(thresholds[np.argmax(true - false)], 1))


def two_class_terms(
    chances: np.ndarray, cases: np.ndarray, weights: np.ndarray, threshold: float
) -> Terms:
    right = weights * ((chances >= threshold) == cases)
    sides = {"Sensitivity": cases, "Specificity": ~cases}
    return {_BRIER: (weights * (chances - cases) ** 2, weights)} | {
        Measure(name, ranks_models=False, is_share=True): (right * own, weights * own)
        for name, own in sides.items()
    }


def many_class_terms(
    chances: np.ndarray, hits: np.ndarray, weights: np.ndarray, names: list[object]
) -> Terms:
    terms = {_BRIER._replace(is_share=False): (weights * ((chances - hits) ** 2).sum(1), weights)}
    for name, own, cases in zip(names, chances.T, hits.T, strict=True):
        terms[AUC._replace(name=f"AUC of {name}", ranks_models=False)] = auc_terms(
            own, cases, weights
        )
    return terms


def slope_terms(chances: np.ndarray, cases: np.ndarray, weights: np.ndarray) -> Terms:
    """The slope of a logistic regression on the log odds, with each row's influence on it."""
    odds = log_odds(chances)
    ill, well = (odds[side & (weights > 0)] for side in (cases, ~cases))
    overlap = len(ill) and len(well) and ill.min() < well.max() and well.min() < ill.max()
    if not overlap or odds.std() < _LEAST_SPREAD:
        return {SLOPE: (np.full(len(odds), np.nan), weights)}
    design, shares = np.stack([odds**0, odds]), weights / weights.sum()

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line @ design
        gradient = design @ (shares * (expit(logits) - cases))
        return shares @ (np.logaddexp(0, logits) - cases * logits), gradient

    def information(line: np.ndarray) -> np.ndarray:
        return design * shares * expit(line @ design) * expit(-line @ design) @ design.T

    line = minimize(loss, np.zeros(2), method="trust-exact", jac=True, hess=information, tol=1e-9).x
    residuals = weights * (cases - expit(line @ design))
    influences = (np.linalg.pinv(information(line)) @ design)[1] * residuals
    return {SLOPE: (line[1] * weights + influences - influences.mean(), weights)}
