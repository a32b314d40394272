"""One numeric response or several, under the squared error."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import check_array

from spinn_keras._utils.types import Fold
from spinn_keras.core.matrices import column_moments
from spinn_keras.families.family import Family, PerFold, Scaled
from spinn_keras.families.outcomes import Outcomes

if TYPE_CHECKING:
    import tensorflow as tf


class Numbers(Family):
    """The targets are the responses. Several have no common unit, so each counts by its spread."""

    name = "squared_error"
    task = "regression"
    loss_name = "MSE"
    takes_several_columns = True

    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, Family]:
        y = check_array(outcomes.y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y.reshape(len(y), -1).T, self

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        mean, scaling = column_moments(targets, weights / weights.sum())
        scale = np.divide(1, scaling, out=np.ones(len(targets)), where=scaling > 0)
        return Scaled((targets - mean[:, None]) / scale[:, None], mean, scale)

    def row_losses(
        self, outputs: "tf.Tensor", targets: "tf.Tensor", weights: "tf.Tensor"
    ) -> "tf.Tensor":
        import tensorflow as tf

        return tf.reduce_mean(tf.square(outputs - targets), axis=-2)

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return targets @ shares

    def residuals(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return (targets - (targets @ shares)[:, None]) * 2 / len(targets)

    def working_responses(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return targets

    def deviance_gain(self, old_loss: float, new_loss: float, n_outputs: int) -> float:
        return n_outputs * np.log((old_loss + 1e-12) / (new_loss + 1e-12))

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]
    ) -> tuple[PerFold, PerFold]:
        unit = np.reshape(self.scaled(targets, weights).scale if len(targets) > 1 else 1, (-1, 1))
        return super().validate(outputs / unit, targets / unit, weights, folds)
