"""A factor on the penalty of each block, from the share of its inputs that seem to matter.

The lasso's best threshold falls as that share rises. Under one threshold, which thousands of
useless inputs hold high, the few of a small block would be shrunk away.
"""

import numpy as np
from scipy.special import softmax

# Stands in for the variance of a real input's z-score.
_REAL_VARIANCE = 10.0
# The shares that are weighed run from that of this many inputs, which is none, to all.
_NEXT_TO_NONE, _N_SHARES = 0.02, 30
# The minimax threshold where nearly all inputs are real.
LEAST_THRESHOLD = 0.15


def block_factors(scores: np.ndarray, block_ids: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """For each input, from the z-scores `(inputs, outputs)` of those that the penalty decides on.

    The geometric mean over the blocks is 1.
    """
    blocks, factors = np.unique(block_ids[is_open]), np.ones(len(block_ids))
    thresholds = [_threshold(scores[is_open & (block_ids == block)]) for block in blocks]
    for block, threshold in zip(blocks, thresholds, strict=True):
        factors[block_ids == block] = threshold / np.exp(np.log(thresholds).mean())
    return factors


def _threshold(scores: np.ndarray) -> float:
    """Its mean over the shares of real inputs, each weighted by its likelihood."""
    squares = np.square(scores, dtype=np.float64)
    odds = (squares * (1 - 1 / _REAL_VARIANCE) - np.log(_REAL_VARIANCE)).sum(axis=1) / 2
    shares = np.geomspace(_NEXT_TO_NONE / len(scores), 0.9, _N_SHARES)
    fits = [np.logaddexp(np.log1p(-share), np.log(share) + odds).sum() for share in shares]
    # Close to the minimax soft threshold for each share (Donoho and Johnstone).
    return float(softmax(fits) @ np.maximum(np.sqrt(-2 * np.log(shares)) - 1, LEAST_THRESHOLD))
