"""`train_step` against the paper's Algorithm 1, written plainly in float64 NumPy."""

import keras
import numpy as np
import pytest

from spinn_keras import GISTSequential, SparseInputDense

# Keras rounds the ridge to float32, which leaves a power of two as it is.
STRENGTH, RATIO, RIDGE = 0.1, 0.7, 2**-7
FIRST_STEP, SHRINK, DECREASE = 2.0, 0.6, 0.5

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 6))
Y = np.tanh(X[:, :1] - X[:, 1:2]) + 0.1 * RNG.normal(size=(40, 1))


def objective(theta, t, beta, b):
    error = np.tanh(X @ theta + t) @ beta + b - Y
    omega = (1 - RATIO) * np.abs(theta).sum() + RATIO * np.linalg.norm(theta, axis=1).sum()
    return np.mean(error**2) + RIDGE * np.sum(beta**2) + STRENGTH * omega


def smooth_gradients(theta, t, beta, b):
    hidden = np.tanh(X @ theta + t)
    outer = 2 * (hidden @ beta + b - Y) / len(X)
    inner = outer @ beta.T * (1 - hidden**2)
    return [X.T @ inner, inner.sum(axis=0), hidden.T @ outer + 2 * RIDGE * beta, outer.sum(axis=0)]


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def algorithm_1(weights, step):
    gradients = smooth_gradients(*weights)
    while True:
        theta, *rest = (w - step * g for w, g in zip(weights, gradients, strict=True))
        theta = np.sign(theta) * np.maximum(np.abs(theta) - step * STRENGTH * (1 - RATIO), 0)
        for row in theta:
            if row.any():
                row *= max(0, 1 - step * STRENGTH * RATIO / np.linalg.norm(row))
        trial = [theta, *rest]
        moved = np.sum((flat(trial) - flat(weights)) ** 2)
        if objective(*trial) <= objective(*weights) - DECREASE * step * moved:
            return trial
        step *= SHRINK


def barzilai_borwein(weights, previous):
    change = flat(weights) - flat(previous)
    curvature = change @ (flat(smooth_gradients(*weights)) - flat(smooth_gradients(*previous)))
    return change @ change / curvature if curvature > 0 else FIRST_STEP


@pytest.fixture
def model():
    policy = keras.config.dtype_policy()
    keras.config.set_floatx("float64")
    keras.config.set_dtype_policy("float64")
    keras.utils.set_random_seed(0)
    yield GISTSequential(
        [
            keras.Input((6,)),
            SparseInputDense(3, "tanh", strength=STRENGTH, group_ratio=RATIO),
            keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(RIDGE)),
        ]
    )
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy(policy)


@pytest.mark.parametrize("rule", ["fixed", "barzilai_borwein"])
def test_train_step_gives_the_iterates_of_algorithm_1(model, rule):
    model.compile(
        loss="mse",
        step_rule=rule,
        first_step=FIRST_STEP,
        shrink=SHRINK,
        sufficient_decrease=DECREASE,
        tolerance=None,
        iterations_per_epoch=5,
    )
    iterates = [model.get_weights()] * 2
    for _ in range(25):
        step = FIRST_STEP if rule == "fixed" else barzilai_borwein(iterates[-1], iterates[-2])
        iterates.append(algorithm_1(iterates[-1], step))
    assert not iterates[-1][0].any(axis=1).all()

    history = model.fit(X, Y, epochs=2, verbose=0).history
    assert history["loss"] == pytest.approx([objective(*iterates[n]) for n in (6, 11)], rel=1e-10)
    for expected in iterates[12:]:
        model.reset_metrics()  # Or an older Keras returns a running mean.
        loss = model.train_on_batch(X, Y)
        np.testing.assert_allclose(flat(model.get_weights()), flat(expected), atol=1e-9)
        assert loss == pytest.approx(objective(*expected), rel=1e-10)


def test_the_accelerated_rule_never_rises_and_ends_stationary(model):
    model.compile(loss="mse", tolerance=1e-6, iterations_per_epoch=1000)
    plain = model.get_weights()
    values = [objective(*plain)]
    for _ in range(100):
        model.train_on_batch(X, Y)
        values.append(objective(*model.get_weights()))
        plain = algorithm_1(plain, FIRST_STEP)
    assert np.all(np.diff(values) <= 1e-15)
    assert values[-1] < objective(*plain)

    model.fit(X, Y, epochs=5, verbose=0)
    assert model.stop_reason == "converged"
    weights = model.get_weights()
    assert np.abs(flat(algorithm_1(weights, 0.01)) - flat(weights)).max() / 0.01 < 1e-5
