"""Rising curves through the quantiles of each input: its ranks, and its values within limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinn_keras.core.matrices import blocks

# Between two knots a rank is wrong by 1/32 at most.
_KNOTS = 33


@dataclass(frozen=True)
class Curves:
    """Copies of each input, each a sum of ramps: `levels + Σ rises · clip(x · slopes + offsets)`.

    Attributes:
        slopes, offsets: Of shape `(inputs, ramps)`. A ramp is clipped to [0, 1].
        rises: Of shape `(inputs, ramps, copies)`.
        levels: Of shape `(inputs, copies)`.
    """

    slopes: np.ndarray
    offsets: np.ndarray
    rises: np.ndarray
    levels: np.ndarray

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.slopes, self.offsets, self.rises, self.levels]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """From `(inputs, rows)` to `(inputs, copies, rows)`."""
        copies = np.empty((*self.levels.shape, values.shape[1]), self.slopes.dtype)
        # Small blocks stay in the processor's cache.
        for block in blocks(len(values), 16 * _KNOTS * max(values.shape[1], 1)):
            ramps = self.slopes[block, :, None] * values[block, None]
            ramps += self.offsets[block, :, None]
            copies[block] = self.rises[block].swapaxes(1, 2) @ ramps.clip(0, 1, out=ramps)
        return copies + self.levels[..., None]

    def take(self, inputs: np.ndarray) -> "Curves":
        return Curves(*(each[inputs] for each in self.arrays))

    def of_raw(self, means: np.ndarray, scaling: np.ndarray) -> "Curves":
        """The same in float64, for raw values where these took `(raw − means) · scaling`."""
        slopes, offsets, rises, levels = (each.astype(np.float64) for each in self.arrays)
        slopes *= scaling[:, None]
        return Curves(slopes, offsets - slopes * means[:, None], rises, levels)


def learn_curves(
    columns: np.ndarray, shares: np.ndarray, scales: Sequence[str], raw: np.ndarray, reach: float
) -> tuple[Curves, np.ndarray]:
    """The curves of centred `columns` on the rows that have `shares`, and their values on all.

    There is a copy for each of `scales`, `"none"` or `"rank"`, with the column's mean and variance.
    The columns that `raw` marks are never ranked. Those, and all copies if one is `"none"`, go on
    beyond the training range, as far as `reach` standard deviations from the mean.
    """
    used = np.flatnonzero(shares)
    seen, weights = columns[:, used], shares[used].astype(np.float32)
    deviations = np.sqrt(np.square(seen) @ weights)[:, None]
    knots = _quantiles(seen, shares[used])
    widths = np.diff(knots)
    rises = [widths if scale == "none" else _rank_rises(widths, raw) for scale in scales]
    inner = Curves(*_ramps(knots), np.stack(rises, -1), np.zeros((len(seen), len(scales)), "f4"))
    values = inner(columns)
    means = values[..., used] @ weights
    spreads = np.sqrt(np.square(values[..., used] - means[..., None]) @ weights)
    factors = np.divide(deviations, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    values = (values - means[..., None]) * factors[..., None]

    limit = reach * deviations * (("none" in scales) | raw[:, None])
    low, high = np.minimum(knots[:, :1], -limit), np.maximum(knots[:, -1:], limit)
    values += (columns.clip(low, high) - columns.clip(knots[:, :1], knots[:, -1:]))[:, None]
    below, above = knots[:, :1] - low, high - knots[:, -1:]
    tails = [np.repeat(each[..., None], len(scales), -1) for each in (below, above)]
    all_rises = np.hstack([tails[0], inner.rises * factors[:, None], tails[1]])
    ramps = _ramps(np.hstack([low, knots, high]))
    return Curves(*ramps, all_rises, -means * factors - below), values


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Values that occur, from the lowest to the highest, so that ties stay ties."""
    levels = np.linspace(0, 1, _KNOTS)[:-1] + 1e-9
    if np.ptp(shares) == 0:
        return np.sort(values)[:, np.append((levels * len(shares)).astype(int), -1)]
    order = np.argsort(values)
    # Each input's running shares lie in a range of their own, so one search serves all.
    apart = 2 * np.arange(len(values))[:, None]
    places = np.searchsorted((np.cumsum(shares[order], axis=1) + apart).ravel(), levels + apart)
    ordered = np.take_along_axis(values, order, axis=1)
    return np.hstack([ordered.ravel()[places], ordered[:, -1:]])


def _rank_rises(widths: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """Equal knots share the mean of their ranks."""
    places, steps = np.arange(_KNOTS, dtype=np.float32), widths > 0
    edge = np.ones((len(widths), 1), bool)
    first = np.maximum.accumulate(np.where(np.hstack([edge, steps]), places, 0), axis=1)
    lasts = np.where(np.hstack([steps, edge]), places, _KNOTS)
    last = np.minimum.accumulate(lasts[:, ::-1], axis=1)[:, ::-1]
    return np.where(raw[:, None], widths, np.diff(first + last))


def _ramps(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    widths = np.diff(knots)
    slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-30)
    return slopes, -knots[:, :-1] * slopes
