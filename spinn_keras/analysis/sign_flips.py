"""Whether two sets of residuals go together, with p-values that hold far into the tail."""

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.sparse import csr_array

# Where every sign agrees the saddlepoint is endless. These stop it near the exact 2 / 2ⁿ.
_STEEPEST_TILT, _LEAST_CURVATURE = 1e3, 0.05


def association(
    terms: np.ndarray, residuals: np.ndarray, basis: np.ndarray, members: csr_array
) -> float:
    """The p-value of the closest pair of a term and a residual, as if it were the only pair.

    It is the larger of two. A t-test fails with unequal variances, rare values and groups of rows.
    Flipping signs allows for those, and fails where a rare event is absent from a few rows.

    Args:
        terms, residuals: A series in each row, orthogonal to the orthonormal rows of `basis`.
        members: For each independent group, which rows it has.
    """
    freedom = basis.shape[1] - len(basis)
    sums = terms @ residuals.T
    sizes = np.outer(np.square(terms).sum(axis=1), np.square(residuals).sum(axis=1))
    if freedom < 2 or not sizes.any():
        return 1.0
    squared_correlations = np.square(sums) / np.maximum(sizes, 1e-300)
    term, output = np.unravel_index(squared_correlations.argmax(), sums.shape)
    by_t_test = stats.beta.sf(squared_correlations[term, output], 0.5, (freedom - 1) / 2)
    # Residuals are smaller than the errors that they stand for, by the leverage of their group.
    leverage = np.mean(np.square(members @ basis.T).sum(axis=1) / members.sum(axis=1))
    z = flipped_z(members @ (terms[term] * residuals[output])) * np.sqrt(max(1 - leverage, 0))
    return float(max(by_t_test, 2 * stats.norm.sf(z)))


def flipped_z(parts: np.ndarray) -> float:
    """The normal deviate that is as rare as the size of the sum of `parts` under random signs.

    It is Barndorff-Nielsen's saddlepoint approximation, so no signs are drawn.
    """
    parts = parts / max(float(np.linalg.norm(parts)), 1e-300)
    if (total := abs(float(parts.sum()))) < 1:
        return total

    def excess(tilt: float) -> float:
        return float(parts @ np.tanh(tilt * parts)) - total

    tilt = brentq(excess, 0, _STEEPEST_TILT) if excess(_STEEPEST_TILT) > 0 else _STEEPEST_TILT
    cumulant = np.sum(np.logaddexp(tilt * parts, -tilt * parts) - np.log(2))
    root = np.sqrt(2 * (tilt * total - cumulant))
    curvature = tilt * np.sqrt(np.square(parts) @ (1 - np.tanh(tilt * parts) ** 2)) / root
    return max(float(root + np.log(max(curvature, _LEAST_CURVATURE)) / root), 0.0)
