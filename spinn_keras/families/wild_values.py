"""Values that lie too far out for the tail of the others: slips of the pen, and codes for gaps."""

import numpy as np

# The weight of a tail is judged by this many of its values, and by no fewer than the second.
_TAIL, _SHORTEST_TAIL = 20, 10
# A tail that falls as a power, the heaviest that data have, makes a wild leap this seldom.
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

    They lie beyond a leap that Hill's estimate of the tail cannot explain, and hold most of the
    sum of squares. Costs and other skewed outcomes have a heavy tail, which allows long leaps.
    """
    if len(values) <= _SHORTEST_TAIL:
        return np.empty(0, np.intp)
    distances = np.abs(values - np.median(values))
    order = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    far = distances[order]
    n_coded = np.isin(np.abs(values[order]), _CODES).cumprod().sum()
    most = max(_MOST_ROWS * len(values), min(n_coded, _MOST_CODED * len(values)), 1)
    most = min(most, len(far) - _SHORTEST_TAIL - 1)
    leaps = np.flatnonzero(far[:-1] >= _LEAST_LEAP * far[1:]) + 1
    for count in leaps[leaps <= most][::-1]:
        tail = np.log(far[count : count + _TAIL + 1])
        # Near the median the distances say nothing of the tail.
        tail = tail[: max(len(far) // 2, _SHORTEST_TAIL) + 1]
        size, leap = len(tail) - 1, np.log(far[count - 1] / far[count])
        longest = np.sum(tail[:-1] - tail[-1]) * (_CHANCE ** (-1 / size) - 1)
        squares = np.square(far / far[0])
        are_few = len(np.unique(far[:count])) <= _MOST_VALUES or leap >= np.log(_OTHER_UNIT)
        if leap > longest and are_few and squares[:count].sum() > squares[count:].sum():
            return order[:count]
    return order[:0]
