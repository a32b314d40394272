"""What measures take and give. `predictions` have shape `(rows, outputs)`."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Measure(NamedTuple):
    """A measure of predictions.

    Attributes:
        of_pairs: Whether it counts each pair of rows in both of them.
        ranks_models: Whether a model that does better on it is thereby the better one.
        is_share: Whether it lies between 0 and 1, as its interval then must.
    """

    name: str
    higher_is_better: bool = True
    of_pairs: bool = False
    ranks_models: bool = True
    is_share: bool = False


class Asked(NamedTuple):
    """The names of the outputs, the one of two classes that is a `case`, and times of survival.

    Only competing risks have `causes`, with the event of interest first.
    """

    names: list[Hashable]
    case: Hashable = None
    times: tuple[float, ...] = ()
    causes: tuple[Hashable, ...] = ()


class Questions(NamedTuple):
    """What is asked of a saved model. All but `metric` and `times` were settled by its run."""

    metric: str | None
    usual_metric: str | None
    positive: Hashable
    threshold: float
    times: list[float] | None


class Scored(NamedTuple):
    """A model's `predictions` of held-out rows, and as `reference` those of its training rows.

    A saved model has no training rows. It brings its own `threshold` and `incidence_of`.
    """

    predictions: np.ndarray
    reference: np.ndarray
    threshold: float | None = None
    incidence_of: Callable[..., pd.DataFrame] | None = None


class Calibration(NamedTuple):
    """Predictions of a `quantity`, and a function from some positions to what happened there."""

    predicted: np.ndarray
    observe: Callable[[np.ndarray], float]
    quantity: str


# Each row's numerator and denominator in each measure. The first measure is the headline.
Terms = dict[Measure, tuple[np.ndarray, np.ndarray]]
# A measure, its values of shape `(models, folds)`, and its value for the constant model.
OverFolds = tuple[Measure, np.ndarray, float]
