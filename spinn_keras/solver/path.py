"""A warm-started sequence of fits on one sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinn_keras.solver.network import (
    Network,
    average,
    clear_idle_units,
    empty_network,
    seed_dead_units,
)
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import screen
from spinn_keras.solver.strengths import seed_size
from spinn_keras.solver.working_set import Solution, WorkingSetSolver


def merge(solutions: Sequence[Solution]) -> Solution:
    """The average of `solutions`, as one network."""
    if len(solutions) == 1:
        return solutions[0]
    return Solution(
        average([solution.network for solution in solutions]),
        np.mean([solution.outputs for solution in solutions], 0),
        float(np.mean([solution.objective for solution in solutions])),
        sum(solution.iterations for solution in solutions),
        all(solution.converged for solution in solutions),
        any(solution.stalled for solution in solutions),
    )


def refit_on(
    sample: Sample, candidate: Candidate, solution: Solution, strength: float, inputs: np.ndarray
) -> Solution:
    """Solves again from `solution`, with only the sorted `inputs` allowed."""
    solver = WorkingSetSolver(sample, candidate, inputs)
    refitted = solver.solve(solution.network.restricted(inputs), strength)
    return replace(refitted, iterations=solution.iterations + refitted.iterations)


def strongest(problem: Problem, inputs: np.ndarray, merit: np.ndarray, count: int) -> np.ndarray:
    """The inputs of at most `count` features: the unpenalised, then whole groups by merit."""
    groups = inputs if problem.group_ids is None else problem.group_ids[inputs]
    _, members = np.unique(groups, return_inverse=True)
    sizes = np.bincount(members[np.unique(problem.features_of(inputs), return_index=True)[1]])
    merits = np.bincount(members, np.where(problem.factors[inputs] > 0, merit**2, np.inf))
    order = np.argsort(-merits, kind="stable")
    fitting = np.searchsorted(np.cumsum(sizes[order]), count, side="right")
    kept, count = order[:fitting].tolist(), count - sizes[order[:fitting]].sum()
    for group in order[fitting:] if count else ():
        if sizes[group] <= count:
            kept.append(group)
            count -= sizes[group]
    return inputs[np.isin(members, kept)]


class Path:
    """A candidate's network as the strength moves.

    A relaxed path takes no step back that leaves it within `validated` features.
    """

    def __init__(
        self,
        sample: Sample,
        candidate: Candidate,
        rng: np.random.Generator,
        validated: int = 0,
    ) -> None:
        self._sample, self._candidate, self._rng = sample, candidate, rng
        self._validated, self._is_penalised = validated, ~sample.problem.nearly_free
        dense_inputs = sample.problem.policy.dense_inputs
        allowed = screen(sample, dense_inputs) if candidate.start == "dense" else None
        self._solver = WorkingSetSolver(sample, candidate, allowed)
        self._network = empty_network(candidate.hidden_units, sample.null_outputs())
        self._outputs = sample.null_outputs()[:, None]
        self._first_seed = 1.0
        if allowed is not None:
            self._network = self._dense_network(allowed)
        else:
            size = seed_size(sample, candidate.ridge)
            self._first_seed = size ** (1 / max(len(candidate.hidden_units), 1))

    def advance(self, strength: float) -> Solution:
        problem = self._sample.problem
        penalised = self._is_penalised[self._network.inputs]
        size = 1.0 if penalised.any() else self._first_seed
        n_seeds = problem.policy.seeds_a_step
        network = clear_idle_units(self._network, penalised, n_seeds)
        network = seed_dead_units(network, problem.activation, self._rng, n_seeds, size)
        solution = self._solver.solve(network, strength)
        if self._candidate.start == "relaxed" and penalised.any() and self._let_in_noise(solution):
            self._solver = WorkingSetSolver(self._sample, self._candidate, network.inputs)
            solution = self._solver.solve(network, strength)
        self._network, self._outputs = solution.network, solution.outputs
        # The path goes on from the whole solution. Inputs leave by halves, so that one whose
        # twin was dropped can take over its work before it is judged.
        most = self._sample.max_features
        while most is not None and problem.n_features(solution.network.inputs) > most:
            network = solution.network
            count = max(most, problem.n_features(network.inputs) // 2)
            kept = strongest(problem, network.inputs, network.input_reach(), count)
            solution = refit_on(self._sample, self._candidate, solution, strength, kept)
        return solution

    def _let_in_noise(self, solution: Solution) -> bool:
        """Whether the inputs more than doubled, for a gain that noise could give as well.

        Entering inputs raise the output weights, which lowers the bar for the next ones. So noise
        comes in all at once, while the true inputs are still shrunk too much.
        """
        problem, inputs = self._sample.problem, solution.network.inputs
        before = problem.n_groups(self._network.inputs)
        entered = problem.n_groups(inputs) - before
        few = entered <= before + problem.policy.noise_entry_margin
        if few or problem.n_features(inputs) <= self._validated:
            return False
        return self._sample.gain_over_chance(self._outputs, solution.outputs) < entered

    def _dense_network(self, inputs: np.ndarray) -> Network:
        widest = max(self._candidate.hidden_units, default=0)
        problem = self._sample.problem
        size = problem.policy.dense_weight_size
        weights = seed_dead_units(
            self._network, problem.activation, self._rng, widest, size
        ).weights
        kernel = self._rng.normal(size=(len(inputs), len(weights[1])))
        kernel *= size / np.sqrt(max(len(inputs), 1))
        return Network(inputs, [kernel.astype(np.float32), *weights[1:]])
