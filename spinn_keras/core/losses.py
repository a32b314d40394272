"""The losses of a batch of fits, each with its gradient.

`targets` and `outputs` have shape `(members, columns, rows)`. `shares` has shape `(members, rows)`,
and holds each member's weights of the rows.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit


class Loss(ABC):
    """A weighted sum over the rows. It is never negative."""

    def __init__(self, targets: np.ndarray, shares: np.ndarray) -> None:
        self.targets, self.shares = targets, shares[:, None]

    @abstractmethod
    def value(self, outputs: np.ndarray) -> np.ndarray:
        """That of each member."""

    @abstractmethod
    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        """In the outputs."""

    def _total(self, terms: np.ndarray) -> np.ndarray:
        return (terms * self.shares).sum(axis=(1, 2))


class SquaredError(Loss):
    """The mean over the responses."""

    def value(self, outputs: np.ndarray) -> np.ndarray:
        return self._total(np.square(outputs - self.targets)) / self.targets.shape[1]

    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs - self.targets) * (2 / self.targets.shape[1]) * self.shares


class Logistic(Loss):
    """The one output is the log odds of a target of 1."""

    def value(self, outputs: np.ndarray) -> np.ndarray:
        against = outputs * (1 - 2 * self.targets)
        return self._total(np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against))))

    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        return (expit(outputs) - self.targets) * self.shares


class Multinomial(Loss):
    """The targets are an indicator for each class."""

    def value(self, outputs: np.ndarray) -> np.ndarray:
        lowered = outputs - outputs.max(axis=1, keepdims=True)
        log_totals = np.log(np.exp(lowered).sum(axis=1, keepdims=True))
        return self._total(self.targets * (log_totals - lowered))

    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return (odds / odds.sum(axis=1, keepdims=True) - self.targets) * self.shares


class Poisson(Loss):
    """Half the deviance. The targets are the count and the log of the exposure.

    It is written in the log of the expected over the observed count, which keeps float32 exact
    enough for large counts.
    """

    def __init__(self, targets: np.ndarray, shares: np.ndarray) -> None:
        super().__init__(targets, shares)
        counts, log_exposures = targets[:, :1], targets[:, 1:]
        self._has_events = counts > 0
        self._divisors = np.where(self._has_events, counts, 1)
        self._offsets = log_exposures - np.log(self._divisors)

    def value(self, outputs: np.ndarray) -> np.ndarray:
        excess = self._excess(outputs)
        return self._total(self._errors(excess) - self.targets[:, :1] * excess)

    def gradient(self, outputs: np.ndarray) -> np.ndarray:
        return self._errors(self._excess(outputs)) * self.shares

    def _excess(self, outputs: np.ndarray) -> np.ndarray:
        # A row of no weight may be far off, and its term must stay finite.
        return np.minimum(outputs + self._offsets, 50)

    def _errors(self, excess: np.ndarray) -> np.ndarray:
        """The expected less the observed counts."""
        return self._divisors * np.expm1(excess) + ~self._has_events
