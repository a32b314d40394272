"""A first look at the inputs: those that a dense start begins with, and how alike they are."""

import numpy as np
from scipy.special import ndtr

from spinn_keras.solver import policy
from spinn_keras.solver.evidence import best, evidence_of
from spinn_keras.solver.problem import Candidate
from spinn_keras.solver.sample import Sample

Norms = tuple[tuple[int, float], ...]

# Exact copies would ask for endless precision.
_MOST_SLOWNESS = 10


def screen(sample: Sample, is_concave: bool) -> tuple[np.ndarray, np.ndarray]:
    """The sorted inputs of a dense start, and the sizes of their first weights, with a norm of 1.

    A concave penalty keeps a few, which should each add something. They begin larger as they beat
    chance, or the units would learn the rows by heart from the others, and lose the signal.
    """
    problem, evidence = sample.problem, sample.once(evidence_of)
    count = policy.CONCAVE_INPUTS if is_concave else policy.CONVEX_INPUTS
    merits = evidence.added if is_concave else evidence.overall
    chosen = _completed(sample, best(np.arange(problem.n_inputs), merits, count))
    # Where most inputs pass, an interaction that leaves no evidence may be among them.
    passed = len(chosen) / problem.n_inputs
    sizes = ndtr(merits[chosen]) + passed if is_concave else np.ones(len(chosen))
    return chosen, sizes / np.linalg.norm(sizes)


def screen_by_norms(sample: Sample, norms: Norms) -> tuple[np.ndarray, np.ndarray]:
    """As `screen`, for features that each have a norm from an earlier fit."""
    problem, by_feature = sample.problem, np.zeros(sample.problem.n_inputs)
    # A norm may have been rounded to 0.
    by_feature[[feature for feature, _ in norms]] = [max(norm, 1e-6) for _, norm in norms]
    sizes = by_feature[problem.features_of(np.arange(problem.n_inputs))]
    chosen = _completed(sample, np.flatnonzero(sizes))
    return chosen, sizes[chosen] / np.linalg.norm(sizes[chosen])


def _completed(sample: Sample, inputs: np.ndarray) -> np.ndarray:
    """With the unpenalised inputs and the rest of each group, and without the constant ones."""
    problem = sample.problem
    inputs = problem.with_whole_groups(np.union1d(inputs, np.flatnonzero(problem.nearly_free)))
    return inputs[sample.scaling[inputs] > 0]


def slowness(sample: Sample, candidate: Candidate) -> int:
    """How many times less a step gains, where the leading inputs are nearly one, as in a spectrum.

    What they share sets the step size, while the signal lies in their differences. Accelerated
    steps slow down by the root of that ratio.
    """
    return sample.once(_slowness_of_screened if candidate.starts_from_few else _slowness_of_first)


def _slowness_of_first(sample: Sample) -> int:
    return _slowness(sample, sample.first_merits())


def _slowness_of_screened(sample: Sample) -> int:
    return _slowness(sample, sample.once(evidence_of).added)


def _slowness(sample: Sample, merits: np.ndarray) -> int:
    usable = np.flatnonzero(sample.scaling > 0)
    if len(usable) < 2:
        return 1
    columns = sample.columns(best(usable, merits, policy.CONCAVE_INPUTS))
    variances = np.linalg.eigvalsh((columns * sample.shares) @ columns.T)
    unshared = variances[:-1].mean() / variances.mean()
    return int(max(unshared, _MOST_SLOWNESS**-2) ** -0.5)
