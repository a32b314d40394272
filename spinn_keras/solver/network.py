"""A network that stores only the inputs it uses, and the ways to seed and merge networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from spinn_keras.core.parts import activate


@dataclass(frozen=True)
class Network:
    """`weights` alternates kernels and biases. Row i of the first kernel is input `inputs[i]`."""

    inputs: np.ndarray
    weights: list[np.ndarray]

    def pruned(self) -> "Network":
        return self.restricted(self.inputs[self.weights[0].any(axis=1)])

    def restricted(self, inputs: np.ndarray) -> "Network":
        kept = np.isin(self.inputs, inputs, assume_unique=True)
        return Network(self.inputs[kept], [self.weights[0][kept], *self.weights[1:]])

    def unit_reach(self) -> np.ndarray:
        """How strongly each first-layer unit drives the outputs: |β| with one hidden layer."""
        squares = np.ones(len(self.weights[-1]))
        for kernel in self.weights[:0:-1][1::2]:
            squares = np.square(kernel) @ squares
        return np.sqrt(squares)

    def input_reach(self) -> np.ndarray:
        """‖θ_j ⊙ β‖ for each input in use."""
        return np.linalg.norm(self.weights[0] * self.unit_reach(), axis=1)


def empty_network(hidden_units: Sequence[int], null_outputs: np.ndarray) -> Network:
    """The constant model, with every unit dead."""
    weights = []
    for shape in pairwise([0, *hidden_units, len(null_outputs)]):
        weights += [np.zeros(shape, np.float32), np.zeros(shape[1], np.float32)]
    weights[-1] = null_outputs.astype(np.float32)
    return Network(np.empty(0, np.intp), weights)


def clear_idle_units(network: Network, penalised: np.ndarray, count: int) -> Network:
    """Clears the `count` weakest first-layer units among those with no `penalised` input.

    An unpenalised input keeps every unit alive, with outgoing weights too small to draw in another.
    """
    kernel = network.weights[0].copy()
    idle = np.flatnonzero(~kernel[penalised].any(axis=0))
    merit = network.unit_reach()[idle] * kernel[:, idle].any(axis=0)
    kernel[:, idle[np.argsort(merit, kind="stable")[:count]]] = 0
    return Network(network.inputs, [kernel, *network.weights[1:]])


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
        dead = np.flatnonzero(np.abs(incoming).sum(axis=0) <= (1e-2 if layer else 0))
        next_bias += activate(bias[dead], activation) @ outgoing[dead]
        incoming[:, dead], outgoing[dead] = 0, 0
        seeded = dead[:most]
        # A ReLU passes a gradient only where its bias is positive.
        bias[seeded] = rng.uniform(-1 if activation == "tanh" else 0.1, 1, len(seeded))
        directions = rng.normal(size=(len(seeded), len(next_bias)))
        outgoing[seeded] = size * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        next_bias -= activate(bias[seeded], activation) @ outgoing[seeded]
    return Network(network.inputs, weights)


def average(networks: Sequence[Network]) -> Network:
    """One wider network whose outputs are the mean of those of `networks`, all of one depth."""
    inputs = np.unique(np.concatenate([network.inputs for network in networks]))
    layers = [list(group) for group in zip(*(n.weights for n in networks), strict=True)]
    for number, network in enumerate(networks):
        layers[0][number] = np.zeros((len(inputs), len(network.weights[1])), np.float32)
        layers[0][number][np.searchsorted(inputs, network.inputs)] = network.weights[0]
    if len(layers) == 2:
        return Network(inputs, [np.mean(group, axis=0) for group in layers])
    weights = [np.hstack(layers[0]), np.concatenate(layers[1])]
    for kernels, biases in zip(layers[2:-2:2], layers[3:-2:2], strict=True):
        weights += [block_diag(*kernels), np.concatenate(biases)]
    weights += [np.vstack(layers[-2]) / len(networks), np.mean(layers[-1], axis=0)]
    return Network(inputs, weights)
