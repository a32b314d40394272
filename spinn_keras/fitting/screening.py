"""Values that are not what they seem: rounding that passes for a feature, and wild ones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from spinn_keras.core.matrices import Matrix, blocks, dense
from spinn_keras.export.predictor import Levels
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.families.wild_values import wild_rows
from spinn_keras.fitting.attributes import FittedAttributes
from spinn_keras.fitting.columns import column_names
from spinn_keras.fitting.containers import index_of
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.penalties import feature_factors

# No measurement has thirteen digits, so a range within this share of the values is rounding.
_LAST_DIGITS = 1e-12
# So is a range below this, if most values step through it in a few bits. Small units use them all.
_TINY_RANGE, _FEW_BITS, _MOST = 1e-5, 10, 0.75


def without_rounding(X: Matrix) -> Matrix:
    """`X`, with a constant for each column that is one but for rounding."""
    columns = np.arange(X.shape[1])
    if not isinstance(X, np.ndarray):
        # A column that is mostly zeros varies, if it holds anything.
        columns = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 2)
    levels = np.full(X.shape[1], np.nan)
    for block in blocks(len(columns), X.shape[0]):
        values = dense(X[:, columns[block]]) if issparse(X) else X[:, block]
        levels[columns[block]] = _constant_levels(values)
    if not len(found := np.flatnonzero(~np.isnan(levels))):
        return X
    X = X.copy()
    if isinstance(X, np.ndarray):
        X[:, found] = levels[found]
    else:
        X.data[np.isin(X.indices, found)] = 0
        X.eliminate_zeros()
    return X


def _constant_levels(values: np.ndarray) -> np.ndarray:
    """The level of each column that varies only by rounding, and NaN for the others."""
    low, high = (f.reduce(values).astype(np.float64) for f in (np.fmin, np.fmax))
    ranges = high - low
    is_constant = ranges <= _LAST_DIGITS * np.abs(low)
    tiny = np.flatnonzero((ranges > 0) & (ranges <= _TINY_RANGE))
    steps = np.ldexp(values[:, tiny] - low[tiny], _FEW_BITS - np.frexp(ranges[tiny])[1])
    n_whole = np.sum((steps > 0) & (steps == steps.round()), axis=0)
    is_constant[tiny] |= n_whole >= _MOST * np.sum(steps > 0, axis=0)
    return np.where(is_constant & (ranges > 0), low, np.nan)


def refuse_wild_values(
    estimator: FittedAttributes, X: Matrix, levels: Levels, outcomes: Outcomes, given: Data
) -> None:
    """Those of the targets and of the kept covariates. The other features are clipped or ranked."""
    counted = np.flatnonzero(outcomes.weights)
    for title, values, wild in _unguarded(estimator, X, levels, outcomes, counted):
        if len(wild):
            place = place_of_row(counted[wild[0]], given.row_labels)
            raise _wild_error(title, place, values[wild], np.delete(values, wild), "fit")


def refuse_wild_test_values(family: Family, training: Data, test: Data) -> None:
    """Those of the test's targets. The training rows show how far a value may lie."""
    trained, tested = (each.outcomes(family) for each in (training, test))
    trained = trained.take(np.flatnonzero(trained.weights))
    both, n_trained = Outcomes.joined([trained, tested]), len(trained.y)
    y = both.y.reshape(len(both.y), -1)
    for column, wild in enumerate(family.wild_rows(both)):
        if len(wild) and wild.min() >= n_trained:
            values = y[:, column].astype(float)
            place = place_of_row(wild[0] - n_trained, index_of(test.X))
            raise _wild_error(
                "The test's target", place, values[wild], np.delete(values, wild), "score"
            )


def _wild_error(
    title: str, place: str, wild: np.ndarray, others: np.ndarray, result: str
) -> ValueError:
    more = f" and {len(wild) - 1:,} more" if len(wild) > 1 else ""
    return ValueError(
        f"{title} is {wild[0]:.10g} in {place}, and but for that row{more} it lies between "
        f"{np.nanmin(others):.4g} and {np.nanmax(others):.4g}. Such a value would decide the "
        f"{result} alone. Correct it, or leave the row out. If it is true, cap it or take logs."
    )


def _unguarded(
    estimator: FittedAttributes, X: Matrix, levels: Levels, outcomes: Outcomes, rows: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """What a message calls each column, its values in `rows`, and which of those are wild."""
    y, names = outcomes.y[rows].reshape(len(rows), -1), estimator.target_names_
    for column, wild in enumerate(estimator.family.wild_rows(outcomes.take(rows))):
        unnamed = f"Column {column} of `y`" if y.shape[1] > 1 else "The target"
        title = f"The target {names[column]!r}" if names else unnamed
        yield title, y[:, column].astype(float), wild
    kept = np.flatnonzero(feature_factors(estimator) == 0)
    for column in np.setdiff1d(kept, list(levels)).astype(np.intp).tolist():
        values = dense(X[:, [column]])[rows, 0]
        known = np.flatnonzero(np.isfinite(values))
        title = f"The kept feature {column_names(estimator)[column]!r}"
        yield title, values, known[wild_rows(values[known])]


def place_of_row(row: int, index: pd.Index | None) -> str:
    if index is None:
        return f"row {row} (counting from 0)"
    (label,) = index[[row]].tolist()
    return f"line {label}" if index.name == "line" else f"row {label!r}"
