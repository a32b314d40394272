"""What the values of a row say: whether it is like the others, or computed from them."""

import warnings

import numpy as np
import pandas as pd

# Fewer rows do not show what a sample is like, and may count up by chance.
FEWEST = 10
_MOST_BREAKS, _FEWEST_FEATURES = 50, 5


def spread(n: int, n_cells_each: int = 1) -> np.ndarray:
    """Enough of `n` positions to judge by."""
    return np.arange(0, n, n // np.clip(500_000 // n_cells_each, 10, 200) + 1)


def are_unlike(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Which other rows lie several times as far from the `usual` ones as nearly all of those do."""
    some, is_far = np.flatnonzero(usual)[spread(usual.sum())], np.zeros(len(usual), bool)
    with warnings.catch_warnings(action="ignore"):
        logs = _logs(values[some]), _logs(values[~usual])
        centre = np.nanmedian(logs[0], axis=0)
        own, others = (np.nanmean(abs(each - centre), axis=1) for each in logs)
        is_far[~usual] = others > 2.5 * np.nanquantile(own, 0.9)
    return is_far


def are_foreign(values: np.ndarray) -> np.ndarray:
    """Which rows lie beyond the rest and, unlike a deeper sample, do not rise and fall with it."""
    if not values.size:
        return np.zeros(len(values), bool)
    with warnings.catch_warnings(action="ignore"):
        logs = _logs(values)
        n_known = np.isfinite(logs).sum(axis=1)
        centre = np.nanquantile(logs[spread(len(logs))], 0.5, axis=0, method="lower")
        distances = np.nanmean(abs(logs - centre), axis=1)
        is_far = distances > max(1.5, 3 * np.nanquantile(distances, 0.5, method="lower"))
        lowest, highest = np.nanquantile(logs[~is_far], [0, 1], axis=0)
        # A sample that failed has zeros where the others have none.
        is_beyond = ((logs < lowest) | (logs > highest)) & (logs != 0)
        found = is_far & (is_beyond.sum(axis=1) > n_known / 2) & (n_known >= _FEWEST_FEATURES)
        agreement = pd.DataFrame(logs[found].T).corrwith(pd.Series(centre)).abs().fillna(0)
    found[found.copy()] = agreement < np.maximum(0.5, np.tanh(3 / np.sqrt(n_known[found] - 3)))
    return found


def are_of_another_sort(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Which rows have fractions, or their values in order, where no `usual` one has."""
    steps = np.diff(values)
    is_ordered = ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)) & (steps.shape[1] >= FEWEST)
    traits = np.array([is_ordered, (values > np.floor(values)).any(axis=1)])
    return np.logical_and(traits[~traits[:, usual].any(axis=1)].any(axis=0), usual.any())


def are_summaries(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `rows` hold one statistic of the `others` in most of their cells, and in two."""
    if not rows.size or len(others) < 2:
        return np.zeros(len(rows), bool)
    with warnings.catch_warnings(action="ignore"):
        n, mean = np.isfinite(others).sum(axis=0), np.nanmean(others, axis=0)
        quartiles = np.nanquantile(others, np.linspace(0, 1, 5), axis=0)
        exact = [n, mean, n * mean, *quartiles, *(quartiles[3:] - quartiles[1::-1])]
        for sd in (np.nanstd(others, axis=0, ddof=ddof) for ddof in (0, 1)):
            exact += [sd, sd**2, sd / np.sqrt(n), sd / mean, 100 * sd / mean]
        n_agreeing = np.max([_agree(rows, each, sd / 2).sum(axis=1) for each in exact], axis=0)
    return n_agreeing >= np.maximum(0.7 * np.isfinite(rows).sum(axis=1), min(rows.shape[1], 2))


def are_commonplace(rows: np.ndarray, others: np.ndarray, n_peers: int = 2) -> np.ndarray:
    """Whose values are mostly shared. Among flags or scores, many a row equals a statistic."""
    n_shared = [((others == row).sum(axis=0) >= n_peers).sum() for row in rows]
    return n_shared > np.isfinite(rows).sum(axis=1) / 2


def are_subtotals(values: np.ndarray, is_break: np.ndarray) -> np.ndarray:
    """Which of the first breaks in the rows sum up those since the last, or until the next."""
    found, edges = np.zeros(len(values), bool), [-1, *np.flatnonzero(is_break), len(values)]
    for last, row, following in zip(edges[:_MOST_BREAKS], edges[1:], edges[2:], strict=False):
        for group in values[last + 1 : row], values[row + 1 : following]:
            if not are_commonplace(values[[row]], group, n_peers=1)[0]:
                found[row] |= are_summaries(values[[row]], group)[0]
    return found


def are_computed(values: np.ndarray) -> np.ndarray:
    """Whatever its name, a row near the end may hold the means, sums or SDs of ten or more."""
    found, values = np.zeros(len(values), bool), values[:, :30]
    with warnings.catch_warnings(action="ignore"):
        is_known = np.isfinite(values)
        total, n = values.sum(axis=0, where=is_known), np.count_nonzero(is_known, axis=0)
        for row in range(max(FEWEST, len(values) - 5), len(values)):
            rough = np.nanstd(values[spread(row)], axis=0)
            slack, is_far = rough / 20, abs(values[row] - rough) > rough / 2
            n_known = (np.isfinite(values[row]) & (slack > 0)).sum()
            sums, counts = total - np.nansum(values[row:], axis=0), n - is_known[row:].sum(axis=0)
            # Small counts may equal their SDs by chance.
            is_near = not is_far.any() and (values[row] > np.floor(values[row])).any()
            sds = [np.nanstd(values[:row], axis=0, ddof=1)] if is_near else []
            for exact in (sums / counts, sums, *sds):
                agrees = _agree(values[row], exact, slack)
                # A row of zeros is near the means of any rare features.
                found[row] |= n_known == agrees.sum() and np.count_nonzero(values[row, agrees]) >= 3
    return found


def _logs(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), np.arcsinh(values), np.nan)


def _agree(found: np.ndarray, exact: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Whether a cell is the `exact` value as far as its decimals go, and within the `slack`."""
    errors = abs(found - exact)
    rounded = [(found == found.round(d)) & (errors <= 0.51 * 10.0**-d) for d in range(10)]
    # One wild row widens the slack until it holds every other.
    is_close = (errors < slack / 1000) & np.isclose(found, exact, rtol=1e-3, atol=1e-6)
    return (np.any(rounded, axis=0) | is_close) & (errors < slack)
