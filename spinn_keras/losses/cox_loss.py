"""The Cox loss, for any Keras model."""

import keras
from keras import ops

from spinn_keras._utils.registration import PACKAGE
from spinn_keras._utils.types import Tensor

_BAD_EVENT = "The event, the second column of CoxLoss's targets, must be 0 or 1."


@keras.saving.register_keras_serializable(PACKAGE)
class CoxLoss(keras.losses.Loss):
    """The negative partial log-likelihood of a batch, divided by its rows.

    `loss_i = event_i · (log Σ_{j: time_j ≥ time_i} exp(risk_j) − risk_i)`

    Tied times follow Breslow. `y_true` has shape `(rows, 2)`: the time, then 1 for an event or 0
    if censored. `y_pred` has shape `(rows, 1)`: the log relative hazard. A sample weight counts a
    row that many times, in the risk sets too. Risk sets lie within a batch, so use large batches.

    Any other event is an error. Under XLA, JAX and PyTorch it makes the loss and its gradient NaN,
    and the error comes from the sparse layer that then diverges.

    Example:
        >>> model.compile("adam", CoxLoss())
        >>> model.fit(X, np.column_stack([time, event]), batch_size=len(X), epochs=200)
    """

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        outcomes, risks = (ops.convert_to_tensor(y, self.dtype) for y in (y_true, y_pred))
        if tuple(outcomes.shape[1:]) != (2,) or tuple(risks.shape[1:]) not in ((), (1,)):
            raise ValueError(
                "CoxLoss needs targets of shape (rows, 2), the time and the event, and one output "
                f"for each row. Received: shapes {outcomes.shape} and {risks.shape}"
            )
        weights = ops.ones_like(outcomes[:, :1])
        if sample_weight is not None:
            weights *= ops.reshape(ops.convert_to_tensor(sample_weight, self.dtype), (-1, 1))
        # Keras shows `call` no weights, so they travel with the targets.
        return super().__call__(ops.concatenate([outcomes, weights], 1), risks, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        times, events, weights = ops.unstack(y_true, 3, axis=1)
        risks = ops.reshape(y_pred, [-1])
        is_valid = ops.all(ops.equal(events * (1 - events), 0))
        _require(is_valid)
        # A row of no weight must not set the scale, or all the others could underflow.
        counted = ops.where(weights > 0, risks, ops.min(risks))
        top = ops.stop_gradient(ops.max(counted))
        latest_first = ops.argsort(-times)
        sums = ops.cumsum(ops.take(weights * ops.exp(counted - top), latest_first))
        terms = ops.log(ops.take(sums, _last_ties(times, latest_first)) + 1e-30) + top - risks
        return ops.where(is_valid, events, float("nan")) * terms


def _last_ties(times: Tensor, order: Tensor) -> Tensor:
    """For each row, the last place in `order` that has its time.

    Before Keras 3.12, `searchsorted` needs a known number of rows.
    """
    ordered = ops.take(times, order)
    ends_run = ops.cast(ops.not_equal(ordered, ops.roll(ordered, -1)), "int32")
    runs = ops.cumsum(ends_run) - ends_run
    sizes = ops.segment_sum(ops.ones_like(runs), runs, ops.shape(runs)[0])
    lasts = ops.cast(ops.cumsum(sizes), "int32") - 1
    return ops.take(lasts, ops.take(runs, ops.argsort(order)))


def _require(is_valid: Tensor) -> None:
    """`keras.ops` has no assertion, and only TensorFlow's graphs can hold one."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.debugging.Assert(is_valid, [_BAD_EVENT])
