"""From checked arrays to the solver's rows and features."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import psutil

from spinn_keras.estimators.folds import Folds
from spinn_keras.solver.problem import blocks, column_moments


class Rows(NamedTuple):
    """The distinct rows that count: their numbers in the data, summed weights and folds."""

    numbers: np.ndarray
    weights: np.ndarray
    folds: tuple[tuple[np.ndarray, np.ndarray], ...]


class Standardised(NamedTuple):
    """`features` is `((X − mean) · scaling).T`."""

    features: np.ndarray
    mean: np.ndarray
    scaling: np.ndarray


def check_memory(shape: tuple[int, ...], n_folds: int, n_jobs: int, n_units: int) -> None:
    """Refuses a fit that would need more memory than is free, before any of it is spent."""
    n_rows, n_inputs = shape
    data = 4 * n_rows * n_inputs
    per_path = 32 * n_inputs + 16 * n_rows
    width = min(n_inputs, 512)
    per_thread = 4 * (2 * n_inputs + 12 * (n_rows + width)) * n_units + 12 * width * n_rows
    # A default search has some five candidates under way, whatever the number of cores.
    n_candidates, n_threads = min(n_jobs + 1, 5), min(n_jobs, 5 * n_folds)
    needed = data + per_path * n_folds * n_candidates + per_thread * n_threads
    free = psutil.virtual_memory().available
    if needed > free:
        raise MemoryError(
            f"A fit on {n_rows:,} rows and {n_inputs:,} features with {n_units:,} hidden units "
            f"needs about {needed / 1e9:,.1f} GB of memory beside the data, and "
            f"{free / 1e9:,.1f} GB is free. A lower `n_jobs` needs a little less."
        )


def check_finite(X: np.ndarray, names: Sequence[str] | None) -> None:
    for block in blocks(*X.shape):
        finite = np.isfinite(X[block])
        if not finite.all():
            row, column = np.argwhere(~finite)[0] + (block.start, 0)
            kind = "NaN (a missing value)" if np.isnan(X[row, column]) else "infinity"
            name = column if names is None else repr(names[column])
            raise ValueError(f"X contains {kind} in column {name}, row {row} (counting from 0).")


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"`sample_weight` must hold one number for each of the {n_rows} rows. "
            f"Received: shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("`sample_weight` must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample weight is zero: `sample_weight` needs a positive one.")
    weights = np.broadcast_to(weights, n_rows)
    # Whole numbers count observations. Of other weights only the ratios matter.
    return weights if (weights == weights.round()).all() else weights / weights[weights > 0].mean()


def distinct_rows(X: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: Folds) -> Rows:
    """Merges the rows that are equal and share their folds, and orders them by content.

    The objective is not convex, so rounding can steer a fit. In this form a weight of 2 is
    exactly a repeated row, a weight of 0 a missing one, and the order of the rows is nothing.
    """
    uses = np.array([[np.bincount(side, minlength=len(X)) for side in fold] for fold in folds])
    counted = np.flatnonzero(weights)
    digests = [
        hashlib.sha256(b"".join(a.tobytes() for a in (X[i], targets[:, i], uses[..., i]))).digest()
        for i in counted
    ]
    _, first, merged = np.unique(digests, return_index=True, return_inverse=True)
    numbers, positions = counted[first], np.arange(len(first))
    splits = [tuple(np.repeat(positions, side[numbers]) for side in fold) for fold in uses]
    usable = tuple((train, test) for train, test in splits if len(train) and len(test))
    if not usable:
        raise ValueError("No split of `cv` has rows of positive weight on both of its sides.")
    return Rows(numbers, np.bincount(merged, weights[counted]), usable)


def standardise(X: np.ndarray, rows: Rows, common_scale: bool) -> Standardised:
    """The one copy of the data that a fit makes, in float32 and with an input in each row."""
    n_inputs = X.shape[1]
    features = np.empty((n_inputs, len(rows.numbers)), np.float32)
    mean, scaling = np.empty(n_inputs), np.empty(n_inputs)
    for block in blocks(*features.shape):
        columns = X[rows.numbers, block].T
        mean[block], scaling[block] = column_moments(columns, rows.weights)
        features[block] = (columns - mean[block, None]) * scaling[block, None]
    if common_scale and scaling.any():
        deviations = np.divide(1, scaling, out=np.zeros(n_inputs), where=scaling > 0)
        scaling[:] = 1 / np.sqrt(np.mean(deviations**2))
        features *= (deviations * scaling).astype(np.float32)[:, None]
    return Standardised(features, mean, scaling)
