"""What measures take and give. `predictions` have shape `(rows, outputs)`."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np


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
    """The names of the outputs, the one of two classes that is a `case`, and times of survival."""

    names: list[Hashable]
    case: Hashable = None
    times: tuple[float, ...] = ()


class Scored(NamedTuple):
    """A model's `predictions` of held-out rows, and as `reference` those of its training rows."""

    predictions: np.ndarray
    reference: np.ndarray


class Calibration(NamedTuple):
    """Predictions of a `quantity`, and a function from some positions to what happened there."""

    predicted: np.ndarray
    observe: Callable[[np.ndarray], float]
    quantity: str


# Each row's numerator and denominator in each measure. The first measure is the headline.
Terms = dict[Measure, tuple[np.ndarray, np.ndarray]]
# A measure, its values of shape `(models, folds)`, and its value for the constant model.
OverFolds = tuple[Measure, np.ndarray, float]
