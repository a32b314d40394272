"""One solve at one strength: the compiled loop on a few inputs, then a check over all of them."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from spinn_keras.solver.compiled import compiled_loop
from spinn_keras.solver.network import Network
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample


@dataclass(frozen=True)
class Solution:
    """A fit at one strength. `outputs` covers every row, in standardised units.

    One that is not `converged` ran out of steps, or `stalled`: its line search found none.
    """

    network: Network
    outputs: np.ndarray
    objective: float
    iterations: int
    converged: bool
    stalled: bool = False


class WorkingSetSolver:
    """Minimises a candidate's objective on a sample, over the sorted inputs `allowed`, or all."""

    def __init__(
        self,
        sample: Sample,
        candidate: Candidate,
        allowed: np.ndarray | None = None,
    ) -> None:
        self._sample, self._candidate = sample, candidate
        problem = self._problem = sample.problem
        self._rows = slice(None) if allowed is None else allowed
        self._allowed = np.arange(problem.n_inputs) if allowed is None else allowed
        self._usable = sample.scaling[self._rows] > 0
        self._factors = problem.factors[self._rows].astype(np.float32)
        sizes = self._group_sum(self._usable.astype(np.float32))
        self._group_weights = self._group_sum(self._factors * self._usable) / np.sqrt(sizes.clip(1))
        self._loop = compiled_loop(
            problem.family,
            problem.activation,
            len(candidate.hidden_units),
            problem.group_ids is not None,
        )
        self._step_size = 0.5
        self._pressure: np.ndarray | None = None

    def solve(self, network: Network, strength: float) -> Solution:
        """Starts from `network`, and ends when no input outside the working set wants in."""
        policy = self._problem.policy
        iterations, solves_due = 0, policy.reweighted_solves if self._candidate.concavity else 1
        pressure = self._pressure
        # Pressures that are all zero rank nothing, and new seeds die on a blind working set.
        if pressure is None or not np.any((pressure > 0) & (pressure < np.inf)):
            _, row_gradient = self._descend(network, strength, network.inputs, max_steps=0, tol=0)
            pressure = self._check(row_gradient, strength)
        while True:
            chosen = self._working_set(network.inputs, pressure, strength)
            budget = self._problem.max_iter - iterations
            tol = self._problem.tol * (policy.rough_solve_factor if solves_due > 1 else 1)
            inputs = self._allowed[chosen]
            solution, row_gradient = self._descend(network, strength, inputs, budget, tol)
            network, iterations = solution.network, iterations + solution.iterations
            solves_due -= 1
            # The pass over all inputs is the main cost on wide data, so reweighting comes first.
            if solves_due <= 0 and not chosen.all():
                pressure = self._check(row_gradient, strength)
            # The margin matches the accuracy of the loop, whose gradient the check relies on.
            wanting = pressure[~chosen] > strength * (1 + 20 * self._problem.tol)
            settled = solves_due <= 0 and not wanting.any()
            if settled or iterations >= self._problem.max_iter:
                self._pressure = pressure
                converged = settled and solution.converged
                return replace(solution, iterations=iterations, converged=converged)

    def _check(self, row_gradient: np.ndarray, strength: float) -> np.ndarray:
        """Each allowed input's pressure: above `strength` exactly if zero is not optimal for it.

        Zero is optimal when the gradient, soft-thresholded by the lasso's share of the penalty,
        has a norm within the group lasso's share.
        """
        ratio = self._candidate.group_ratio
        live = row_gradient[row_gradient.any(axis=1)]
        excess = self._sample.correlate(live, self._rows)
        if ratio < 1:
            np.abs(excess, out=excess)
            excess -= (strength * (1 - ratio) * self._factors)[:, None]
            np.maximum(excess, 0, out=excess)
        norms = np.sqrt(self._group_sum(np.einsum("ij,ij->i", excess, excess)))
        limits = max(ratio, 1e-6) * self._group_weights
        pressure = np.divide(norms, limits, out=np.full_like(norms, np.inf), where=limits > 0)
        pressure[~self._usable] = -1
        return pressure

    def _descend(
        self, network: Network, strength: float, inputs: np.ndarray, max_steps: int, tol: float
    ) -> tuple[Solution, np.ndarray]:
        """Runs the compiled loop on the sorted `inputs`, which include those of `network`."""
        sample, candidate, problem = self._sample, self._candidate, self._problem
        count, width = len(inputs), self._width(len(inputs))
        used = np.searchsorted(inputs, network.inputs)
        kernel = np.zeros((width, len(network.weights[1])), np.float32)
        kernel[used] = network.weights[0]
        factors = np.ones(width, np.float32)
        factors[:count] = problem.factors[inputs]
        group_ids = np.arange(width, dtype=np.int32)
        if problem.group_ids is not None:
            group_ids[:count] = np.unique(problem.group_ids[inputs], return_inverse=True)[1]
        if candidate.concavity:
            squares = np.bincount(group_ids[used], network.input_reach() ** 2, width)
            factors /= 1 + candidate.concavity * np.sqrt(squares[group_ids])
        settings = [strength, candidate.group_ratio, candidate.ridge, tol]
        settings += [max_steps, self._step_size]
        weights, outputs, row_gradient, report = self._loop(
            tf.constant(sample.padded_columns(inputs, width)),
            sample.padded_targets,
            sample.padded_shares,
            *map(tf.constant, (factors, group_ids, np.array(settings, np.float32), kernel)),
            *map(tf.constant, network.weights[1:]),
        )
        objective, steps, step_size, *endings = report.numpy().tolist()
        self._step_size = min(step_size, 10.0)
        fitted = Network(inputs, [weights[0].numpy()[:count], *(w.numpy() for w in weights[1:])])
        outputs = outputs.numpy()[:, : problem.n_rows]
        solution = Solution(fitted.pruned(), outputs, objective, int(steps), *map(bool, endings))
        return solution, row_gradient.numpy()[:, : problem.n_rows]

    def _working_set(self, active: np.ndarray, pressure: np.ndarray, strength: float) -> np.ndarray:
        """A mask of the active inputs, and as many of the most pressing as fill a width."""
        priority = pressure.copy()
        priority[np.searchsorted(self._allowed, active)] = np.inf
        needed = int(np.count_nonzero(priority == np.inf))
        wanting = int(np.count_nonzero(priority > strength)) - needed
        room = self._width(needed + min(wanting, max(4, needed // 8)))
        chosen = np.ones(len(priority), bool)
        if room < len(priority):
            chosen[np.argpartition(-priority, room)[room:]] = False
        return (self._group_sum(chosen) > 0) & self._usable

    def _width(self, count: int) -> int:
        """The next of a few widths. On few rows a narrow one is not worth its compilation."""
        width = 128 if self._sample.n_padded <= 160 else 32
        while width < count:
            width *= 4
        return min(width, max(32, 1 << (self._problem.n_inputs - 1).bit_length()))

    def _group_sum(self, per_input: np.ndarray) -> np.ndarray:
        if self._problem.group_ids is None:
            return per_input
        group_ids = self._problem.group_ids[self._rows]
        return np.bincount(group_ids, per_input)[group_ids]
