"""From checked arrays to the solver's rows and features."""

import hashlib
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, issparse, sparray, spmatrix, vstack

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame, is_category, is_one_array, is_sparse
from spinn_keras._utils.memory import available_memory, in_units, libraries_of
from spinn_keras._utils.sparse_table import SparseTable
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.core.matrices import Matrix, blocks, column_moments, dense
from spinn_keras.search.folds import USUAL_FOLDS, Folds
from spinn_keras.solver import policy
from spinn_keras.solver.problem import Intake
from spinn_keras.solver.sample import most_held

# What a fit takes for a stored value of a sparse matrix, which it turns and scales.
_STORED_BYTES = 48
# What the allocator keeps of a finished fit's small arrays, and what TensorFlow takes once loaded.
_UNRETURNED_BYTES, _TENSORFLOW_BYTES = 250_000_000, 300_000_000
# What a fitted model and its baselines keep for each feature, such as its name.
_KEPT_BYTES = 240
# Those of the copies that a default fit makes of each input.
BOTH_SCALES = ("none", "rank")


class Rows(NamedTuple):
    """The distinct rows that count: their numbers in the data, summed weights and folds.

    `owners` has, for each row of the data, its position among them, or −1 if it has no weight.
    """

    numbers: np.ndarray
    weights: np.ndarray
    folds: tuple[tuple[np.ndarray, np.ndarray], ...]
    owners: np.ndarray


class Standardised(NamedTuple):
    """`features` is `((X − mean) · scaling).T`, and 0 at the `gaps`."""

    features: Matrix
    mean: np.ndarray
    scaling: np.ndarray
    gaps: csr_array | None


def check_memory(
    X: Matrix, n_folds: int, n_jobs: int, n_units: int, scales: Sequence[str], logged: bool
) -> None:
    """Refuses a fit that would need more memory than is free, before any of it is spent.

    `scales` are those of the copies. `logged` says that each fold holds its own dense table.
    """
    n_rows, n_inputs = X.shape
    search = _search_size(n_rows, n_inputs, n_folds, n_jobs, n_units, scales)
    search += logged * 4 * n_rows * n_inputs * (n_folds + 5)
    needed = _fit_size(_copy_size(X), search, issparse(X))
    fit = f"A fit on {n_rows:,} rows and {n_inputs:,} features with {n_units:,} hidden units"
    _require_memory(needed, fit, "A lower `n_jobs` needs a little less.")


def check_room_for_copy(X: Features) -> None:
    """The least that any fit needs. The checks of the data come first, and take as much."""
    _require_memory(_copy_size(X), "A fit", "Keep fewer rows or features.")


def check_room_for_job(X: Frame, n_jobs: int, n_outer_folds: int) -> None:
    """Refuses a whole job at its start, if one of its fits would later find no room.

    That is with the default search, and with one fit at a time.
    """
    (n_rows, n_inputs), is_dense = X.shape, not is_sparse(X).any()
    table = 8 * n_rows * n_inputs if is_dense else _copy_size(X) // 4

    def fit_size(share: float) -> float:
        own_rows = int(share * n_rows) + 1
        search = _search_size(own_rows, n_inputs, USUAL_FOLDS, n_jobs, policy.WIDTH, BOTH_SCALES)
        # Columns that lie apart are first joined, and categories take two more copies and a bit.
        joined = share * table * (is_dense and not is_one_array(X))
        fit = joined + _fit_size(share * _copy_size(X), search, not is_dense)
        fit = max(fit, 3.25 * joined * is_category(X).any())
        return fit + min(search, _UNRETURNED_BYTES)

    is_due = "tensorflow" not in sys.modules
    imports, mapped = (_TENSORFLOW_BYTES, libraries_of("tensorflow")) if is_due else (0, 0)
    # An outer fold has its own copy of its training rows.
    share = 1 - 1 / n_outer_folds if n_outer_folds else 0
    alone = imports + fit_size(1) + _KEPT_BYTES * n_inputs
    in_fold = imports + share * table + fit_size(share) + _KEPT_BYTES * n_inputs * n_outer_folds
    advice = Advice("Keep fewer rows or features, or give the job more memory.")
    if alone <= available_memory(mapped):
        advice = Advice(advice, " It would fit with ", Argument("nested", "0"), ".")
    job = f"The job on {n_rows:,} rows and {n_inputs:,} features"
    _require_memory(max(alone, in_fold), job, advice, mapped)


