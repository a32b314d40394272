"""Censored times: baseline hazards, the chance of each cause, and Harrell's concordance.

`y` has a row's time, its cause and perhaps its entry. Cause 0 is censoring, 1 is the event of
interest, and the others compete with it. A row is at risk after its entry, up to its time.
"""

import numpy as np
import pandas as pd

from spinn_keras.core.matrices import blocks


def entries(y: np.ndarray) -> np.ndarray:
    return y[:, 2] if y.shape[1] > 2 else np.full(len(y), -np.inf)


def at_risk(y: np.ndarray, weights: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The weight of the rows that are at risk at each of the sorted `times`."""
    leaving, entering = (
        np.bincount(np.searchsorted(times, ends, "right"), weights, len(times) + 1)[1:]
        for ends in (y[:, 0], entries(y))
    )
    # The difference rounds, but a row that leaves at a time is surely at risk then.
    exits = np.bincount(np.searchsorted(times, y[:, 0]), weights * np.isin(y[:, 0], times))
    surely = np.pad(exits, (0, len(times)))[: len(times)]
    return np.maximum((leaving - entering)[::-1].cumsum()[::-1], surely)


def cumulative_hazards(y: np.ndarray, weights: np.ndarray, risks: np.ndarray) -> pd.DataFrame:
    """Breslow's estimate for a risk of 0, at each distinct time. A cause is a column of `risks`."""
    times, ranks = np.unique(y[:, 0], return_inverse=True)
    hazards = {}
    for cause, own in enumerate(risks.T, start=1):
        failed = np.bincount(ranks, weights * (y[:, 1] == cause))
        exposed = at_risk(y, weights * np.exp(np.minimum(own, 500)), times)
        steps = np.divide(failed, exposed, out=np.zeros(len(times)), where=failed > 0)
        hazards[cause] = steps.cumsum()
    return pd.DataFrame(hazards, pd.Index(times, name="time"))


def survival(baseline: pd.DataFrame, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each row of `risks`, the chance of no event of any cause up to each of `times`."""
    hazards = np.pad(baseline.to_numpy(), [(1, 0), (0, 0)])
    reached = hazards[baseline.index.searchsorted(times, side="right")]
    return np.exp(-np.exp(np.minimum(risks, 500)) @ reached.T)


def incidence(
    baseline: pd.DataFrame, risks: np.ndarray, times: np.ndarray, cause: int = 1
) -> np.ndarray:
    """The chance that `cause` comes first, by each of `times`.

    Each fall in survival is shared among the causes, in the ratio of their hazards at that time.
    """
    if baseline.shape[1] == 1:
        return 1 - survival(baseline, risks, times)
    hazards = baseline.to_numpy()
    steps = np.diff(hazards, axis=0, prepend=0)
    own = (steps[:, cause - 1] > 0) & (baseline.index <= np.max(times, initial=0))
    steps, earlier = steps[own], (hazards - steps)[own]
    places = baseline.index[own].searchsorted(times, side="right")
    ratios, chances = np.exp(risks.clip(-500, 500)), np.empty((len(risks), len(times)))
    for rows in blocks(len(risks), len(steps) + 1):
        total = ratios[rows] @ steps.T
        falls = np.exp(-ratios[rows] @ earlier.T) * -np.expm1(-total)
        shares = np.outer(ratios[rows, cause - 1], steps[:, cause - 1]) / total
        chances[rows] = np.pad((falls * shares).cumsum(axis=1), [(0, 0), (1, 0)])[:, places]
    return chances


def concordant_pairs(
    y: np.ndarray, weights: np.ndarray, risks: np.ndarray, strata: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of its pairs that `risks` orders rightly, and of all that compare.

    A pair compares if one row has the event of interest while the other, of the same stratum, is
    at risk and has no such event. Equal risks count half.
    """
    times, events = y[:, 0], y[:, 1] == 1
    if y.shape[1] == 2:
        return _pairs(times, events, weights, risks, strata)
    # A twin of negative weight, censored at the row's entry, takes back the pairs from before it.
    with_twins = _pairs(
        np.append(times, y[:, 2]),
        np.pad(events, (0, len(y))),
        np.append(weights, -weights),
        np.tile(risks, 2),
        None if strata is None else np.tile(strata, 2),
    )
    right, comparable = (each[: len(y)] + each[len(y) :] for each in with_twins)
    is_left = comparable > 1e-12 * weights * weights.sum()
    return right * is_left, comparable * is_left


def _pairs(
    times: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    risks: np.ndarray,
    strata: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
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
    y: np.ndarray, weights: np.ndarray, risks: np.ndarray, strata: np.ndarray | None = None
) -> float:
    """The share of comparable pairs in which the higher risk fails first; NaN if none compares."""
    right, comparable = concordant_pairs(y, weights, risks, strata)
    return float(right.sum() / comparable.sum()) if comparable.any() else np.nan
