"""What a search works on: the data, its folds and the settings that no candidate changes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Problem:
    """Plain arrays and numbers, so that it can be sent to other machines.

    Attributes:
        features: float32, of shape `(inputs, rows)`: a working set is a few contiguous reads.
            Each input is centred and scaled, which keeps its precision. Every fold standardises
            again from its own rows, and that undoes this first scaling exactly.
        targets: Of shape `(outputs, rows)`: responses in the user's units, or class indicators.
        row_weights: The number of observations that each row stands for.
        loss: A key of `core.losses.ROW_LOSSES`.
        folds: The training rows and the validation rows of each fold.
        factors: The penalty factor of each input.
        group_ids: As `core.groups.resolve_groups` gives them.
        common_scale: Whether the inputs share one scale, instead of unit variance each.
        max_features: The most inputs that a model may use.
        samples: The cache of `Sample.of`. Clear it to free the data at once: they refer back.
    """

    features: np.ndarray
    targets: np.ndarray
    row_weights: np.ndarray
    loss: str
    folds: tuple[tuple[np.ndarray, np.ndarray], ...]
    factors: np.ndarray
    group_ids: np.ndarray | None = None
    common_scale: bool = False
    max_features: int | None = None
    activation: str = "tanh"
    max_iter: int = 5000
    tol: float = 1e-3
    seed: int = 0
    samples: dict[int | None, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "samples": {}}

    @property
    def n_inputs(self) -> int:
        return self.features.shape[0]

    @property
    def n_rows(self) -> int:
        return self.features.shape[1]

    @property
    def n_observations(self) -> float:
        return float(self.row_weights.sum())

    @property
    def n_unpenalised(self) -> int:
        return int(np.count_nonzero(self.factors == 0))

    def n_groups(self, inputs: np.ndarray) -> int:
        return len(inputs if self.group_ids is None else np.unique(self.group_ids[inputs]))

    def with_whole_groups(self, inputs: np.ndarray) -> np.ndarray:
        """`inputs`, sorted, and every input that shares a group with one of them."""
        if self.group_ids is None:
            return np.unique(inputs)
        return np.flatnonzero(np.isin(self.group_ids, self.group_ids[inputs]))


@dataclass(frozen=True)
class Candidate:
    """One setting of everything but the strength, which its path sweeps.

    Attributes:
        start: `"sparse"` walks down from the empty model, `"dense"` up from a full one.
            `"relaxed"` is sparse, but closes to new inputs once they come as a flood of noise.
        members: The number of networks that are averaged, as `Path` describes.
        strengths: The strengths to score, or `None` for an automatic grid.
    """

    group_ratio: float
    ridge: float
    hidden_units: tuple[int, ...]
    concavity: float = 0.0
    start: str = "sparse"
    members: int = 1
    strengths: tuple[float, ...] | None = None


def blocks(n_inputs: int, n_rows: int) -> Iterator[slice]:
    """Slices of the inputs, small enough that a float64 copy of one is no burden."""
    size = max(1, _BLOCK_CELLS // n_rows)
    return (slice(first, first + size) for first in range(0, n_inputs, size))


def column_moments(
    columns: np.ndarray, weights: np.ndarray, common_scale: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of each row of `columns`, and the factor that gives it unit variance.

    The factor is 0 for one that is constant wherever the weight is positive.
    """
    used = np.flatnonzero(weights)
    shares = weights[used] / weights[used].sum()
    means, variances = np.empty(len(columns)), np.empty(len(columns))
    for block in blocks(*columns.shape):
        values = columns[block][:, used].astype(np.float64)
        # Measured from one of its own values, a constant has a variance of exactly 0.
        origin = values[:, 0].copy()
        values -= origin[:, None]
        offset = values @ shares
        values -= offset[:, None]
        means[block], variances[block] = origin + offset, np.square(values, out=values) @ shares
    varying = variances > 0
    if common_scale and varying.any():
        variances[:] = variances[varying].mean()
    return means, np.divide(1, np.sqrt(variances), out=np.zeros(len(columns)), where=varying)
