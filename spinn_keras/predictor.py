"""A fitted network, from raw inputs to predictions in the user's units."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax


@dataclass(frozen=True)
class Predictor:
    """Dense layers, in float64, on the selected columns `inputs` of `n_inputs`.

    Attributes:
        weights: Kernels and biases in turn, with all scaling folded in.
        classifies: Whether the outputs are class probabilities.
        dtype: `"float64"` if float32 would blur a selected input or the target.
    """

    n_inputs: int
    inputs: np.ndarray
    weights: list[np.ndarray]
    activation: str
    classifies: bool
    dtype: str

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.on_selected(X[:, self.inputs])

    def on_selected(self, selected: np.ndarray) -> np.ndarray:
        values = selected @ self.weights[0] + self.weights[1]
        for kernel, bias in zip(self.weights[2::2], self.weights[3::2], strict=True):
            values = np.tanh(values) if self.activation == "tanh" else np.maximum(values, 0)
            values = values @ kernel + bias
        return softmax(values, axis=1) if self.classifies else values
