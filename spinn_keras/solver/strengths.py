"""The automatic grid of strengths, and the order in which a path visits them."""

import math

import numpy as np

from spinn_keras.solver import policy
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import slowness

# No penalised feature enters a model at this strength.
BARRING_STRENGTH = 1e9
# Enough to span a factor of 60,000. Validation nearly always ends a path first.
_MOST_STRENGTHS = 32
# A sparse path begins with one strength this many steps up its grid, where every fold is empty.
_STEPS_TO_EMPTY = 4
# With no ridge above, or no sparsity below, the balances in this file would be endless.
_LARGEST_SEED, _LEAST_SPARSITY = 10, 1e-3


def entry_gradient(sample: Sample) -> float:
    """The largest gradient that a penalised input of a linear model has at the constant fit.

    It is at least that of a typical noise input, which some fold would have.
    """
    problem, penalised = sample.problem, sample.problem.usual_factors
    weighted = sample.residuals * sample.shares
    gradients = np.linalg.norm(sample.gradients(weighted), axis=1)[penalised]
    if not gradients.any():
        return 1.0
    gradients = np.maximum(gradients, np.linalg.norm(weighted))
    # Up to a point, factors say which inputs come first; the smallest would stretch the grid.
    return float(np.max(gradients / sample.factors[penalised].clip(problem.typical_factor / 100)))


def seed_size(sample: Sample, candidate: Candidate) -> float:
    """The norm of the output weights with which the first inputs enter.

    Ridge and penalty balance near this norm. From a smaller seed the weights grow to it in one
    solve, which loosens the penalty, and the path skips its sparsest models.
    """
    if not candidate.hidden_units:
        return 1.0
    balance = sample.once(entry_gradient) / math.sqrt(candidate.ridge * sample.loss_unit + 1e-30)
    return float(np.clip(policy.SEED_SIZE * balance, 1, _LARGEST_SEED))


def kept_ridge(sample: Sample, candidate: Candidate, strength: float) -> float:
    """That on the weights from an unpenalised input to the units, before the concavity eases it.

    With none, such an input makes steps at no cost, and a few of them learn the rows by heart.
    """
    return strength if strength < BARRING_STRENGTH else _least_strength(sample, candidate)


def schedule(sample: Sample, candidate: Candidate) -> list[tuple[float, bool]]:
    """Each strength that a path solves at, in order, and whether it is one to be scored.

    A sparse start goes down from the empty model. A dense start goes up from well below the noise
    level. Strengths that the user fixed are approached along the same grid.
    """
    goes_down = candidate.start != "dense"
    grid = _grid_down(sample, candidate) if goes_down else _grid_up(sample, candidate)
    if (asked := candidate.strengths) is None:
        return [(strength, True) for strength in grid]
    # Only screened inputs need shedding by degrees, and not if all of them must go.
    if not goes_down and min(asked) > grid[-1]:
        grid = []
    approach = {each for each in grid if (each > min(asked) if goes_down else each < max(asked))}
    ordered = sorted(approach.union(asked), reverse=goes_down)
    return [(strength, strength in asked) for strength in ordered]


def _grid_down(sample: Sample, candidate: Candidate) -> list[float]:
    entry = sample.once(entry_gradient) * seed_size(sample, candidate)
    entry /= max(1 - candidate.shrinkage, _LEAST_SPARSITY)
    # Whole powers of the ratio, so that rounding in the data cannot move the grid.
    power = round(math.log(entry / sample.loss_unit, policy.STRENGTH_RATIO))
    steps = [-_STEPS_TO_EMPTY, *range(_MOST_STRENGTHS)]
    return [sample.loss_unit * policy.STRENGTH_RATIO ** (power + step) for step in steps]


def _grid_up(sample: Sample, candidate: Candidate) -> list[float]:
    # The same weights have a larger Ω, the more of it is ‖θ‖₁.
    lasso_size = math.sqrt(candidate.hidden_units[0]) if candidate.hidden_units else 1
    size = candidate.group_ratio + lasso_size * (1 - candidate.group_ratio)
    first = _least_strength(sample, candidate) / (size * sample.problem.typical_factor)
    # A higher one would drop near copies before their differences have been fitted.
    first /= slowness(sample, candidate)
    if candidate.concavity:
        # A large loss, as of many events, pays for learning the rows by heart at higher strengths.
        first *= max(sample.null_loss / sample.loss_unit - 1, 1)
    return [first / policy.STRENGTH_RATIO**step for step in range(_MOST_STRENGTHS)]


def _least_strength(sample: Sample, candidate: Candidate) -> float:
    """That of a group lasso below which a network only overfits."""
    # A concave penalty eases as the output weights grow, and a heavy ridge holds them down.
    usual_ridge = policy.CONCAVE_RIDGE * sample.loss_unit
    easing = 2 + candidate.concavity * math.sqrt(usual_ridge / max(candidate.ridge, usual_ridge))
    return policy.DENSE_STRENGTH * sample.loss_unit * easing / math.sqrt(sample.n_observations)
