"""Each feature's Shapley value in each row, against a row of training means.

A feature moves the direct path and the first layer's sums by an amount of its own. So only the
hidden units need coalitions, and those cost no more than adding up the features' moves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from spinn_keras.core.matrices import blocks
from spinn_keras.core.parts import Part, activate, total
from spinn_keras.export.predictor import Predictor, one_hot, one_hot_sources

# The coalitions that are tried for a row. That is all of them for up to twelve features.
_COALITIONS = 4096
_FEWEST_ORDERS = 8

Upper = Callable[[np.ndarray], np.ndarray]


class Shapley(NamedTuple):
    """`baseline + values.sum(axis=1)` is the output before the link.

    Attributes:
        baseline: The outputs for the row of means.
        values: Of shape `(rows, features, outputs)`.
    """

    baseline: np.ndarray
    values: np.ndarray


def shapley(predictor: Predictor, selected: np.ndarray) -> Shapley:
    """A gap is filled with the mean, so its value is 0.

    Two classes have one output, the log odds of the second. Those of more classes sum to 0.
    """
    if (means := predictor.means) is None:
        raise ValueError("A run of format 1 has no training means to explain against. Fit again.")
    columns = one_hot(selected, predictor.selected_levels)
    columns = np.where(np.isnan(columns), means, columns).T
    owners = one_hot_sources(selected.shape[1], predictor.selected_levels)
    baseline = total(predictor.parts, means[:, None])[:, 0]
    values = np.zeros((*selected.shape, len(baseline)))
    for part in predictor.parts:
        usual, features = part.copies(means[:, None]), owners[part.inputs].repeat(part.n_copies)
        for rows in blocks(len(selected), max(part.weights[0].size, 1)):
            moves = part.copies(columns[:, rows]) - usual
            _add_part(values[rows], part, features, usual[:, 0], moves.T)
    if predictor.link != "softmax":
        return Shapley(baseline, values)
    n_classes = len(baseline)
    contrasts = np.array([[-1], [1]]) if n_classes == 2 else np.eye(n_classes) - 1 / n_classes
    return Shapley(baseline @ contrasts, values @ contrasts)


def _add_part(
    values: np.ndarray, part: Part, features: np.ndarray, usual: np.ndarray, moves: np.ndarray
) -> None:
    """`moves` are those of each row's copies from the `usual` ones, which are of `features`."""
    kernel, bias, *above = part.weights
    if (straight := part.direct if above else kernel) is not None:
        np.add.at(values.swapaxes(0, 1), features, moves.T[..., None] * straight[:, None])
    if not above or not (is_wired := kernel.any(axis=1)).any():
        return

    def upper(shifts: np.ndarray) -> np.ndarray:
        sums = shifts + (usual @ kernel + bias)
        for weights, offsets in zip(above[::2], above[1::2], strict=True):
            sums = activate(sums, part.activation) @ weights + offsets
        return sums

    players, places = np.unique(features[is_wired], return_inverse=True)
    shifts = np.zeros((len(moves), len(players), len(bias)))
    np.add.at(shifts.swapaxes(0, 1), places, moves.T[is_wired, :, None] * kernel[is_wired, None])
    share = _over_coalitions if 2 ** len(players) <= _COALITIONS else _over_orders
    values[:, players] += share(upper, shifts)


def _over_coalitions(upper: Upper, shifts: np.ndarray) -> np.ndarray:
    count = shifts.shape[1]
    members = np.arange(2**count)[:, None] >> np.arange(count) & 1
    n_others = members.sum(axis=1, keepdims=True) - members
    weights = ((2 * members - 1) / (count * comb(count - 1, n_others))).T
    return np.array([weights @ upper(members @ row) for row in shifts])


def _over_orders(upper: Upper, shifts: np.ndarray) -> np.ndarray:
    """The mean gain over fixed random orders and their reverses, which is exact for pairs."""
    count, rng = shifts.shape[1], np.random.default_rng(0)
    n_orders = max(_COALITIONS // (2 * count), _FEWEST_ORDERS)
    orders = np.array([rng.permutation(count) for _ in range(n_orders)])
    orders = np.vstack([orders, orders[:, ::-1]])
    places, start = orders.argsort(axis=1)[..., None], upper(np.zeros((len(orders), 1, 1)))
    gains = (np.diff(upper(row[orders].cumsum(axis=1)), axis=1, prepend=start) for row in shifts)
    return np.array([np.take_along_axis(each, places, axis=1).mean(axis=0) for each in gains])
