"""The objective of a batch of networks, each on its own sample and working set.

One product then serves all the folds, or all the restarts. Values have shape `(members, units,
rows)`, and a point is all the weights side by side, of shape `(members, weights)`.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from spinn_keras.core.numpy_ops import NUMPY_OPS
from spinn_keras.core.parts import activate, activation_slopes
from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.solver.batches import batch_of
from spinn_keras.solver.network import Network, squared_input_reach
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.strengths import kept_ridge

Weights = list[np.ndarray]


class SmoothPart:
    """The loss and the upper ridge.

    Within it the last hidden layer is centred, which the free output bias makes up for. Otherwise
    the units' means would set the step size.
    """

    def __init__(
        self, samples: Sequence[Sample], working_sets: Sequence[np.ndarray], ridge: float
    ) -> None:
        problem = samples[0].problem
        self._activation, self._ridge = problem.activation, ridge
        self._shares = np.array([sample.shares for sample in samples], np.float32)
        targets = np.array([sample.targets for sample in samples], np.float32)
        self._loss = problem.family.loss(targets, self._shares)
        self._batch = batch_of(samples, working_sets)

    def value(self, weights: Weights) -> np.ndarray:
        squares = sum(np.square(kernel).sum(axis=(1, 2)) for kernel in weights[2::2])
        return self._loss.value(self._forward(weights)[0]) + self._ridge * squares

    def gradients(self, weights: Weights) -> Weights:
        _, first_sums, upper = self.passes(weights)
        return [self._batch.products(first_sums), *upper]

    def passes(self, weights: Weights) -> tuple[np.ndarray, np.ndarray, Weights]:
        """The outputs, the gradient in the first kernel's sums, and that in each later weight."""
        outputs, layers = self._forward(weights)
        of_outputs = self._loss.gradient(outputs)
        upper = [of_outputs.sum(axis=2)]
        if not layers:
            return outputs, of_outputs, upper
        slopes = of_outputs - upper[0][..., None] * self._shares[:, None]
        for kernel, units in zip(weights[-2:0:-2], layers[::-1], strict=True):
            upper.insert(0, units @ slopes.swapaxes(1, 2) + 2 * self._ridge * kernel)
            # NumPy's product is slow over an axis of length 1.
            slopes = kernel * slopes if kernel.shape[2] == 1 else kernel @ slopes
            slopes *= activation_slopes(units, self._activation)
            upper.insert(0, slopes.sum(axis=2))
        if weights[0].shape[-1] > slopes.shape[1]:
            slopes = np.concatenate([slopes, of_outputs], axis=1)
        return outputs, slopes, upper

    def hidden_means(self, weights: Weights) -> np.ndarray | float:
        """What the centring takes off the outputs."""
        if len(weights) == 2:
            return 0.0
        means = self._forward(weights)[1][-1] @ self._shares[..., None]
        return (weights[-2] * means).sum(axis=1)

    def _forward(self, weights: Weights) -> tuple[np.ndarray, Weights]:
        """The outputs, and the values of each hidden layer."""
        n_members, n_inputs, n_copies, n_columns = weights[0].shape
        kernel = weights[0].reshape(n_members, n_inputs * n_copies, n_columns)
        first_sums, n_units = self._batch.sums(kernel), weights[1].shape[1]
        sums, layers = first_sums[:, :n_units], []
        for bias, kernel in zip(weights[1:-1:2], weights[2::2], strict=True):
            sums += bias[..., None]
            layers.append(activate(sums, self._activation))
            sums = kernel.swapaxes(1, 2) @ layers[-1]
        if layers:
            sums -= sums @ self._shares[..., None]
        if first_sums.shape[1] > n_units:
            sums += first_sums[:, n_units:]
        return sums + weights[-1][..., None], layers


