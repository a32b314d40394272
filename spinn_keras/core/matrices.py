"""The feature matrix, of shape `(inputs, rows)`: dense or sparse, and perhaps with gaps.

A gap holds 0 in the matrix and is marked in a second, sparse one. Each fold then fills it with a
mean of its own, and no fold needs a copy of the data.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse

Matrix: TypeAlias = np.ndarray | csr_array

_BLOCK_CELLS = 1 << 21


def blocks(n_inputs: int, n_rows: int) -> Iterator[slice]:
    """Slices of the inputs, small enough that a float64 copy of one is no burden."""
    size = max(1, _BLOCK_CELLS // n_rows)
    return (slice(first, first + size) for first in range(0, n_inputs, size))


def small_blocks(n_inputs: int, n_rows: int) -> Iterator[slice]:
    """Slices that stay in the processor's cache, but with enough inputs for a quick product."""
    return blocks(n_inputs, min(32 * n_rows, 1 << 15))


def dense(part: Matrix) -> np.ndarray:
    return part if isinstance(part, np.ndarray) else part.toarray()


def products(per_row: np.ndarray, matrix: Matrix, inputs: np.ndarray | slice) -> np.ndarray:
    """`per_row @ matrix[inputs].T`, with the inputs along the last axis, where BLAS is faster."""
    if issparse(matrix):
        return (matrix @ per_row.T)[inputs].T
    if isinstance(inputs, slice):
        return per_row @ matrix[inputs].T
    # Picking rows copies them, so a few at a time.
    result = np.empty((len(per_row), len(inputs)), np.float32)
    for block in blocks(len(inputs), 8 * matrix.shape[1]):
        result[:, block] = per_row @ matrix[inputs[block]].T
    return result


def column_moments(
    columns: Matrix, weights: np.ndarray, common_scale: bool = False, gaps: csr_array | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of each row of `columns`, and the factor that gives it unit variance.

    The factor is 0 for one that is constant wherever the weight is positive. `gaps` count as
    holding the mean of the other values.
    """
    means, variances = (_sparse_moments if issparse(columns) else _dense_moments)(columns, weights)
    if gaps is not None:
        holed = np.flatnonzero(np.diff(gaps.indptr))
        for block in blocks(len(holed), len(weights)):
            inputs = holed[block]
            shares = ~gaps[inputs].toarray() * (weights / weights.sum())
            means[inputs], variances[inputs] = _observed_moments(dense(columns[inputs]), shares)
    varying = variances > 0
    if common_scale and varying.any():
        variances[:] = variances[varying].mean()
    return means, np.divide(1, np.sqrt(variances), out=np.zeros(len(means)), where=varying)


def _dense_moments(columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.flatnonzero(weights)
    shares = weights[used] / weights[used].sum()
    means, variances = np.empty(len(columns)), np.empty(len(columns))
    for block in blocks(*columns.shape):
        values = columns[block][:, used].astype(np.float64)
        # Measured from one of its own values, a constant has a variance of exactly 0.
        origin = values[:, 0].copy()
        values -= origin[:, None]
        offset = values @ shares
        values -= offset[:, None]
        means[block], variances[block] = origin + offset, np.square(values, out=values) @ shares
    return means, variances


def _sparse_moments(columns: csr_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares, (means, squares) = weights / weights.sum(), np.empty((2, columns.shape[0]))
    for block in blocks(len(means), columns.nnz // max(len(means), 1) + 1):
        values = columns[block].astype(np.float64)
        means[block], squares[block] = values @ shares, values.power(2) @ shares
    variances = squares - means**2
    # Of a constant, the subtraction leaves only rounding.
    return means, np.where(variances > 1e-12 * squares, variances, 0)


def _observed_moments(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`shares` has the shape of `values`, and is 0 at the gaps."""
    origin = np.take_along_axis(values, shares.argmax(axis=1)[:, None], axis=1).astype(np.float64)
    centred = values - origin
    offset = np.sum(centred * shares, axis=1) / np.maximum(shares.sum(axis=1), 1e-300)
    return origin[:, 0] + offset, np.sum(np.square(centred - offset[:, None]) * shares, axis=1)
