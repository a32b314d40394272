import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.core.step import (
    LineSearch,
    Momentum,
    Objective,
    accelerated_step,
    barzilai_borwein,
    gist_step,
)


def scalar(value):
    return tf.constant(value, tf.float64)


def network_objective(x, y, strength, ratio):
    def smooth(weights):
        kernel, output = weights
        error = tf.tanh(x @ kernel) @ output - y
        return tf.reduce_mean(error**2) + 0.01 * tf.reduce_sum(output**2)

    penalty = SparseGroupPenalty(strength, ratio, tf.ones(x.shape[1], tf.float64), None, ops)
    return Objective(smooth, [penalty, None])


def random_problem(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 6)) * 10 ** rng.uniform(-1, 1)
    y = np.tanh(x[:, :1]) + 0.1 * rng.normal(size=(30, 1))
    problem = tuple(map(scalar, (x, y, 10 ** rng.uniform(-3, -1), rng.uniform())))
    return problem, [scalar(rng.normal(size=(6, 3))), scalar(rng.normal(size=(3, 1)))]


@tf.function(autograph=False)
def plain(problem, weights):
    objective = network_objective(*problem)
    smooth, gradients = objective.smooth_and_gradients(weights)
    return gist_step(objective, weights, smooth, gradients, scalar(10.0), LineSearch(0.5, 0.5))


@tf.function(autograph=False)
def accelerated(problem, state):
    return accelerated_step(network_objective(*problem), state, LineSearch())


def start(problem, weights):
    value = network_objective(*problem).value(weights)
    return Momentum(weights, weights, value, scalar(10.0), scalar(0.0))


@pytest.mark.parametrize("seed", range(5))
def test_every_plain_step_meets_the_criterion(seed):
    problem, weights = random_problem(seed)
    objective = network_objective(*problem)
    for _ in range(15):
        step = plain(problem, weights)
        moved = sum(np.sum((a - b) ** 2) for a, b in zip(step.weights, weights, strict=True))
        assert step.accepted
        assert step.value <= objective.value(weights) - 0.5 * step.step_size * moved
        weights = step.weights
    assert float(step.value) == pytest.approx(float(objective.value(weights)))


@pytest.mark.parametrize("seed", range(5))
def test_accelerated_steps_never_raise_the_objective(seed):
    problem, weights = random_problem(seed)
    state = start(problem, weights)
    values = [float(state.value)]
    for _ in range(100):
        state, _ = accelerated(problem, state)
        values.append(float(state.value))
    assert np.all(np.diff(values) <= 0)
    assert values[-1] < values[0] / 2
    assert values[-1] == pytest.approx(float(network_objective(*problem).value(state.weights)))


def test_a_small_residual_means_a_stationary_point():
    problem, weights = random_problem(0)
    state = start(problem, weights)
    for _ in range(3000):
        state, step = accelerated(problem, state)
        if step.residual < 1e-6:
            break
    objective = network_objective(*problem)
    _, gradients = objective.smooth_and_gradients(state.weights)
    assert np.max(objective.penalties[0].optimality_gap(state.weights[0], gradients[0])) < 1e-5
    assert np.max(np.abs(gradients[1])) < 1e-5


def test_a_failed_search_keeps_the_weights():
    (x, y, *penalty), weights = random_problem(0)
    step = plain((x, y * np.nan, *penalty), weights)
    assert not step.accepted
    np.testing.assert_array_equal(step.weights[0], weights[0])


@pytest.mark.parametrize(("curvature", "expected"), [(4.0, 0.25), (-4.0, 7.0), (0.0, 7.0)])
def test_barzilai_borwein_inverts_a_positive_curvature(curvature, expected):
    new, old = scalar([1.0, 2.0]), scalar([0.5, -1.0])
    size = barzilai_borwein([new], [old], [curvature * new], [curvature * old], scalar(7.0))
    assert float(size) == pytest.approx(expected)
