"""Censored times: the baseline hazard, and Harrell's concordance."""

import numpy as np
import pandas as pd

from spinn_keras.core.matrices import blocks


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


def concordant_pairs(
    times: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    risks: np.ndarray,
    strata: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of its pairs that `risks` orders rightly, and of all that compare.

    A pair compares if one row has its event while the other, of the same stratum, is known to go
    on. Equal risks count half.
    """
    right, comparable = np.zeros((2, len(times)))
    failed = np.flatnonzero(events)
    codes = None if strata is None else pd.factorize(strata)[0]
    for block in blocks(len(failed), len(times)):
        first = failed[block, None]
        outlives = (times > times[first]) | ((times == times[first]) & (events == 0))
        if codes is not None:
            outlives &= codes == codes[first]
        pairs = outlives * weights * weights[first]
        credit = pairs * (1 + np.sign(risks[first] - risks)) / 2
        for total, part in ((right, credit), (comparable, pairs)):
            total += part.sum(axis=0)
            total[failed[block]] += part.sum(axis=1)
    return right, comparable


def concordance(
    times: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    risks: np.ndarray,
    strata: np.ndarray | None = None,
) -> float:
    """The share of comparable pairs in which the higher risk fails first; NaN if none compares."""
    right, comparable = concordant_pairs(times, events, weights, risks, strata)
    return float(right.sum() / comparable.sum()) if comparable.any() else np.nan
