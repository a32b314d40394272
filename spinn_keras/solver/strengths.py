"""The automatic grid of strengths, and the order in which a path visits them."""

import math

import numpy as np

from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample

_RATIO = 0.75
_LONGEST = 38


def entry_gradient(sample: Sample) -> float:
    """The largest gradient that a penalised input of a linear model has at the constant fit."""
    problem = sample.problem
    residuals = _null_slopes(sample) * sample.shares
    penalised = problem.factors > 0
    gradients = np.linalg.norm(sample.correlate(residuals), axis=1)[penalised]
    # Up to the median, factors say which inputs come first; a tiny one would stretch the grid.
    factors = problem.factors[penalised]
    if not gradients.any():
        return 1.0
    return float(np.max(gradients / np.maximum(factors, np.median(factors) / 100)))


def seed_size(gradient: float, ridge: float) -> float:
    """The norm of the output weights with which the first inputs enter.

    Ridge and penalty balance near this norm. From a smaller seed the weights grow to it in one
    solve, which loosens the penalty, and the path skips its sparsest models.
    """
    return float(np.clip(0.25 * gradient / math.sqrt(max(ridge, 1e-8)), 1, 10))


def schedule(sample: Sample, candidate: Candidate) -> list[tuple[float, bool]]:
    """Each strength that a path solves at, in order, and whether it is one to be scored.

    A sparse start goes down from where the first input enters. A dense start goes up from well
    below the noise level. Strengths that the user fixed are approached along the same grid.
    """
    if candidate.start == "dense":
        noise = math.sqrt(np.square(_null_slopes(sample)).sum(axis=0) @ sample.shares) or 1.0
        factors = sample.problem.factors[sample.problem.factors > 0]
        typical = np.median(factors) if len(factors) else 1.0
        first, direction = min(0.5, noise) / math.sqrt(sample.n_observations) / typical, -1
    else:
        gradient = sample.once(entry_gradient)
        # Twice as high, so that every fold starts empty: it has other gradients, and two seeds.
        first, direction = 2 * gradient * seed_size(gradient, candidate.ridge), 1
    # Whole powers of the ratio, so that rounding in the data cannot move the grid.
    top = round(math.log(first, _RATIO))
    grid = [_RATIO ** (top + direction * step) for step in range(_LONGEST)]
    if candidate.start == "dense":
        # Its first models overfit and are the slowest to solve, so it hurries through them.
        grid = [grid[1], grid[3], *grid[5:]]
    if candidate.strengths is None:
        return [(strength, True) for strength in grid]
    last = min(candidate.strengths) if direction > 0 else max(candidate.strengths)
    approach = {strength for strength in grid if direction * (strength - last) > 0}
    ordered = sorted(approach.union(candidate.strengths), reverse=direction > 0)
    return [(strength, strength in candidate.strengths) for strength in ordered]


def _null_slopes(sample: Sample) -> np.ndarray:
    """The slope of each row's loss in its outputs, negated, at the constant fit."""
    residuals = sample.centred_targets()
    return residuals * 2 / len(residuals) if sample.problem.loss == "squared_error" else residuals
