"""Cox's negative partial log-likelihood of a batch of fits, with its gradient."""

import numpy as np
from scipy.special import digamma, gammaln

from spinn_keras.core.losses import Loss

# Where the failing rows have less than this share of the hazard, Efron's two log-gammas would
# cancel, and the first order is as good.
_SMALL_SHARE = 1e-4
# That of a competing cause with no more events than the event of interest, which has 1.
RIVAL_WEIGHT = 0.6


class PartialLikelihood(Loss):
    """A weighted sum over the causes, less its lowest value. Sums over rows are in float64.

    The targets are the time's rank, the stratum's number and the last rank before the row's entry,
    or −1; then the event of each cause; then for each the number of its events at the row's time.
    Ranks are in the order of the stratum and then of the time. Ties follow Efron, which is
    Breslow's rule where that number is given as 1. Each cause has an output, and within this class
    is a member of its own, for which the others censor.

    Attributes:
        cause_weights: Of shape `(members, causes)`. They change no fit that has no penalty.
    """

    def __init__(self, targets: np.ndarray, shares: np.ndarray) -> None:
        events, tied = (
            each.reshape(-1, shares.shape[1]) for each in np.split(targets[:, 3:], 2, 1)
        )
        shares = shares.repeat(len(events) // len(shares), axis=0)
        super().__init__(targets, shares)
        ranks, strata, missed = targets[0, :3].astype(np.intp)
        self._shape = len(shares), ranks.max() + 1
        firsts = self._shape[1] * np.arange(len(shares))[:, None]
        self._slots = ranks + firsts
        self._late = np.flatnonzero(missed >= 0)
        self._missed_slots = missed[self._late] + firsts
        self._events, self._event_shares = events, events * shares
        # A row of no weight must not set the scale, or all the others could underflow.
        self._unweighted = np.where(shares > 0, 0, -np.inf).astype(shares.dtype)
        self._failed = self._by_time(self._event_shares, self._slots)
        self._lowest = np.sum(self._failed * np.log(self._failed + 1e-300), axis=1)
        self._links = _links_within_strata(ranks, strata)
        self.cause_weights = _cause_weights(self._failed.sum(axis=1).reshape(len(targets), -1))

        n_tied = np.zeros(self._shape)
        n_tied.flat[self._slots] = tied
        self._is_tied = (n_tied > 1) & (self._failed > 0)
        self._n_tied = n_tied[self._is_tied]

    def value(self, outputs: np.ndarray) -> np.ndarray:
        return np.sum(self.by_cause(outputs) * self.cause_weights, axis=1)

    def by_cause(self, outputs: np.ndarray) -> np.ndarray:
        risks, hazards, at_risk = self._risk_sets(outputs)
        terms = np.log(at_risk)
        if len(self._n_tied):
            terms[self._is_tied] += _efron(self._failing(hazards, at_risk), self._n_tied)
        own = np.sum(self._event_shares * risks, axis=1, dtype=np.float64)
        return (np.sum(self._failed * terms, axis=1) - own - self._lowest).reshape(len(outputs), -1)

    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        _, hazards, at_risk = self._risk_sets(outputs)
        increments = self._failed / at_risk
        of_failing: np.ndarray | float = 0.0
        if len(self._n_tied):
            share = self._failing(hazards, at_risk)
            of_share = np.zeros(self._shape)
            of_share[self._is_tied] = increments[self._is_tied] * _efron_slope(share, self._n_tied)
            increments[self._is_tied] -= of_share[self._is_tied] * share
            of_failing = of_share.take(self._slots) * self._events
        so_far = self._sums_so_far(increments)
        exposures = so_far.take(self._slots) + of_failing
        if len(self._late):
            exposures[:, self._late] -= so_far.take(self._missed_slots)
        slopes = hazards * exposures - self._event_shares
        if self.cause_weights.shape[1] > 1:
            slopes *= self.cause_weights.reshape(-1, 1)
        return slopes.astype(outputs.dtype).reshape(outputs.shape)

    def _risk_sets(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The risks less their highest, the rows' weighted hazards, and the sum at each time."""
        risks = outputs.reshape(self._slots.shape)
        counted = risks + self._unweighted
        top = counted.max(axis=1, keepdims=True)
        hazards = self.shares[:, 0] * np.exp(counted - top, dtype=np.float64)
        leaving = self._by_time(hazards, self._slots)
        if not len(self._late):
            return risks - top, hazards, self._sums_to_come(leaving) + 1e-300
        entering = self._by_time(hazards[:, self._late], self._missed_slots)
        # The difference rounds, but the rows that leave at a time are surely at risk then.
        at_risk = np.maximum(self._sums_to_come(leaving - entering), leaving)
        return risks - top, hazards, at_risk + 1e-300

    def _failing(self, hazards: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
        """At each tied time, the share of the hazard that lies in the rows that fail then."""
        failing = self._by_time(hazards * self._events, self._slots)[self._is_tied]
        return np.minimum(failing / at_risk[self._is_tied], 1)

    def _by_time(self, per_row: np.ndarray, slots: np.ndarray) -> np.ndarray:
        size = self._shape[0] * self._shape[1]
        return np.bincount(slots.ravel(), per_row.ravel(), size).reshape(self._shape)

    def _sums_to_come(self, per_time: np.ndarray) -> np.ndarray:
        if self._links is None:
            return per_time[:, ::-1].cumsum(axis=1)[:, ::-1]
        for gap, linked in self._links.items():
            per_time[:, :-gap] += per_time[:, gap:] * linked
        return per_time

    def _sums_so_far(self, per_time: np.ndarray) -> np.ndarray:
        if self._links is None:
            return per_time.cumsum(axis=1)
        for gap, linked in self._links.items():
            per_time[:, gap:] += per_time[:, :-gap] * linked
        return per_time


def _cause_weights(events: np.ndarray) -> np.ndarray:
    """A cause's chance gradients grow as the root of its `events`. Unweighted, those of a common
    cause would hold the penalty so high that no marker of the event of interest could enter."""
    own = np.where(events[:, :1] > 0, events[:, :1], 1)
    weights = np.sqrt(own / np.maximum(events, own))
    weights[:, 1:] *= RIVAL_WEIGHT
    return weights


def _links_within_strata(ranks: np.ndarray, strata: np.ndarray) -> dict[int, np.ndarray] | None:
    """For each power of 2, whether times that far apart share a stratum. `None` for one stratum.

    They serve sums by doubling: a difference of two running sums would lose a small stratum.
    """
    if not strata.any():
        return None
    owners = np.zeros(ranks.max() + 1)
    owners[ranks] = strata
    owners = np.maximum.accumulate(owners)
    gaps = (1 << power for power in range(len(owners).bit_length()))
    links = {gap: owners[gap:] == owners[:-gap] for gap in gaps}
    return {gap: linked for gap, linked in links.items() if linked.any()}


def _efron(share: np.ndarray, d: np.ndarray) -> np.ndarray:
    """The mean of `log(1 − share · l / d)` over l < d, less its value at a share of 1."""
    x = d / np.maximum(share, _SMALL_SHARE)
    exact = (gammaln(x + 1) - gammaln(x - d + 1)) / d - np.log(x)
    mean = np.where(share > _SMALL_SHARE, exact, -share * (d - 1) / (2 * d))
    return mean - gammaln(d + 1) / d + np.log(d)


def _efron_slope(share: np.ndarray, d: np.ndarray) -> np.ndarray:
    x = d / np.maximum(share, _SMALL_SHARE)
    exact = (1 - x * (digamma(x + 1) - digamma(x - d + 1)) / d) * x / d
    return np.where(share > _SMALL_SHARE, exact, -(d - 1) / (2 * d))
