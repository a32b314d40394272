"""The columns that stand for one feature in the refit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

# With fewer values than this, a line goes through all that can be told.
_FEWEST_VALUES = 3
# A log or an S, and a U or a wave, is expected to be this share of a feature's effect.
_BENDING, _TURNING = 0.7, 0.1
# A bend of which the columns before it leave less than this is none.
_LEAST_BEND = 0.01
# Each is the number of half waves over the ranks.
_WAVES = np.arange(2, 6)


@dataclass(frozen=True, eq=False)
class Terms:
    """A line or an indicator for each label, and then for a number its bends.

    The bends turn the line into a log, an S, a U or a wave. Each has unit variance, and does what
    the columns before it cannot.
    """

    column: np.ndarray
    is_categorical: bool

    @property
    def n_main(self) -> int:
        return len(self._distinct) if self.is_categorical else 1

    @property
    def bend_shares(self) -> np.ndarray:
        """The variance to expect of each bend, beside a line of variance 1.

        The log hardly counts for a feature that is not skewed.
        """
        return self._scaling[2][self.n_main :] ** 2

    def at(self, values: np.ndarray) -> np.ndarray:
        """Centred over the feature's rows, and 0 for a gap."""
        mean, mixing, _ = self._scaling
        return np.where(np.isnan(values)[:, None], 0, (self._raw(values) - mean) @ mixing)

    @cached_property
    def _seen(self) -> np.ndarray:
        return np.sort(self.column[~np.isnan(self.column)])

    @cached_property
    def _distinct(self) -> np.ndarray:
        return np.unique(self._seen)

    def _raw(self, values: np.ndarray) -> np.ndarray:
        if self.is_categorical:
            return 1.0 * (values[:, None] == self._distinct)
        if len(self._distinct) < _FEWEST_VALUES:
            return values[:, None]
        below = sum(np.searchsorted(self._seen, self._distinct, side) for side in ("left", "right"))
        ranks = np.interp(values, self._distinct, below / (2 * len(self._seen)))
        scores = ndtri(ranks)
        waves = np.cos(np.pi * ranks[:, None] * _WAVES)
        return np.column_stack([values, scores, ranks, scores**2, waves])

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean of the raw columns, the matrix that mixes them, and each result's usual size."""
        raw = self._raw(self._seen)
        mean, deviations = raw.mean(axis=0), raw.std(axis=0)
        if self.is_categorical:
            return mean, np.eye(len(mean)) / np.linalg.norm(deviations), np.ones(len(mean))
        deviations[1:][deviations[1:] < 1e-9] = np.inf
        standard = (raw - mean) / deviations
        mixes, sizes = np.empty((len(mean), 0)), []
        for place, mix in enumerate(np.eye(len(mean))):
            mix = mix - mixes @ (standard @ mixes).T @ standard[:, place] / len(raw)
            if (left := np.std(standard @ mix)) > _LEAST_BEND:
                mixes = np.column_stack([mixes, mix / left])
                sizes.append(left * (_BENDING if place < 3 else _TURNING))
        return mean, mixes / deviations[:, None], np.array(sizes)
