"""The automatic grid of strengths, and the order in which a path visits them."""

import math

import numpy as np

from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample


def entry_gradient(sample: Sample) -> float:
    """The largest gradient that a penalised input of a linear model has at the constant fit."""
    problem = sample.problem
    residuals = sample.once(Sample.residuals) * sample.shares
    penalised = problem.usual_factors
    gradients = np.linalg.norm(sample.correlate(residuals), axis=1)[penalised]
    # Up to a point, factors say which inputs come first; the smallest would stretch the grid.
    factors = problem.factors[penalised]
    if not gradients.any():
        return 1.0
    return float(np.max(gradients / np.maximum(factors, np.median(factors) / 100)))


def seed_size(sample: Sample, ridge: float) -> float:
    """The norm of the output weights with which the first inputs enter.

    Ridge and penalty balance near this norm. From a smaller seed the weights grow to it in one
    solve, which loosens the penalty, and the path skips its sparsest models.
    """
    policy, gradient = sample.problem.policy, sample.once(entry_gradient)
    size = policy.seed_size_factor * gradient / math.sqrt(max(ridge, 1e-8) * sample.loss_unit)
    return float(np.clip(size, 1, policy.largest_seed))


def schedule(sample: Sample, candidate: Candidate) -> list[tuple[float, bool]]:
    """Each strength that a path solves at, in order, and whether it is one to be scored.

    A sparse start goes down from where the first input enters. A dense start goes up from well
    below the noise level. Strengths that the user fixed are approached along the same grid.
    """
    policy = sample.problem.policy
    if candidate.start == "dense":
        squares = np.square(sample.once(Sample.residuals)).sum(axis=0)
        noise = math.sqrt(squares @ sample.shares) or 1.0
        typical = sample.problem.typical_factor
        noise = min(policy.dense_start_noise_cap * sample.loss_unit, noise)
        first, direction = noise / math.sqrt(sample.n_observations) / typical, -1
    else:
        entry = sample.once(entry_gradient) * seed_size(sample, candidate.ridge)
        first, direction = policy.sparse_start_headroom * entry, 1
    # Whole powers of the ratio, so that rounding in the data cannot move the grid.
    top = round(math.log(first, policy.strength_ratio))
    grid = [policy.strength_ratio ** (top + direction * i) for i in range(policy.most_strengths)]
    if candidate.start == "dense":
        # Its first models overfit and are the slowest to solve, so it hurries through them.
        grid = [grid[1], grid[3], *grid[5:]]
    if candidate.strengths is None:
        return [(strength, True) for strength in grid]
    last = min(candidate.strengths) if direction > 0 else max(candidate.strengths)
    approach = {strength for strength in grid if direction * (strength - last) > 0}
    ordered = sorted(approach.union(candidate.strengths), reverse=direction > 0)
    return [(strength, strength in candidate.strengths) for strength in ordered]
