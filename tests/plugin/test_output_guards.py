"""What keeps an optimizer's steps fit for a raw target, one step at a time."""

import functools
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.optimizers import SGD, AdamW

from spinn_keras import SparseInputDense
from spinn_keras.optimizers.damping import damped, intercepts_spared
from spinn_keras.optimizers.output_scale import OutputScale

CUTS = [{}, {"strength": 0.0, "max_features": 3}]
OTHERS = [{"strength": 0.1, "max_features": 3}, {"strength": 0.0}]


def network(settings):
    """Its weights, its head's, and its sparse layer."""
    selector = SparseInputDense(16, "relu", **settings)
    model = keras.Sequential([keras.Input((30,)), selector, keras.layers.Dense(1)])
    return model.trainable_weights, model.layers[-1].weights, selector


@pytest.mark.parametrize(
    ("settings", "rate", "loss_scale", "is_damped"),
    [
        *((each, 0.01, None, each in CUTS) for each in CUTS + OTHERS),
        ({}, 1e-5, None, False),
        ({}, 0.01, 1000.0, False),
    ],
)
def test_sgd_is_damped_only_in_a_cut_whose_steps_are_large(settings, rate, loss_scale, is_damped):
    variables, head, selector = network(settings)
    grads = [tf.fill(each.shape, 100.0) for each in variables]
    summed = dict(zip(map(id, variables), grads, strict=True))
    grads[0] = tf.IndexedSlices(grads[0][:2], tf.range(2), tf.shape(grads[0]))
    sgd = SGD(rate, loss_scale_factor=loss_scale)
    rows, below, _, bias = damped(sgd, grads, variables, [head], summed, [selector])
    assert bias.numpy() == 100 and rows.values.numpy().max() == below.numpy().max()
    assert (below.numpy() < 1).all() if is_damped else (below.numpy() == 100).all()


@pytest.mark.parametrize("settings", CUTS + OTHERS)
def test_a_step_of_the_output_is_limited_until_250_have_needed_no_limit(settings):
    variables, head, selector = network(settings)
    scale = OutputScale(head[0], variables, [], functools.partial(keras.Variable, "zeros"))
    after_cut = [SimpleNamespace(progress=tf.constant(0.0), layer=selector)]
    start = {id(head[0]): tf.fill((16, 1), 0.25), id(head[1]): tf.zeros(1)}
    slopes = {key: tf.zeros_like(value) for key, value in start.items()}

    def taken(update, length):
        for each in head:
            each.assign(start[id(each)] + length / np.prod(each.shape) ** 0.5)
        scale(start, slopes, after_cut, tf.constant(update))
        return [np.linalg.norm(each - start[id(each)]) for each in head]

    limited = 0.05 if settings in CUTS else 1
    steps = [(10, 0.04, 0.04), (200, 1, limited), (449, 1, limited), (600, 0.04, 0.04), (699, 1, 1)]
    for update, length, expected in steps:
        assert taken(update, length) == pytest.approx([expected] * 2, rel=1e-4)


@pytest.mark.parametrize("settings", CUTS + OTHERS)
def test_weight_decay_spares_only_the_intercept_and_only_under_a_cut(settings):
    _, head, selector = network(settings)
    for each in head:
        each.assign(tf.fill(each.shape, 1000.0))
    optimizer = AdamW(0.5, weight_decay=0.2)
    with intercepts_spared(optimizer, [head], [selector]):
        optimizer.apply([tf.ones(each.shape) for each in head], head)
    # Adam's first step is as long as its rate.
    np.testing.assert_allclose(head[0], 899.5, rtol=1e-6)
    np.testing.assert_allclose(head[1], 999.5 if settings in CUTS else 899.5, rtol=1e-6)
