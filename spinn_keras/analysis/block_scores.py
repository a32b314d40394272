"""What each block adds: the model's score beside that of a model that was tuned without it."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from spinn_keras._utils.frames import heading
from spinn_keras._utils.types import Features
from spinn_keras.analysis import metrics
from spinn_keras.analysis.held_out import HeldOut
from spinn_keras.analysis.results import BlockScore
from spinn_keras.fitting.blocks import blocks_of
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.fitting.penalties import feature_factors
from spinn_keras.solver.problem import BARRING_FACTOR

E = TypeVar("E", bound=Estimator)
# Each costs as much as the model itself.
_MOST_LEFT_OUT = 8


def without_each(estimator: E, X: Features) -> dict[str, E]:
    """Unfitted models that are each barred from one block. Its kept covariates stay."""
    if estimator.blocks is None:
        return {}
    validate_data(named := clone(estimator), heading(X), skip_check_array=True)
    factors, rivals = feature_factors(named), {}
    for number, own in enumerate(blocks_of(named).values()):
        if factors[own].any():
            barred = np.where(
                np.isin(np.arange(len(factors)), own) & (factors > 0), BARRING_FACTOR, factors
            )
            rivals[_name(number)] = clone(estimator).set_params(penalty_factors=barred, search=None)
    return rivals if 1 < len(rivals) <= _MOST_LEFT_OUT else {}


def by_block(estimator: Estimator, held_out: HeldOut, headline: str) -> tuple[BlockScore, ...]:
    """`estimator` is the one that was fitted on all rows."""

    def score(number: int, label: Hashable, own: np.ndarray) -> BlockScore:
        is_scored = held_out.blocks and _name(number) in held_out.blocks[0].models
        found = metrics.over_rows(held_out.against(_name(number))) if is_scored else ()
        return BlockScore(
            str(label),
            len(own),
            int(estimator.get_support()[own].sum()),
            float(estimator.feature_importances_[own].sum()),
            next((metric for metric in found if metric.name == headline), None),
        )

    return tuple(score(n, *each) for n, each in enumerate(blocks_of(estimator).items()))


def _name(number: int) -> str:
    """It names a folder of a search, so it holds no text of the user's."""
    return f"without-block-{number + 1}"
