"""Values that lie too far out for the tail of the others: slips of the pen, and codes for gaps."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

# The weight of a tail is judged by this many of its values, and by no fewer than the second.
_TAIL, _SHORTEST_TAIL = 20, 10
# Counts have many ties, so their tail needs more values.
_TAIL_OF_COUNTS = 40
# The heaviest tail that such data have makes a wild leap this seldom.
_CHANCE = 3e-4
# However light the tail, a wild value is this many times as far from the median as the next.
_LEAST_LEAP = 5
# More than this many different values, or this share of the rows, are a part of the data.
_MOST_VALUES, _MOST_ROWS = 3, 0.05
# But any number of values may lie beyond this leap, as rows in another unit do.
_OTHER_UNIT = 100
# A code for a gap, such as −999, may stand in this larger share.
_CODES, _MOST_CODED = [10**digits - 1 for digits in range(2, 10)], 0.4


def wild_rows(values: np.ndarray) -> np.ndarray:
    """The positions of the few values that would decide a fit alone, the farthest first.

    They lie beyond a leap that the tail of the others cannot explain, and hold most of the sum of
    squares. Costs and other skewed outcomes have a heavy tail, which allows long leaps.
    """
    if len(values) <= _SHORTEST_TAIL:
        return np.empty(0, np.intp)
    return _beyond_a_leap(values, np.median(values), _TAIL, _longest_under_a_power)


def wild_counts(values: np.ndarray) -> np.ndarray:
    """As `wild_rows`, but stricter: a fit with a log link is upset by a far shorter leap."""
    wild = _beyond_a_leap(values, 0, _TAIL_OF_COUNTS, _longest_under_a_lognormal)
    return max(wild, wild_rows(values), key=len)


def _beyond_a_leap(
    values: np.ndarray, centre: float, tail_size: int, longest: Callable[[np.ndarray, int], float]
) -> np.ndarray:
    """`longest` gives the log of the longest leap, from the logs of a tail and the rows in all."""
    distances = np.abs(values - centre)
    order = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    far = distances[order]
    n_coded = np.isin(np.abs(values[order]), _CODES).cumprod().sum()
    most = max(_MOST_ROWS * len(values), min(n_coded, _MOST_CODED * len(values)), 1)
    most = min(most, len(far) - _SHORTEST_TAIL - 1)
    leaps = np.flatnonzero(far[:-1] >= _LEAST_LEAP * far[1:]) + 1
    for count in leaps[leaps <= most][::-1]:
        tail = np.log(far[count : count + tail_size + 1])
        # Near the centre the distances say nothing of the tail.
        tail = tail[: max(len(far) // 2, _SHORTEST_TAIL) + 1]
        leap, squares = np.log(far[count - 1] / far[count]), np.square(far / far[0])
        are_few = len(np.unique(far[:count])) <= _MOST_VALUES or leap >= np.log(_OTHER_UNIT)
        are_decisive = squares[:count].sum() > squares[count:].sum()
        if are_few and are_decisive and leap > longest(tail, len(values)):
            return order[:count]
    return order[:0]


def _longest_under_a_power(tail: np.ndarray, n_rows: int) -> float:
    """By Hill's estimate of the power."""
    return float(np.mean(tail[:-1] - tail[-1]) * _surprise(tail))


def _longest_under_a_lognormal(tail: np.ndarray, n_rows: int) -> float:
    """That is the tail of a rate on which many causes act as factors."""
    shares_beyond = (np.arange(len(tail)) + 0.5) / n_rows
    scores = -ndtri(shares_beyond)
    farthest = -ndtri(shares_beyond[0] * np.exp(-_surprise(tail)))
    return float(np.polyfit(scores, tail, 1)[0] * (farthest - scores[0]))


def _surprise(tail: np.ndarray) -> float:
    """−log of `_CHANCE`, and more for a tail whose weight is known from few values."""
    size = len(tail) - 1
    return size * (_CHANCE ** (-1 / size) - 1)
