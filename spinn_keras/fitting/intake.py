"""From `preprocess` and `min_prevalence` to what each fold does first, and a look at counts."""

import warnings
from collections.abc import Sequence

import numpy as np

from spinn_keras._utils import arguments
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.core.logs import LOG_SCALES
from spinn_keras.core.matrices import Matrix, blocks, dense
from spinn_keras.export.predictor import Levels
from spinn_keras.fitting.attributes import FittedAttributes
from spinn_keras.fitting.blocks import blocks_of, refuse_mixed_totals
from spinn_keras.fitting.columns import check_not_negative, column_names
from spinn_keras.fitting.penalties import feature_factors
from spinn_keras.solver.problem import Intake

# A table of reads has many features, large counts, and totals that differ beyond chance.
_FEWEST_COLUMNS, _LOWEST_PEAK, _UNEQUAL_TOTALS = 20, 30, 2


class UnequalTotalsWarning(UserWarning):
    """The table looks like read counts whose totals differ from row to row."""


def intake_of(estimator: FittedAttributes, X: Matrix, levels: Levels) -> Intake | None:
    """Kept and categorical features are no counts, and stay as they are."""
    least = arguments.number("min_prevalence", estimator.min_prevalence, most=1)
    logs = estimator.preprocess if estimator.preprocess in LOG_SCALES else None
    if not (logs or least):
        return None
    columns = _measured(estimator, levels)
    if logs:
        check_not_negative(X, columns, column_names(estimator), logs)
    if logs and logs != "log":
        refuse_mixed_totals(blocks_of(estimator), columns, logs)
    # Indicators come after the numeric columns.
    return Intake(columns - np.searchsorted(sorted(levels), columns), logs, least)


def warn_of_unequal_totals(estimator: FittedAttributes, X: Matrix, levels: Levels) -> None:
    columns = _measured(estimator, levels)
    if estimator.preprocess != "auto" or len(columns) < _FEWEST_COLUMNS:
        return
    totals, peaks = [], []
    for rows in blocks(*X.shape):
        values = X[rows][:, columns]
        stored = values if isinstance(values, np.ndarray) else values.data
        np.nan_to_num(stored, copy=False)
        if (stored < 0).any() or (stored != stored.round()).any():
            return
        totals.append(values.sum(axis=1))
        peaks.append(dense(values.max(axis=1)).ravel())
    low, high = np.percentile(np.concatenate(totals), [5, 95])
    if np.median(np.concatenate(peaks)) >= _LOWEST_PEAK and high > _UNEQUAL_TOTALS * low:
        advice: Sequence[str | Argument] = (
            f"The features look like counts with unequal totals: most rows sum to between "
            f"{low:,.0f} and {high:,.0f}. If that is sequencing depth, remove it with ",
            Argument("preprocess", "cpm"),
            " or ",
            Argument("preprocess", "clr"),
            ". A prediction then needs all the counts of a row.",
        )
        warnings.warn(Advice(*advice), UnequalTotalsWarning, stacklevel=2)


def _measured(estimator: FittedAttributes, levels: Levels) -> np.ndarray:
    return np.setdiff1d(np.flatnonzero(feature_factors(estimator)), list(levels))
