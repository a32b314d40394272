"""The losses of the estimators. Outputs and targets have shape `(..., outputs, rows)`."""

import tensorflow as tf


def squared_error(outputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(outputs - targets), axis=-2)


def logistic(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.nn.softplus(logits) - targets * logits, axis=-2)


def multinomial(logits: tf.Tensor, one_hot: tf.Tensor) -> tf.Tensor:
    return tf.reduce_logsumexp(logits, axis=-2) - tf.reduce_sum(one_hot * logits, axis=-2)


def cox(risks: tf.Tensor, ranks: tf.Tensor, events: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Each row's term of Breslow's negative partial log-likelihood. All have shape `(rows,)`.

    `ranks` are integers below `rows`, in the order of the times and equal where they tie.
    """
    # A row of no weight must not set the scale, or all the others could underflow.
    counted = tf.where(weights > 0, risks, tf.reduce_min(risks))
    top = tf.stop_gradient(tf.reduce_max(counted))
    per_time = tf.math.unsorted_segment_sum(weights * tf.exp(counted - top), ranks, tf.size(ranks))
    at_risk = tf.gather(tf.cumsum(per_time, reverse=True), ranks)
    return events * (tf.math.log(at_risk + 1e-30) + top - risks)


def row_losses(name: str, outputs: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The loss `name` of each row, never negative in its weighted sum.

    Only `"cox"` reads the rows' `weights`. Its targets are the time's rank and the event.
    """
    if name != "cox":
        return _SEPARABLE[name](outputs, targets)
    ranks, events = tf.cast(targets[0], tf.int32), targets[1]
    tied = tf.math.unsorted_segment_sum(weights * events, ranks, tf.size(ranks))
    saturated = events * tf.math.log(tf.gather(tied, ranks) + 1e-30)
    return cox(outputs[0], ranks, events, weights) - saturated


_SEPARABLE = {"squared_error": squared_error, "logistic": logistic, "multinomial": multinomial}
