"""Least squares by projection, and the choice of its regressors.

`terms` and `targets` have a series in each row. A `basis` has orthonormal rows.
"""

import numpy as np
from scipy import linalg

# A term with less than this share of its squares left lies in the basis, but for rounding.
_NOTHING_LEFT = 1e-8
# Terms may be collinear.
_JITTER = 1e-6


def freed(terms: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What is left of `terms` outside the span of `basis`."""
    left = terms - terms @ basis.T @ basis
    has_any = np.square(left).sum(axis=1) > _NOTHING_LEFT * np.square(terms).sum(axis=1)
    return left * has_any[:, None]


def normalised(terms: np.ndarray) -> np.ndarray:
    return terms / np.maximum(np.linalg.norm(terms, axis=1, keepdims=True), 1e-300)


def closeness(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each term's largest squared correlation with one of the `targets`."""
    return np.square(normalised(terms) @ normalised(targets).T).max(axis=1)


def extended(basis: np.ndarray, terms: np.ndarray) -> np.ndarray:
    if not len(terms):
        return basis
    new = linalg.orth(normalised(freed(terms, basis)).T, rcond=np.sqrt(_NOTHING_LEFT))
    return np.vstack([basis, new.T])


def pruned(terms: np.ndarray, targets: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Drops the weakest term, until each has a squared partial correlation with one of the
    `targets` that is above the `least` for that target."""
    terms, targets = normalised(terms), normalised(targets)
    products = terms @ targets.T
    inverse = np.linalg.inv(terms @ terms.T + _JITTER * np.eye(len(terms)))
    while len(terms):
        slopes = inverse @ products
        gains = np.square(slopes) / np.diag(inverse)[:, None]
        merits = (gains / (1 - np.sum(slopes * products, axis=0) + gains) / least).max(axis=1)
        if merits[weakest := merits.argmin()] > 1:
            break
        rest = np.arange(len(terms)) != weakest
        inverse -= np.outer(inverse[weakest], inverse[weakest]) / inverse[weakest, weakest]
        terms, products, inverse = terms[rest], products[rest], inverse[rest][:, rest]
    return terms


def stepwise(
    basis: np.ndarray, pool: np.ndarray, targets: np.ndarray, least: float, most: int
) -> np.ndarray:
    """Adds to `basis` up to `most` terms of `pool`, while the best has a squared partial
    correlation above `least` with one of the `targets`."""
    pool, targets = normalised(freed(pool, basis)), freed(targets, basis)
    left = np.square(pool).sum(axis=1)
    for _ in range(min(most, len(pool))):
        gains = np.square(pool @ normalised(targets).T).max(axis=1) / left.clip(_NOTHING_LEFT)
        if gains.max() <= least:
            break
        new = normalised(freed(pool[[gains.argmax()]], basis))
        basis, targets = np.vstack([basis, new]), freed(targets, new)
        left -= np.square(pool @ new[0])
    return basis
