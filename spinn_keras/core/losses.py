"""The losses of the estimators. Outputs and targets have shape `(..., outputs, rows)`."""

from collections.abc import Callable

import tensorflow as tf


def squared_error(outputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(outputs - targets), axis=-2)


def logistic(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.nn.softplus(logits) - targets * logits, axis=-2)


def multinomial(logits: tf.Tensor, one_hot: tf.Tensor) -> tf.Tensor:
    return tf.reduce_logsumexp(logits, axis=-2) - tf.reduce_sum(one_hot * logits, axis=-2)


ROW_LOSSES: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "squared_error": squared_error,
    "logistic": logistic,
    "multinomial": multinomial,
}
