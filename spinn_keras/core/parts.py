"""A fitted model is a sum of parts, each a few dense layers on some of the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spinn_keras.core.curves import Curves
from spinn_keras.core.matrices import blocks


@dataclass(frozen=True)
class Part:
    """Values have shape `(inputs, rows)`.

    Attributes:
        kind: `"network"`, the sparse-input one; `"linear"`, a direct path to the outputs; or
            `"wide"`, a layer of random units of which only the output weights are fitted.
        weights: Kernels and biases in turn. The first kernel has a row for each copy of each input.
        curves: They make the copies. With none, there is one: the input itself.
    """

    kind: str
    inputs: np.ndarray
    weights: list[np.ndarray]
    activation: str = "linear"
    curves: Curves | None = None

    @property
    def n_copies(self) -> int:
        return 1 if self.curves is None else self.curves.levels.shape[1]

    def copies(self, values: np.ndarray) -> np.ndarray:
        """What the first layer reads, from the values of all the inputs."""
        own = values[self.inputs]
        return own if self.curves is None else self.curves(own).reshape(-1, values.shape[1])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        sums = self.weights[0].T @ self.copies(values) + self.weights[1][:, None]
        for kernel, bias in zip(self.weights[2::2], self.weights[3::2], strict=True):
            sums = kernel.T @ activate(sums, self.activation) + bias[:, None]
        return sums

    def times(self, factor: float | np.ndarray) -> "Part":
        return replace(self, weights=[*self.weights[:-2], *(w * factor for w in self.weights[-2:])])

    def among(self, inputs: np.ndarray) -> "Part":
        """For the values of just the sorted `inputs`."""
        return replace(self, inputs=np.searchsorted(inputs, self.inputs))


def activate(sums: np.ndarray, activation: str) -> np.ndarray:
    return np.tanh(sums) if activation == "tanh" else np.maximum(sums, 0)


def inputs_of(parts: Sequence[Part]) -> np.ndarray:
    return np.unique(np.concatenate([part.inputs for part in parts]))


def total(parts: Sequence[Part], values: np.ndarray) -> np.ndarray:
    """The sum of the parts' outputs. A wide layer takes the rows a few at a time."""
    widest = max(size for part in parts for size in part.weights[0].shape)
    outputs = np.empty((len(parts[0].weights[-1]), values.shape[1]))
    for rows in blocks(values.shape[1], widest):
        outputs[:, rows] = sum(part(values[:, rows]) for part in parts)
    return outputs
