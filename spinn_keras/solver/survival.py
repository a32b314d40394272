"""Censored times: the baseline hazard, and Harrell's concordance."""

import numpy as np

from spinn_keras.solver.features import blocks


def cumulative_hazard(
    times: np.ndarray, events: np.ndarray, weights: np.ndarray, risks: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, and Breslow's estimate at each for a row whose risk is 0."""
    distinct, ranks = np.unique(times, return_inverse=True)
    at_risk = np.bincount(ranks, weights * np.exp(risks))[::-1].cumsum()[::-1]
    failed = np.bincount(ranks, weights * events)
    return distinct, np.divide(
        failed, at_risk, out=np.zeros(len(failed)), where=failed > 0
    ).cumsum()


def martingale_residuals(times: np.ndarray, events: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's event, less what the model with no features expects of it."""
    distinct, hazard = cumulative_hazard(times, events, weights)
    return events - hazard[np.searchsorted(distinct, times)]


def concordant_pairs(
    times: np.ndarray, events: np.ndarray, weights: np.ndarray, risks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of its pairs that `risks` orders rightly, and of all that compare.

    A pair compares if one row has its event while the other is known to go on. Equal risks count
    half.
    """
    right, comparable = np.zeros((2, len(times)))
    failed = np.flatnonzero(events)
    for block in blocks(len(failed), len(times)):
        first = failed[block, None]
        outlives = (times > times[first]) | ((times == times[first]) & (events == 0))
        pairs = outlives * weights * weights[first]
        credit = pairs * (1 + np.sign(risks[first] - risks)) / 2
        for total, part in ((right, credit), (comparable, pairs)):
            total += part.sum(axis=0)
            total[failed[block]] += part.sum(axis=1)
    return right, comparable


def concordance(
    times: np.ndarray, events: np.ndarray, weights: np.ndarray, risks: np.ndarray
) -> float:
    """The share of comparable pairs in which the higher risk fails first; 0.5 if none compares."""
    right, comparable = concordant_pairs(times, events, weights, risks)
    return float(right.sum() / comparable.sum()) if comparable.any() else 0.5
