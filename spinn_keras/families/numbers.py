"""One numeric response or several, under the squared error."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import check_array

from spinn_keras._utils.types import Fold
from spinn_keras.core.matrices import column_moments
from spinn_keras.families.family import (
    Asked,
    Family,
    Measure,
    OverFolds,
    PerFold,
    Scaled,
    Scored,
    Terms,
    Wording,
)
from spinn_keras.families.outcomes import Outcomes

if TYPE_CHECKING:
    import tensorflow as tf


class Numbers(Family):
    """The targets are the responses. Several have no common unit, so each counts by its spread."""

    name = "squared_error"
    task = "regression"
    loss_name = "MSE"
    explained_name = "R²"
    wording = Wording("{} targets")
    takes_several_columns = True
    outputs_share_a_unit = False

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

    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        known, y = (np.asarray(o.y, float).reshape(len(o.y), -1) for o in (training, tested))
        if y.shape[1] != known.shape[1] or not np.isfinite(y).all():
            raise ValueError(
                "The test responses must be finite, and have the training ones' columns."
            )
        mean = np.average(known, 0, training.weights)
        variances = np.average((known - mean) ** 2, 0, training.weights) if len(mean) > 1 else 1.0
        units = np.where(variances > 0, variances, 1)
        errors, null = (
            tested.weights * ((y - each) ** 2 / units).mean(1)
            for each in (mean if predictions is None else predictions, mean)
        )
        terms = {Measure("R²"): (null - errors, null)}
        return terms | ({Measure("MSE", False): (errors, tested.weights)} if len(mean) == 1 else {})

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        """The R² of each of several responses."""
        if len(asked.names) == 1:
            return {}
        y, mean = tested.y.astype(float), np.average(training.y.astype(float), 0, training.weights)
        errors, nulls = (
            tested.weights * ((y - each) ** 2).T
            for each in (mean if scored is None else scored.predictions, mean)
        )
        return {
            Measure(f"R² of {name}", ranks_models=False): (null - error, null)
            for name, error, null in zip(asked.names, errors, nulls, strict=True)
        }

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        measures = super().fold_measures(losses, accuracies, null_loss, training)
        return measures if training.y.size == len(training.y) else measures[:1]

    def subject(self, target_names: Sequence[str], n_outputs: int) -> str:
        unnamed = n_outputs == 1 and not target_names
        return "a numeric target" if unnamed else super().subject(target_names, n_outputs)
