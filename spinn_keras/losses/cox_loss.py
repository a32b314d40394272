"""The Cox loss, for any Keras model."""

from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

from spinn_keras._utils.registration import PACKAGE
from spinn_keras.core.losses import cox

TensorLike: TypeAlias = tf.Tensor | np.ndarray


@keras.saving.register_keras_serializable(PACKAGE)
class CoxLoss(keras.losses.Loss):
    """The negative partial log-likelihood of a batch, divided by its rows.

    `loss_i = event_i · (log Σ_{j: time_j ≥ time_i} exp(risk_j) − risk_i)`

    Tied times follow Breslow. `y_true` has shape `(rows, 2)`: the time, then 1 for an event or 0
    if censored. `y_pred` has shape `(rows, 1)`: the log relative hazard. A sample weight counts a
    row that many times, in the risk sets too. Risk sets lie within a batch, so use large batches.

    Example:
        >>> model.compile("adam", CoxLoss())
        >>> model.fit(X, np.column_stack([time, event]), batch_size=len(X), epochs=200)
    """

    def __call__(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> tf.Tensor:
        outcomes, risks = (keras.ops.convert_to_tensor(y, self.dtype) for y in (y_true, y_pred))
        if tuple(outcomes.shape[1:]) != (2,) or tuple(risks.shape[1:]) not in ((), (1,)):
            raise ValueError(
                "CoxLoss needs targets of shape (rows, 2), the time and the event, and one output "
                f"for each row. Received: shapes {outcomes.shape} and {risks.shape}"
            )
        weights = tf.ones_like(outcomes[:, :1])
        if sample_weight is not None:
            weights *= tf.reshape(keras.ops.convert_to_tensor(sample_weight, self.dtype), (-1, 1))
        # Keras shows `call` no weights, so they travel with the targets.
        return super().__call__(tf.concat([outcomes, weights], 1), risks, sample_weight)

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        times, events, weights = tf.unstack(y_true, 3, axis=1)
        message = "The event, the second column of CoxLoss's targets, must be 0 or 1."
        tf.debugging.assert_equal(events * (1 - events), tf.zeros_like(events), message)
        ranks = tf.searchsorted(tf.sort(times), times)
        return cox(tf.reshape(y_pred, [-1]), ranks, events, weights)
