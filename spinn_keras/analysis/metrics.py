"""Measures with standard errors.

A measure of held-out rows is a ratio of two sums over them. So folds pool by joining their rows,
and one linearisation gives every standard error.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spinn_keras._utils.types import PerRow
from spinn_keras.analysis.results import Metric
from spinn_keras.families.family import Measure, Terms


def over_rows(folds: Sequence[Sequence[Terms]], groups: PerRow | None) -> tuple[Metric, ...]:
    """A fold has the terms of a network, a lasso and the constant. `groups` labels the rows."""
    metrics = []
    for measure in (each for each in folds[0][0] if all(each in fold[0] for fold in folds)):
        terms = np.concatenate([[model[measure] for model in fold] for fold in folds], axis=-1)
        numerators, denominators = terms[:, 0], terms[:, 1]
        if not (total := denominators[0].sum()):
            continue
        values = numerators.sum(axis=1) / total
        influences = (numerators - values[:, None] * denominators) / total * (1 + measure.of_pairs)
        # Rows of one group are not independent, so they count as one.
        draws = pd.DataFrame({"own": influences[0], "lead": influences[0] - influences[1]})
        draws = draws if groups is None else draws.groupby(np.ravel(groups)).sum()
        error, difference_error = (draws.sem() * len(draws)).tolist()
        metrics.append(_metric(measure, values.tolist(), error, difference_error, len(draws)))
    if not metrics:
        raise ValueError("The held-out rows cannot be scored: no two of them can be compared.")
    return tuple(metrics)


def over_folds(measure: Measure, values: np.ndarray, constant: float) -> Metric:
    """`values` has a row for the network and one for the lasso, and a column for each fold."""
    error, difference_error = pd.DataFrame([values[0], values[0] - values[1]]).sem(axis=1)
    means = [*values.mean(axis=1).tolist(), float(constant)]
    return _metric(measure, means, error, difference_error, values.shape[1])


def _metric(
    measure: Measure, values: list[float], error: float, difference_error: float, n_draws: int
) -> Metric:
    network, lasso, constant = values
    # A perfect score shows no spread, which is not to say that it has none.
    errors = (error or np.nan, difference_error, n_draws)
    return Metric(measure.name, measure.higher_is_better, network, lasso, constant, *errors)