class Objective:
    """A candidate's objective at one strength, with the `start` that `networks` give.

    `only_shrinks` puts ½‖θ‖² in the place of Ω(θ), so that no input leaves.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        working_sets: Sequence[np.ndarray],
        networks: Sequence[Network],
        candidate: Candidate,
        strength: float,
        only_shrinks: bool = False,
    ) -> None:
        self._smooth = SmoothPart(samples, working_sets, candidate.ridge)
        self._candidate, self._strength, self._only_shrinks = candidate, strength, only_shrinks
        self._working_sets = working_sets
        self._kept_ridge = kept_ridge(samples[0], candidate, strength)
        problem, size = samples[0].problem, (len(samples), max(map(len, working_sets)))
        kernels = np.zeros((*size, *networks[0].weights[0].shape[1:]), np.float32)
        factors, group_ids = np.ones(size, np.float32), np.arange(size[0] * size[1]).reshape(size)
        for member, (inputs, network) in enumerate(zip(working_sets, networks, strict=True)):
            kernels[member, np.searchsorted(inputs, network.inputs)] = network.weights[0]
            factors[member, : len(inputs)] = samples[member].factors[inputs]
            if problem.group_ids is not None:
                group_ids[member, : len(inputs)] = member * size[1] + problem.group_places(inputs)
        groups = None if problem.group_ids is None else group_ids
        self._unweighted = SparseGroupPenalty(0, candidate.group_ratio, factors, groups, NUMPY_OPS)

        upper = zip(*(network.weights[1:] for network in networks), strict=True)
        weights = [kernels, *map(np.stack, upper)]
        weights[-1] += self._smooth.hidden_means(weights)
        edges = pairwise(accumulate((each[0].size for each in weights), initial=0))
        self._layout = [(slice(*at), each.shape) for at, each in zip(edges, weights, strict=True)]
        self.start = _joined(weights)
        self._weigh(weights)

    def value(self, point: np.ndarray) -> np.ndarray:
        return self._smooth.value(self._split(point)) + self._penalty_value(point)

    def gradient(self, point: np.ndarray) -> np.ndarray:
        """That of the smooth part."""
        return _joined(self._smooth.gradients(self._split(point)))

    def prox(self, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """In place. Ω is homogeneous, so the ridge on θ only rescales the result of its prox."""
        groups = self._groups(point)
        shrinking = 1 + steps[..., None] * self._ridges
        np.divide(self._sparsity.prox(groups, steps), shrinking, out=groups)
        return point

    def reweight(self, point: np.ndarray) -> np.ndarray | float:
        """Takes the concave penalty's factors at `point`, and gives the change in `value` there."""
        if not self._candidate.concavity:
            return 0.0
        before = self._penalty_value(point)
        self._weigh(self._split(point))
        return self._penalty_value(point) - before

    def results(
        self, point: np.ndarray, steps: np.ndarray
    ) -> tuple[list[Network], np.ndarray, np.ndarray]:
        """The networks at `point`, their outputs, and the gradient in the first kernel's sums."""
        weights = self._split(point)
        outputs, first_sums, _ = self._smooth.passes(weights)
        weights[-1] = weights[-1] - self._smooth.hidden_means(weights)
        networks = [
            Network(inputs, [kernel[: len(inputs)], *upper], step.item()).pruned()
            for inputs, step, kernel, *upper in zip(
                self._working_sets, steps, *weights, strict=True
            )
        ]
        return networks, outputs, first_sums

    def _weigh(self, weights: Weights) -> None:
        penalty, shrinkage = self._unweighted, self._candidate.shrinkage
        factors = penalty.factors
        if concavity := self._candidate.concavity:
            reach = np.sqrt(penalty.group_sum(squared_input_reach(weights)))
            factors = factors / (1 + concavity * reach)
        sparse_strength = self._strength * (1 - shrinkage)
        ridges = self._strength * shrinkage * penalty.group_mean(penalty.factors)
        if self._only_shrinks:
            ridges += sparse_strength * penalty.group_mean(factors)
            sparse_strength = 0.0
        self._sparsity = penalty._replace(strength=sparse_strength, factors=factors)
        self._ridges = ridges[..., None]
        if self._candidate.shrinks_kept_inputs and not penalty.factors.all():
            self._ridges = self._ridges + self._ridges_of_kept(weights)

    def _ridges_of_kept(self, weights: Weights) -> np.ndarray:
        """For each weight of the first kernel. The direct path has none."""
        kernel, penalty = weights[0], self._unweighted
        to_units = np.arange(kernel.shape[-1]) < weights[1].shape[-1]
        reach = np.sqrt(penalty.group_sum(squared_input_reach([kernel * to_units, *weights[1:]])))
        easing = 1 + self._candidate.concavity * reach
        ridges = 2 * self._kept_ridge / easing * (penalty.factors == 0)
        return ridges[..., None] * np.tile(to_units, kernel.shape[2])

    def _penalty_value(self, point: np.ndarray) -> np.ndarray:
        groups = self._groups(point)
        return self._sparsity.value(groups) + np.einsum("miu,miu->m", self._ridges, groups**2) / 2

    def _split(self, point: np.ndarray) -> Weights:
        return [point[:, at].reshape(shape) for at, shape in self._layout]

    def _groups(self, point: np.ndarray) -> np.ndarray:
        """A view of the first kernel, with a row for each input."""
        at, (n_members, n_inputs, n_copies, n_columns) = self._layout[0]
        return point[:, at].reshape(n_members, n_inputs, n_copies * n_columns)


def _joined(weights: Weights) -> np.ndarray:
    return np.concatenate([each.reshape(len(each), -1) for each in weights], axis=1)
