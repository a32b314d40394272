"""Fits that are held to some of their inputs: by `max_features`, a panel, a vote or a test."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinn_keras.solver import policy
from spinn_keras.solver.network import Network, squared_column_reach
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.working_set import Scope, Solution, Solver


def within_limit(
    samples: Sequence[Sample], candidate: Candidate, solutions: list[Solution], strength: float
) -> list[Solution]:
    """Drops the weakest features until the limit holds, and fills a panel with the next to enter.

    They leave a few at a time, so that one whose twin was dropped can take over its work before it
    is judged.
    """
    problem = samples[0].problem
    limits = [sample.max_features or problem.n_inputs for sample in samples]
    if problem.is_panel:
        filled = list(map(_filled, samples, solutions, limits))
        solutions = refit_on(samples, candidate, solutions, strength, filled)
    while True:
        networks = [each.network for each in solutions]
        sizes = np.array([problem.n_features(network.inputs) for network in networks])
        if (sizes <= limits).all():
            return solutions
        counts = np.maximum(limits, (policy.STRENGTH_RATIO * sizes).astype(int))
        kept = [
            strongest(problem, network.inputs, network.input_reach(), count)
            for network, count in zip(networks, counts.tolist(), strict=True)
        ]
        solutions = refit_on(samples, candidate, solutions, strength, kept)


def refit_on(
    samples: Sequence[Sample],
    candidate: Candidate,
    solutions: Sequence[Solution],
    strength: float,
    inputs: Sequence[np.ndarray],
) -> list[Solution]:
    """Solves again from `solutions`, each on its sorted `inputs`. A panel keeps all of them."""
    solver = Solver(list(map(Scope, samples, inputs)), candidate)
    starts = [each.network.restricted(own) for each, own in zip(solutions, inputs, strict=True)]
    solve = solver.shrink if samples[0].problem.is_panel else solver.solve
    return [
        replace(new, iterations=old.iterations + new.iterations)
        for old, new in zip(solutions, solve(starts, strength), strict=True)
    ]


def without_chance_inputs(
    sample: Sample, candidate: Candidate, network: Network, strength: float
) -> Network:
    """Drops the weakest group for as long as it gains less than the best noise input would."""

    def solved(start: Network) -> Solution:
        return Solver([Scope(sample, start.inputs)], candidate).solve([start], strength)[0]

    problem, solution = sample.problem, solved(network)
    while True:
        network = solution.network
        is_open = ~problem.nearly_free[network.inputs]
        inputs = network.inputs[is_open]
        if problem.n_groups(inputs) < 2:
            return network
        members = problem.group_places(inputs)
        weakest = np.bincount(members, _variances(sample, network)[is_open]).argmin()
        without = solved(
            network.restricted(np.setdiff1d(network.inputs, inputs[members == weakest]))
        )
        if sample.gain_over_chance(without.outputs, solution.outputs) >= 1:
            return network
        solution = without


def strongest(problem: Problem, inputs: np.ndarray, merit: np.ndarray, count: int) -> np.ndarray:
    """The inputs of at most `count` features: the unpenalised, then whole groups by merit."""
    members = problem.group_places(inputs)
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


def _variances(sample: Sample, network: Network) -> np.ndarray:
    """Of what each input sends toward the outputs. Large weights on its two copies may cancel."""
    copies, kernel = sample.copies(network.inputs), network.weights[0]
    covariances = (copies * sample.shares) @ copies.swapaxes(1, 2)
    return (kernel * (covariances @ kernel)).sum(axis=1) @ squared_column_reach(network.weights)


def _filled(sample: Sample, solution: Solution, size: int) -> np.ndarray:
    """The inputs of `solution`, and if they are too few, those that its residuals ask for most."""
    problem, active = sample.problem, solution.network.inputs
    if problem.n_features(active) >= size:
        return active
    usable = np.flatnonzero(sample.scaling > 0)
    gradients = sample.gradients(sample.loss_gradient(solution.outputs))[usable]
    merit = np.linalg.norm(gradients, axis=1) / np.maximum(sample.factors[usable], 1e-10)
    merit[np.isin(usable, active)] = np.inf
    return strongest(problem, usable, merit, size)
