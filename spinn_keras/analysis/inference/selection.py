"""What it means for an interval that its feature was picked from many for looking good."""

from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

Z = float(ndtri(0.975))


def bar_among(n_candidates: int) -> float:
    """The z-score that half a feature reaches by chance, of that many."""
    return float(-ndtri(0.25 / max(n_candidates, 1)))


def luck(score: float, bar: float) -> float:
    """By how many standard errors the 95% limit toward 0 must move, for a z-score of that size.

    The moved limit is that of a normal score which is seen only if it passes the `bar`. Far above
    the bar that makes no difference. Near it or below, the interval holds 0.
    """
    seen = max(score, bar)

    def excess(mean: float) -> float:
        return ndtr(mean - seen) - ndtr(-Z) * (ndtr(mean - bar) + ndtr(-mean - bar))

    if not bar or excess(seen - Z) <= 0:
        return 0.0
    limit = -Z if excess(-Z) >= 0 else brentq(excess, -Z, seen - Z)
    return max(score - Z - limit, 0.0)