def _fit_size(copy: float, search: int, of_sparse: bool) -> float:
    """Of what it takes to copy a sparse matrix, a third is still held during the search."""
    return max(copy, copy / 3 + search) if of_sparse else copy + search


def _search_size(
    n_rows: int, n_inputs: int, n_folds: int, n_jobs: int, n_units: int, scales: Sequence[str]
) -> int:
    """What a search holds beside its copy of the data."""
    n_copies, held = len(scales), min(n_inputs, most_held(n_rows)) if "rank" in scales else 0
    ranks = 4 * n_copies * n_rows * held * (n_folds + 1)
    width = n_copies * min(n_inputs, 512)
    per_fold = 32 * n_inputs + 4 * width * n_rows + 4 * n_units * (4 * n_rows + 10 * width)
    # A default search has some five candidates under way, whatever the number of cores.
    return ranks + min(n_jobs, 5) * (n_folds * per_fold + 8 * n_copies * n_inputs * n_units)


def _require_memory(needed: float, fit: str, advice: str, mapped: int = 0) -> None:
    if needed > (free := available_memory(mapped)):
        fault = f"{fit} needs about {in_units(needed)} of memory beside the data"
        raise MemoryError(Advice(f"{fault}, and {in_units(free)} is free. ", advice))


def room_for_fits(X: Features) -> int:
    """The number of fits on rows of `X` that may be under way at once, in half the free memory.

    Each has its rows in float64, its own copy of them, and two more on their way to a cluster.
    """
    return max(1, available_memory() // 2 // max(5 * _copy_size(X), 1))


def _copy_size(X: Features) -> int:
    if isinstance(X, sparray | spmatrix | SparseTable):
        return _STORED_BYTES * X.nnz
    if isinstance(X, pd.DataFrame) and is_sparse(X).any():
        return _STORED_BYTES * sum(getattr(each.array, "npoints", len(X)) for _, each in X.items())
    return 4 * math.prod(np.shape(X))


def check_finite(X: Matrix, names: Sequence[object]) -> None:
    """NaN passes: it is a missing value."""
    if issparse(X) and not np.isinf(X.data).any():
        return
    for block in blocks(X.shape[0], max(X.shape[1], 1)):
        infinite = np.isinf(dense(X[block]))
        if infinite.any():
            row, column = np.argwhere(infinite)[0] + (block.start, 0)
            raise ValueError(
                f"X contains infinity in column {names[column]!r}, row {row} (counting from 0)."
            )


def check_weights(sample_weight: PerRow | float | None, n_rows: int) -> np.ndarray:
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


def distinct_rows(X: Matrix, targets: np.ndarray, weights: np.ndarray, folds: Folds) -> Rows:
    """Merges the rows that are equal and share their folds, and orders them by content.

    The objective is not convex, so rounding can steer a fit. In this form a weight of 2 is
    exactly a repeated row, a weight of 0 a missing one, and the order of the rows is nothing.
    """
    uses = np.array([[np.bincount(side, minlength=X.shape[0]) for side in fold] for fold in folds])
    counted = np.flatnonzero(weights)
    digests = [
        hashlib.sha256(_content(X, i) + targets[:, i].tobytes() + uses[..., i].tobytes()).digest()
        for i in counted.tolist()
    ]
    _, first, merged = np.unique(digests, return_index=True, return_inverse=True)
    numbers, positions = counted[first], np.arange(len(first))
    splits = [tuple(np.repeat(positions, side[numbers]) for side in fold) for fold in uses]
    usable = tuple((train, test) for train, test in splits if len(train) and len(test))
    if not usable:
        raise ValueError("No split of `cv` has rows of positive weight on both of its sides.")
    owners = np.full(X.shape[0], -1)
    owners[counted] = merged
    return Rows(numbers, np.bincount(merged, weights[counted]), usable, owners)


def standardise(X: Matrix, rows: Rows, common_scale: bool) -> Standardised:
    """The one copy of the data that a fit makes, in float32 and with an input in each row."""
    features, mean, scaling, gaps = (_scale_sparse if issparse(X) else _scale_dense)(X, rows)
    if common_scale and scaling.any():
        deviations = np.divide(1, scaling, out=np.zeros(len(scaling)), where=scaling > 0)
        scaling[:] = 1 / np.sqrt(np.mean(deviations**2))
        factors = (deviations * scaling).astype(np.float32)
        if isinstance(features, np.ndarray):
            features *= factors[:, None]
        else:
            features = diags_array(factors) @ features
    return Standardised(features, mean, scaling, gaps)


def unscaled(X: Matrix, rows: Rows, intake: Intake) -> Standardised:
    """As `standardise`, for folds that must see the raw values: a 0 stays 0."""
    unmoved = intake.columns if intake.logs else np.empty(0, np.intp)
    features: Matrix
    if isinstance(X, np.ndarray):
        origins = _origins(X)
        origins[unmoved] = 0
        features = np.empty((X.shape[1], len(rows.numbers)), np.float32)
        for block in blocks(*features.shape):
            features[block] = (X[rows.numbers, block] - origins[block]).T
        gaps, values = csr_array(np.isnan(features)), features
    else:
        moved, origins = _near_zero(csr_array(X[rows.numbers].T), unmoved)
        features = moved.astype(np.float32)
        gaps, values = features.astype(bool), features.data
        gaps.data = np.isnan(values)
        gaps.eliminate_zeros()
    values[np.isnan(values)] = 0
    return Standardised(features, origins, np.ones(len(origins)), gaps if gaps.nnz else None)


def _scale_dense(X: np.ndarray, rows: Rows) -> Standardised:
    n_inputs = X.shape[1]
    features = np.empty((n_inputs, len(rows.numbers)), np.float32)
    mean, scaling, marks = np.empty(n_inputs), np.empty(n_inputs), []
    for block in blocks(*features.shape):
        columns = X[rows.numbers, block].T
        missing = np.isnan(columns)
        marks.append(csr_array(missing) if missing.any() else csr_array(missing.shape, dtype=bool))
        columns[missing] = 0
        mean[block], scaling[block] = column_moments(columns, rows.weights, gaps=marks[-1])
        features[block] = (columns - mean[block, None]) * scaling[block, None]
        features[block][missing] = 0
    gaps = csr_array(vstack(marks))
    return Standardised(features, mean, scaling, gaps if gaps.nnz else None)


def _scale_sparse(X: csr_array, rows: Rows) -> Standardised:
    """Centring would fill it, so that is left to the folds."""
    columns, origins = _near_zero(csr_array(X[rows.numbers].T), np.empty(0, np.intp))
    gaps = columns.astype(bool)
    gaps.data = np.isnan(columns.data)
    columns.data[gaps.data] = 0
    gaps.eliminate_zeros()
    _, scaling = column_moments(columns, rows.weights, gaps=gaps)
    features = (diags_array(scaling) @ columns).astype(np.float32)
    return Standardised(features, origins, scaling, gaps if gaps.nnz else None)


def _near_zero(columns: csr_array, unmoved: np.ndarray) -> tuple[csr_array, np.ndarray]:
    """Moves the inputs that have no zero to their `_origins`. Only they can lie far from it."""
    columns, origins = columns.astype(np.float64), np.zeros(columns.shape[0])
    full = np.setdiff1d(np.flatnonzero(np.diff(columns.indptr) == columns.shape[1]), unmoved)
    for each in full.tolist():
        values = columns.data[columns.indptr[each] : columns.indptr[each + 1]]
        origins[each] = _origins(values)
        values -= origins[each]
    return columns, origins


def _origins(X: np.ndarray) -> np.ndarray:
    """A column far from 0 is moved nearer, though not onto it, or float32 would blur it."""
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    return np.where((low > 0) | (high < 0), 2 * low - high, 0.0).astype(np.float64)


def _content(X: Matrix, row: int) -> bytes:
    if isinstance(X, np.ndarray):
        return X[row].tobytes()
    stored = slice(X.indptr[row], X.indptr[row + 1])
    return X.indices[stored].tobytes() + X.data[stored].tobytes()
