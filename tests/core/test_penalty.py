import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from scipy.optimize import minimize

from spinn_keras.core.groups import resolve_factors, resolve_groups
from spinn_keras.core.numpy_ops import NUMPY_OPS
from spinn_keras.core.penalty import SparseGroupPenalty

FACTORS = np.array([1.0, 0.5, 0.0, 2.0, 5.0, 1.5])
GROUPS = [[0, 3], [1, 5], [2], [4]]


def make_penalty(strength, ratio, groups=GROUPS, factors=FACTORS):
    ids = resolve_groups(groups, factors)
    return SparseGroupPenalty(
        tf.constant(strength, tf.float64),
        tf.constant(ratio, tf.float64),
        tf.constant(factors),
        None if ids is None else tf.constant(ids),
        ops,
    )


def plain_value(kernel, strength, ratio, groups=GROUPS):
    lasso = FACTORS @ np.abs(kernel).sum(axis=1)
    group = sum(FACTORS[g].mean() * np.sqrt(len(g)) * np.linalg.norm(kernel[g]) for g in groups)
    return strength * ((1 - ratio) * lasso + ratio * group)


def numerical_prox(kernel, step, strength, ratio, groups):
    """A quasi-Newton minimiser, on a penalty whose corners are rounded less and less."""

    def objective(flat, rounding):
        z = flat.reshape(kernel.shape)
        magnitude = np.sqrt(z**2 + rounding**2)
        weight = strength * (1 - ratio) * FACTORS[:, None]
        value = np.sum((z - kernel) ** 2 / (2 * step) + weight * magnitude)
        gradient = (z - kernel) / step + weight * z / magnitude
        for rows in groups:
            norm = np.sqrt(np.sum(z[rows] ** 2) + rounding**2)
            weight = strength * ratio * FACTORS[rows].mean() * np.sqrt(len(rows))
            value += weight * norm
            gradient[rows] += weight * z[rows] / norm
        return value, gradient.ravel()

    flat = kernel.ravel()
    for rounding in (1e-2, 1e-4, 1e-6, 1e-8):
        flat = minimize(objective, flat, (rounding,), jac=True, options={"gtol": 1e-9}).x
    return flat.reshape(kernel.shape)


@pytest.mark.parametrize("ratio", [0.0, 0.6, 1.0])
@pytest.mark.parametrize("groups", [GROUPS, [[j] for j in range(6)]], ids=["grouped", "rows"])
def test_prox_equals_a_numerical_minimiser(ratio, groups):
    kernel = np.random.default_rng(0).normal(size=(6, 3))
    penalty = make_penalty(1.2, ratio, groups)
    result = penalty.prox(tf.constant(kernel), tf.constant(0.5, tf.float64)).numpy()

    np.testing.assert_allclose(result, numerical_prox(kernel, 0.5, 1.2, ratio, groups), atol=1e-5)
    np.testing.assert_allclose(result[2], kernel[2], rtol=1e-15)
    assert not result[4].any()
    assert float(penalty.value(kernel)) == pytest.approx(plain_value(kernel, 1.2, ratio, groups))


@pytest.mark.parametrize("seed", range(10))
def test_prox_is_stationary_and_brings_no_points_further_apart(seed):
    rng = np.random.default_rng(seed)
    penalty = make_penalty(rng.uniform(0, 2), rng.uniform())
    step = penalty.group_mean(tf.constant(rng.uniform(0.1, 2, size=6)))
    kernel, other = tf.constant(rng.normal(size=(2, 6, 3)))
    result = penalty.prox(kernel, step)

    assert np.max(penalty.optimality_gap(result, (result - kernel) / step[:, None])) < 1e-12
    assert np.linalg.norm(result - penalty.prox(other, step)) <= np.linalg.norm(kernel - other)


def test_optimality_gap_is_the_distance_to_the_subdifferential():
    penalty = make_penalty(1.0, 1.0, groups=None, factors=np.ones(3))
    kernel = tf.constant([[0.0, 0.0], [0.0, 0.0], [3.0, 4.0]], tf.float64)
    gradient = tf.constant([[0.3, 0.4], [3.0, 4.0], [-0.6, 1.2]], tf.float64)
    np.testing.assert_allclose(penalty.optimality_gap(kernel, gradient), [0, 4, 2])


@pytest.mark.parametrize("strength", [0.0, 1.0])
@pytest.mark.parametrize("ratio", [0.0, 1.0])
def test_a_zero_kernel_stays_zero(strength, ratio):
    penalty, zeros = make_penalty(strength, ratio), tf.zeros((6, 3), tf.float64)
    assert not penalty.prox(zeros, tf.constant(1.0, tf.float64)).numpy().any()
    assert not penalty.optimality_gap(zeros, zeros).numpy().any()


def test_groups_as_labels_equal_groups_as_positions():
    ones = np.ones(4)
    assert resolve_groups(["a", "b", "a", "c"], ones).tolist() == [0, 1, 0, 3]
    assert resolve_groups([[0, 2]], ones).tolist() == [0, 1, 0, 3]
    assert resolve_groups(list("abcd"), ones) is None
    assert resolve_groups(list("aaaa"), np.array([0.0, 1, 1, 1])).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("groups", ["abc", [0, 1], [[0, 1], [1, 2]], [[0, 3]], [[0.5]], 3])
def test_bad_groups_are_refused(groups):
    with pytest.raises(ValueError, match="`groups`"):
        resolve_groups(groups, np.ones(3))


@pytest.mark.parametrize("factors", [[1, 1], [1, -1, 1], [1, np.nan, 1], ["a", "b", "c"]])
def test_bad_factors_are_refused(factors):
    with pytest.raises(ValueError, match="`penalty_factors`"):
        resolve_factors(factors, 3)


@pytest.mark.parametrize("ratio", [0.0, 0.6, 1.0])
@pytest.mark.parametrize("groups", [GROUPS, [[row] for row in range(6)]])
def test_a_batch_in_numpy_is_its_members_one_by_one(ratio, groups):
    kernels, steps = np.random.default_rng(0).normal(size=(2, 6, 3)), np.array([[0.3], [0.9]])
    ids = resolve_groups(groups, FACTORS)
    ids = None if ids is None else np.stack([ids, ids + 6])
    batch = SparseGroupPenalty(0.7, ratio, np.tile(FACTORS, (2, 1)), ids, NUMPY_OPS)
    values, moved = batch.value(kernels), batch.prox(kernels, steps)
    for member, kernel in enumerate(kernels):
        assert values[member] == pytest.approx(plain_value(kernel, 0.7, ratio, groups))
        expected = numerical_prox(kernel, steps[member, 0], 0.7, ratio, groups)
        np.testing.assert_allclose(moved[member], expected, atol=1e-4)
