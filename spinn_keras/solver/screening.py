"""A first look at the inputs: those that a dense start begins with, and how alike they are."""

import numpy as np
from scipy.special import ndtr

from spinn_keras.solver import policy
from spinn_keras.solver.evidence import best, evidence_of
from spinn_keras.solver.sample import Sample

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
    chosen = best(np.arange(problem.n_inputs), merits, count)
    chosen = problem.with_whole_groups(np.union1d(chosen, np.flatnonzero(problem.nearly_free)))
    chosen = chosen[sample.scaling[chosen] > 0]
    # Where most inputs pass, an interaction that leaves no evidence may be among them.
    passed = len(chosen) / problem.n_inputs
    sizes = ndtr(merits[chosen]) + passed if is_concave else np.ones(len(chosen))
    return chosen, sizes / np.linalg.norm(sizes)


def slowness(sample: Sample) -> int:
    """How many times less a step gains, where the leading inputs are nearly one, as in a spectrum.

    What they share sets the step size, while the signal lies in their differences. Accelerated
    steps slow down by the root of that ratio.
    """
    usable = np.flatnonzero(sample.scaling > 0)
    if len(usable) < 2:
        return 1
    columns = sample.columns(best(usable, sample.first_merits(), policy.CONCAVE_INPUTS))
    variances = np.linalg.eigvalsh((columns * sample.shares) @ columns.T)
    unshared = variances[:-1].mean() / variances.mean()
    return int(max(unshared, _MOST_SLOWNESS**-2) ** -0.5)
