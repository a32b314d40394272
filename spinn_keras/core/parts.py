"""A fitted model: a few dense layers on some of the inputs, and a direct path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spinn_keras.core.curves import Curves
from spinn_keras.core.matrices import blocks

ACTIVATIONS = ("tanh", "relu")


@dataclass(frozen=True)
class Part:
    """A fit gives one. A stored model of format 4 may be a sum of several.

    Values have shape `(inputs, rows)`.

    Attributes:
        kind: `"network"`; `"linear"`, with no hidden units; or in format 4 `"wide"`, random units.
        weights: Kernels and biases in turn. The first kernel has a row for each copy of each input.
        curves: They make the copies. With none, there is one: the input itself.
        direct: The kernel from the copies straight to the outputs, beside the hidden units.
    """

    kind: str
    inputs: np.ndarray
    weights: list[np.ndarray]
    activation: str = "linear"
    curves: Curves | None = None
    direct: np.ndarray | None = None

    @property
    def n_copies(self) -> int:
        return 1 if self.curves is None else self.curves.levels.shape[1]

    def copies(self, values: np.ndarray) -> np.ndarray:
        """What the first layer reads, from the values of all the inputs."""
        own = values[self.inputs]
        return own if self.curves is None else self.curves(own).reshape(-1, values.shape[1])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        copies = self.copies(values)
        outputs = self.weights[-2].T @ self._layers(copies)[-1] + self.weights[-1][:, None]
        return outputs if self.direct is None else outputs + self.direct.T @ copies

    def slopes(self, copies: np.ndarray, output: int) -> np.ndarray:
        """Those of one output in `copies`, of shape `(inputs, copies, rows)`."""
        slopes = self.weights[-2][:, [output]]
        layers = self._layers(copies)
        for kernel, units in zip(self.weights[-4::-2], layers[:0:-1], strict=True):
            slopes = kernel @ (slopes * activation_slopes(units, self.activation))
        if self.direct is not None:
            slopes = slopes + self.direct[:, [output]]
        shape = len(self.inputs), self.n_copies, copies.shape[1]
        return np.broadcast_to(slopes, copies.shape).reshape(shape)

    def among(self, inputs: np.ndarray) -> "Part":
        """For the values of just the sorted `inputs`."""
        return replace(self, inputs=np.searchsorted(inputs, self.inputs))

    def _layers(self, copies: np.ndarray) -> list[np.ndarray]:
        """`copies`, and the values of each hidden layer."""
        layers = [copies]
        for kernel, bias in zip(self.weights[:-2:2], self.weights[1:-2:2], strict=True):
            layers.append(activate(kernel.T @ layers[-1] + bias[:, None], self.activation))
        return layers


def activate(sums: np.ndarray, activation: str) -> np.ndarray:
    return np.tanh(sums) if activation == "tanh" else np.maximum(sums, 0)


def activation_slopes(units: np.ndarray, activation: str) -> np.ndarray:
    """From what `activate` gave."""
    return 1 - np.square(units) if activation == "tanh" else np.sign(units)


def total(parts: Sequence[Part], values: np.ndarray) -> np.ndarray:
    """The sum of the parts' outputs. It takes the rows a few at a time."""
    widest = max(size for part in parts for size in part.weights[0].shape)
    outputs = np.empty((len(parts[0].weights[-1]), values.shape[1]))
    for rows in blocks(values.shape[1], widest):
        outputs[:, rows] = sum(part(values[:, rows]) for part in parts)
    return outputs
