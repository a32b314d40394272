"""The part of `keras.ops` that the penalty uses, for code that runs on TensorFlow in any case."""

from types import SimpleNamespace

import tensorflow as tf

TF_OPS = SimpleNamespace(
    abs=tf.abs,
    divide_no_nan=tf.math.divide_no_nan,
    maximum=tf.maximum,
    minimum=tf.minimum,
    ones_like=tf.ones_like,
    relu=tf.nn.relu,
    segment_sum=tf.math.unsorted_segment_sum,
    size=tf.size,
    sqrt=tf.sqrt,
    square=tf.square,
    sum=tf.reduce_sum,
    take=tf.gather,
)
