"""How far out each input's copies follow its values."""

import numpy as np

from spinn_keras.solver import policy

# In standard deviations. A lognormal's new rows reach this, and float32 still resolves its centre.
FOLLOWED_REACH = 100.0
# What Akaike's criterion asks of one more parameter.
_ONE_PARAMETER = 2


def reaches(columns: np.ndarray, weights: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Those of standardised `columns`, in deviations. `residuals` are the constant model's.

    A clip bounds the harm of a wild value, but it would also cut off a real effect of a heavy
    tail. So it moves far out where the outcome follows the tail: where the values explain more
    than they do when held to half the usual reach.
    """
    found = np.full((len(columns), 1), policy.FARTHEST_VALUE, np.float32)
    shares = weights / weights.sum()
    edges = np.sqrt(np.square(columns) @ shares)[:, None] * policy.FARTHEST_VALUE / 2
    tailed = np.flatnonzero((np.abs(columns) > edges).any(axis=1))
    held = columns[tailed].clip(-edges[tailed], edges[tailed])
    outcomes = _standardised(residuals, shares) * shares
    whole, without_tail = (
        np.square(_standardised(each, shares) @ outcomes.T).sum(axis=1)
        for each in (columns[tailed], held)
    )
    found[tailed[weights.sum() * (whole - without_tail) > _ONE_PARAMETER]] = FOLLOWED_REACH
    return found


def _standardised(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    centred = rows - (rows @ shares)[:, None]
    return centred / np.sqrt(np.square(centred) @ shares + 1e-30)[:, None]
