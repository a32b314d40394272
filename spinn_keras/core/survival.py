"""Censored times: the baseline hazard, and Harrell's concordance."""

import numpy as np
import pandas as pd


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
    codes = np.zeros(len(times), np.intp) if strata is None else pd.factorize(strata)[0]
    # In this order a row compares with every earlier one that had its event.
    order = np.unique(2 * _ranks(times) + (events == 0), return_inverse=True)[1]
    risk_ranks, totals = _ranks(risks), np.zeros((2, len(times)))
    # Each pair is met once: at the highest bit in which the two places in that order differ.
    for bit in range(int(order.max(initial=0)).bit_length()):
        blocks, is_later = codes * len(times) + (order >> (bit + 1)), (order >> bit) % 2 == 1
        failing, outliving = weights * (events != 0) * ~is_later, weights * is_later
        cells, owners = np.unique(blocks * len(times) + risk_ranks, return_inverse=True)
        below, all_outliving = _lower_and_all(np.bincount(owners, outliving), cells // len(times))
        wrong, all_failing = _lower_and_all(np.bincount(owners, failing), cells // len(times))
        totals[0] += failing * below[owners] + outliving * (all_failing - wrong)[owners]
        totals[1] += failing * all_outliving[owners] + outliving * all_failing[owners]
    return totals[0], totals[1]


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _lower_and_all(weights: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each of the sorted `blocks`: the weight before a cell plus half its own, and all."""
    running = np.append(0, weights.cumsum())
    first, last = (running[np.searchsorted(blocks, blocks, side)] for side in ("left", "right"))
    return running[:-1] - first + weights / 2, last - first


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
