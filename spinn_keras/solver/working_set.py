"""One solve at one strength: a descent on a few inputs, then a check over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinn_keras.solver import policy
from spinn_keras.solver.descent import descend
from spinn_keras.solver.network import Network
from spinn_keras.solver.objective import Objective
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import slowness

# A working set may double, and always has room for this many more: a check costs many steps.
_LEAST_ROOM = 16


@dataclass(frozen=True)
class Solution:
    """A fit at one strength. `outputs` covers every row, in standardised units."""

    network: Network
    outputs: np.ndarray
    objective: float
    iterations: int
    converged: bool


class Scope:
    """The inputs that a fit on `sample` may use: the sorted `allowed`, or all.

    Attributes:
        pressure: For each of them, from the last `check`. It is above the strength of Ω exactly if
            zero is not optimal for the input.
    """

    def __init__(self, sample: Sample, allowed: np.ndarray | None = None) -> None:
        self.sample, self._allowed = sample, allowed
        problem = sample.problem
        self.inputs = np.arange(problem.n_inputs) if allowed is None else allowed
        self._usable = sample.scaling[self.inputs] > 0
        self._factors = sample.factors[self.inputs].astype(np.float32)
        self._group_ids = None if problem.group_ids is None else problem.group_ids[self.inputs]
        sizes = self._group_sum(self._usable.astype(np.float32))
        self._group_weights = self._group_sum(self._factors * self._usable) / np.sqrt(sizes.clip(1))
        self.pressure: np.ndarray | None = None

    def check(self, first_sums: np.ndarray, sparse_strength: float, group_ratio: float) -> None:
        """Takes the pressures from the loss's gradient in the first kernel's sums.

        Zero is optimal when the gradient, soft-thresholded by the lasso's share of the penalty,
        has a norm within the group lasso's share.
        """
        excess = self.sample.gradients(first_sums[first_sums.any(axis=1)], self._allowed)
        if group_ratio < 1:
            np.abs(excess, out=excess)
            excess -= (sparse_strength * (1 - group_ratio) * self._factors)[:, None]
            np.maximum(excess, 0, out=excess)
        norms = np.sqrt(self._group_sum(np.einsum("ij,ij->i", excess, excess)))
        limits = max(group_ratio, 1e-6) * self._group_weights
        self.pressure = np.divide(norms, limits, out=np.full_like(norms, np.inf), where=limits > 0)
        self.pressure[~self._usable] = -1

    def n_pressing(self, inputs: np.ndarray, threshold: float) -> int:
        """The number outside `inputs` whose pressure is above `threshold`."""
        assert self.pressure is not None
        is_pressing = self.pressure > threshold
        is_pressing[np.searchsorted(self.inputs, inputs)] = False
        return int(np.count_nonzero(is_pressing))

    def working_set(self, active: np.ndarray, size: int) -> np.ndarray:
        """`active`, the unpenalised inputs, and the most pressing up to `size`, in whole groups."""
        chosen = np.ones(len(self.inputs), bool)
        if size < len(chosen):
            assert self.pressure is not None
            priority = self.pressure.copy()
            priority[np.searchsorted(self.inputs, active)] = np.inf
            chosen[np.argpartition(-priority, size)[size:]] = False
            chosen |= priority == np.inf
        return self.inputs[(self._group_sum(chosen) > 0) & self._usable]

    def _group_sum(self, per_input: np.ndarray) -> np.ndarray:
        if self._group_ids is None:
            return per_input
        return np.bincount(self._group_ids, per_input)[self._group_ids]


class Solver:
    """Minimises a candidate's objective for a batch: a network for each of `scopes`.

    `precision` divides the problem's `tol`, or the `slowness` of the data if that is more.
    """

    def __init__(self, scopes: Sequence[Scope], candidate: Candidate, precision: float = 1) -> None:
        self.scopes, self._candidate = list(scopes), candidate
        self._problem = scopes[0].sample.problem
        needed = min(slowness(scope.sample, candidate) for scope in scopes)
        self._tol = self._problem.tol / max(precision, needed)
        if not candidate.is_convex:
            self._tol *= max(policy.MANY_ROWS / self._problem.n_observations, 1) + 1

    def solve(self, networks: Sequence[Network], strength: float) -> list[Solution]:
        """From `networks`, until no input outside a working set wants in, or the steps run out."""
        sparse_strength = strength * (1 - self._candidate.shrinkage)
        # Seeded units change the gradient. A linear model still has that of its last solve.
        if self._candidate.hidden_units or any(scope.pressure is None for scope in self.scopes):
            active = [network.inputs for network in networks]
            self._check(self._descend(networks, active, strength, max_steps=0)[1], sparse_strength)
        # The margin matches the accuracy of the descent, whose gradient the check relies on.
        threshold, n_steps = sparse_strength * (1 + 20 * self._tol), 0
        tried, room = set[bytes](), _LEAST_ROOM
        while True:
            chosen = self._working_sets(networks, sparse_strength, room)
            solutions, first_sums = self._descend(networks, chosen, strength, spent=n_steps)
            networks, n_steps = [each.network for each in solutions], solutions[0].iterations
            self._check(first_sums, sparse_strength)
            pairs = zip(self.scopes, chosen, strict=True)
            settled = not any(scope.n_pressing(inputs, threshold) for scope, inputs in pairs)
            if settled or not solutions[0].converged:
                return solutions
            # On a large table most pressures are estimates. Wrong ones would fill each set anew.
            if (key := np.concatenate(chosen).tobytes()) in tried:
                room *= 4
            tried.add(key)

    def shrink(self, networks: Sequence[Network], strength: float) -> list[Solution]:
        """As `solve`, with a ridge in the place of Ω: every input of a scope stays in use."""
        whole = [scope.working_set(scope.inputs, len(scope.inputs)) for scope in self.scopes]
        return self._descend(networks, whole, strength, only_shrinks=True)[0]

    def _working_sets(
        self, networks: Sequence[Network], threshold: float, room: int
    ) -> list[np.ndarray]:
        """All have the size that the neediest asks for, since the batch is padded to it anyway."""
        pairs, size = list(zip(self.scopes, networks, strict=True)), 0
        for scope, network in pairs:
            n_active, n_pressing = len(network.inputs), scope.n_pressing(network.inputs, threshold)
            size = max(size, n_active + min(n_pressing, max(n_active, room)))
        return [scope.working_set(network.inputs, size) for scope, network in pairs]

    def _check(self, first_sums: np.ndarray, sparse_strength: float) -> None:
        for scope, own in zip(self.scopes, first_sums, strict=True):
            scope.check(own, sparse_strength, self._candidate.group_ratio)

    def _descend(
        self,
        networks: Sequence[Network],
        working_sets: Sequence[np.ndarray],
        strength: float,
        *,
        max_steps: int | None = None,
        spent: int = 0,
        only_shrinks: bool = False,
    ) -> tuple[list[Solution], np.ndarray]:
        """The solutions, and the loss's gradient in their first kernel's sums."""
        problem, samples = self._problem, [scope.sample for scope in self.scopes]
        objective = Objective(
            samples, working_sets, networks, self._candidate, strength, only_shrinks
        )
        step_sizes = np.array([network.step_size for network in networks], np.float32)
        budget = problem.max_iter - spent if max_steps is None else max_steps
        end = descend(objective, step_sizes, self._tol, budget)
        fitted, outputs, first_sums = objective.results(end.point, end.step_sizes)
        members = zip(fitted, outputs, end.values.tolist(), strict=True)
        return [Solution(*each, spent + end.n_steps, end.converged) for each in members], first_sums
