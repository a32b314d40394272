"""A network that stores only the inputs it uses, and the ways to seed and merge networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from spinn_keras.core.parts import activate


@dataclass(frozen=True)
class Network:
    """`weights` alternates kernels and biases.

    The first kernel has shape `(inputs, copies, columns)`, and `weights[0][i]` is the group θ of
    input `inputs[i]`. Its columns beyond the length of the first bias are the direct path. With no
    hidden units, the only layer is that path.

    Attributes:
        step_size: That with which the solver reached it, and with which the next solve begins.
    """

    inputs: np.ndarray
    weights: list[np.ndarray]
    step_size: float = 0.1

    @property
    def n_units(self) -> int:
        """Those of the first layer."""
        return len(self.weights[1])

    def pruned(self) -> "Network":
        return self._kept(np.count_nonzero(self.weights[0], axis=(1, 2)) > 0)

    def restricted(self, inputs: np.ndarray) -> "Network":
        return self._kept(np.isin(self.inputs, inputs, assume_unique=True))

    def input_reach(self) -> np.ndarray:
        """‖θ_j ⊙ β‖ for each input in use."""
        return np.sqrt(squared_input_reach(self.weights))

    def _kept(self, mask: np.ndarray) -> "Network":
        kernel, *upper = self.weights
        return replace(self, inputs=self.inputs[mask], weights=[kernel[mask], *upper])


def squared_column_reach(weights: Sequence[np.ndarray]) -> np.ndarray:
    """How strongly each column of the first kernel drives the outputs: β², or 1 if it is direct.

    The weights may have a leading batch axis.
    """
    squares = np.ones_like(weights[-1])[..., None]
    for kernel in weights[-2:0:-2]:
        squares = np.square(kernel) @ squares
    columns = np.ones((*squares.shape[:-2], weights[0].shape[-1]), squares.dtype)
    columns[..., : squares.shape[-2]] = squares[..., 0]
    return columns


def squared_input_reach(weights: Sequence[np.ndarray]) -> np.ndarray:
    return np.einsum("...icu,...u->...i", np.square(weights[0]), squared_column_reach(weights))


def empty_network(
    hidden_units: Sequence[int], direct: bool, n_copies: int, null_outputs: np.ndarray
) -> Network:
    """The constant model, with every unit dead."""
    weights: list[np.ndarray] = []
    for shape in pairwise([0, *hidden_units, len(null_outputs)]):
        weights += [np.zeros(shape, np.float32), np.zeros(shape[1], np.float32)]
    n_direct = len(null_outputs) if direct and hidden_units else 0
    weights[0] = np.zeros((0, n_copies, len(weights[1]) + n_direct), np.float32)
    weights[-1] = null_outputs.astype(np.float32)
    return Network(np.empty(0, np.intp), weights)


def clear_idle_units(network: Network, penalised: np.ndarray, count: int) -> Network:
    """Clears the `count` weakest hidden units among those with no `penalised` input.

    An unpenalised input keeps every unit alive, with outgoing weights too small to draw in another.
    """
    kernel = network.weights[0].copy()
    is_linked = np.count_nonzero(kernel[..., : network.n_units], axis=1)
    idle = np.flatnonzero(~is_linked[penalised].any(axis=0))
    merit = squared_column_reach(network.weights)[idle] * is_linked[:, idle].any(axis=0)
    kernel[..., idle[np.argsort(merit, kind="stable")[:count]]] = 0
    return replace(network, weights=[kernel, *network.weights[1:]])


def seed_dead_units(
    network: Network, activation: str, rng: np.random.Generator, most: int, size: float = 1.0
) -> Network:
    """Seeds up to `most` dead units of each layer, and moves no prediction.

    A unit with no weight in and none out is stationary, and would never come back by itself.
    It gets a random bias and outgoing weights of norm `size`. Its output is still a constant, which
    is taken off the next layer's bias.
    """
    weights = [weight.copy() for weight in network.weights]
    # Top down, so that a unit is judged dead before the layer below gives it new weights.
    for layer in range(len(weights) - 4, -1, -2):
        incoming, bias, outgoing, next_bias = weights[layer : layer + 4]
        sizes = np.abs(incoming).reshape(-1, incoming.shape[-1]).sum(axis=0)[: len(bias)]
        # No prox acts on an upper kernel, so its weights only dwindle.
        dead = np.flatnonzero(sizes <= (1e-2 if layer else 0))
        next_bias += activate(bias[dead], activation) @ outgoing[dead]
        incoming[..., dead], outgoing[dead] = 0, 0
        seeded = dead[:most]
        # A ReLU passes a gradient only where its bias is positive.
        bias[seeded] = rng.uniform(-1 if activation == "tanh" else 0.1, 1, len(seeded))
        directions = rng.normal(size=(len(seeded), len(next_bias)))
        outgoing[seeded] = size * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        next_bias -= activate(bias[seeded], activation) @ outgoing[seeded]
    return replace(network, weights=weights)


def average(networks: Sequence[Network]) -> Network:
    """One wider network whose outputs are the mean of those of `networks`, all of one shape."""
    if len(networks) == 1:
        return networks[0]
    inputs, n_units = np.unique(np.concatenate([n.inputs for n in networks])), networks[0].n_units
    first = np.zeros((len(networks), len(inputs), *networks[0].weights[0].shape[1:]), np.float32)
    for kernel, network in zip(first, networks, strict=True):
        kernel[np.searchsorted(inputs, network.inputs)] = network.weights[0]
    _, first_biases, *upper = zip(*(network.weights for network in networks), strict=True)
    if not upper:
        return Network(inputs, [first.mean(axis=0), np.mean(first_biases, axis=0)])
    columns = [*first[..., :n_units], first[..., n_units:].mean(axis=0)]
    weights = [np.concatenate(columns, axis=2), np.concatenate(first_biases)]
    for kernels, biases in zip(upper[:-2:2], upper[1:-2:2], strict=True):
        weights += [block_diag(*kernels), np.concatenate(biases)]
    weights += [np.vstack(upper[-2]) / len(networks), np.mean(upper[-1], axis=0)]
    return Network(inputs, weights)
