"""Rising curves through the quantiles of each input: its ranks, and its values within limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinn_keras.core.matrices import blocks

# A knot is the mean of a run of sorted values. More knots would follow the sample's chance wiggles.
_MOST_KNOTS, SHORTEST_RUN = 17, 5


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

    def knots(self, place: int) -> np.ndarray:
        """The values, in order, between which the copies of one input are straight."""
        is_ramp = self.slopes[place] > 0
        slopes, offsets = self.slopes[place, is_ramp], self.offsets[place, is_ramp]
        return np.append(-offsets / slopes, ((1 - offsets) / slopes)[-1:])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """From `(inputs, rows)` to `(inputs, copies, rows)`."""
        copies = np.empty((*self.levels.shape, values.shape[1]), self.slopes.dtype)
        # Small blocks stay in the processor's cache.
        for block in blocks(len(values), 16 * self.slopes.shape[1] * max(values.shape[1], 1)):
            ramps = self.slopes[block, :, None] * values[block, None]
            ramps += self.offsets[block, :, None]
            copies[block] = self.rises[block].swapaxes(1, 2) @ ramps.clip(0, 1, out=ramps)
        return copies + self.levels[..., None]

    def of_raw(self, means: np.ndarray, scaling: np.ndarray) -> "Curves":
        """The same in float64, for raw values where these took `(raw − means) · scaling`."""
        slopes, offsets, rises, levels = (each.astype(np.float64) for each in self.arrays)
        slopes *= scaling[:, None]
        return Curves(slopes, offsets - slopes * means[:, None], rises, levels)


def learn_curves(
    columns: np.ndarray,
    shares: np.ndarray,
    scales: Sequence[str],
    raw: np.ndarray,
    reach: np.ndarray,
    seen: np.ndarray,
) -> tuple[Curves, np.ndarray]:
    """The curves of centred `columns` on the rows that have `shares`, and their values on all.

    There is a copy for each of `scales`, `"none"` or `"rank"`, with the column's mean and variance,
    and then clipped at its `reach`, in deviations. The columns that `raw` marks are never ranked,
    nor clipped within their training range: their reach doubles until it covers that. So no knot
    is the value of one row.

    `seen` has the values on those rows. Packed columns have `shares` of their own shape.
    """
    seen, weights = np.sort(seen), shares.astype(np.float32)
    deviations = np.sqrt(_means(np.square(columns), weights))
    limit, is_raw = reach * deviations, raw[:, None]
    low, high = -_doubled(limit, -seen[:, :1] * is_raw), _doubled(limit, seen[:, -1:] * is_raw)
    inner, clipped = _knots(seen).clip(low, high), columns.clip(low, high)
    knots = np.hstack([low, inner, high])

    levels = _mid_ranks(inner)
    ranks = _interpolated(clipped, inner, levels)
    means = _means(ranks, weights)
    spreads = np.sqrt(_means(np.square(ranks - means), weights))
    factors = np.divide(deviations, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    levels, ranks = (levels - means) * factors, (ranks - means) * factors
    # A rare value has a rank far out, too.
    is_far = (np.abs(levels) > limit).any(axis=1)
    levels = levels.clip(low, high)
    ranks[is_far] = _interpolated(clipped[is_far], inner[is_far], levels[is_far])
    ranks[raw] = clipped[raw]
    levels = np.where(is_raw, knots, np.pad(levels, [(0, 0), (1, 1)], "edge"))

    heights = np.stack([knots if scale == "none" else levels for scale in scales], axis=2)
    values = np.stack([clipped if scale == "none" else ranks for scale in scales], axis=1)
    slopes = _slopes(knots)
    return Curves(slopes, -knots[:, :-1] * slopes, np.diff(heights, axis=1), heights[:, 0]), values


def pooled(values: np.ndarray) -> np.ndarray:
    """`values` in order, as they may be shared: each is the mean of a run of five or more.

    A value that five rows have stays. If fewer than five others are left, they are left out.
    """
    distinct, counts = np.unique(values, return_counts=True)
    is_common = counts >= SHORTEST_RUN
    common, rare = (np.repeat(distinct[own], counts[own]) for own in (is_common, ~is_common))
    runs = np.array_split(rare, len(rare) // SHORTEST_RUN) if len(rare) >= SHORTEST_RUN else []
    return np.sort(np.concatenate([common, *(np.full(len(run), run.mean()) for run in runs)]))


def _means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means = values @ weights if weights.ndim == 1 else (values * weights).sum(axis=1)
    return means[:, None]


def _doubled(limits: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    """`limits`, each doubled until it reaches its extreme."""
    ratios = np.divide(extremes, limits, out=np.ones_like(limits), where=limits > 0)
    return limits * 2 ** np.ceil(np.log2(np.maximum(ratios, 1)))


def _knots(ordered: np.ndarray) -> np.ndarray:
    """The means of runs of the `ordered` values. That of equal values is exactly their value."""
    n_rows = ordered.shape[1]
    if 1 < n_rows < 2 * SHORTEST_RUN:
        # The two runs overlap.
        size = min(SHORTEST_RUN, n_rows - 1)
        ordered, n_rows = np.hstack([ordered[:, :size], ordered[:, -size:]]), 2 * size
    count = min(max(n_rows // SHORTEST_RUN, 2), _MOST_KNOTS, n_rows)
    edges = np.linspace(0, n_rows, count + 1).astype(np.intp)
    means = np.add.reduceat(ordered, edges[:-1], axis=1) / np.diff(edges).astype(np.float32)
    return means.clip(ordered[:, edges[:-1]], ordered[:, edges[1:] - 1])


def _mid_ranks(knots: np.ndarray) -> np.ndarray:
    """Equal knots share the mean of their ranks."""
    places, steps = np.arange(knots.shape[1], dtype=np.float32), _slopes(knots) > 0
    edge = np.ones((len(knots), 1), bool)
    first = np.maximum.accumulate(np.where(np.hstack([edge, steps]), places, 0), axis=1)
    lasts = np.where(np.hstack([steps, edge]), places, len(places))
    return (first + np.minimum.accumulate(lasts[:, ::-1], axis=1)[:, ::-1]) / 2


def _interpolated(columns: np.ndarray, knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`np.interp` of every column at once, with the inputs along the fast axis."""
    rows, knots_by_ramp = columns.T.copy(), knots.T.copy()
    gains = (np.diff(levels) * _slopes(knots)).T.copy()
    total, ramp = np.tile(levels[:, 0], (len(rows), 1)), np.empty_like(rows)
    for start, end, gain in zip(knots_by_ramp, knots_by_ramp[1:], gains, strict=False):
        if not gain.any():  # As are most ramps of sparse counts.
            continue
        np.maximum(np.minimum(rows, end, out=ramp), start, out=ramp)
        ramp -= start
        ramp *= gain
        total += ramp
    return total.T.copy()


def _slopes(knots: np.ndarray) -> np.ndarray:
    """Those of the ramps from each knot to the next: 0 between equal ones."""
    widths = np.diff(knots)
    return np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-30)
