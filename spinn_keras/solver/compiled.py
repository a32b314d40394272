"""The solver's inner loop: accelerated proximal steps on a working set, compiled by XLA."""

import functools
import threading
from collections.abc import Callable

import tensorflow as tf

from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.core.precision import full_float32
from spinn_keras.core.step import LineSearch, Momentum, Objective, Weights, accelerated_step
from spinn_keras.core.tf_ops import TF_OPS
from spinn_keras.families.family import Family

ACTIVATIONS = {"tanh": tf.tanh, "relu": tf.nn.relu}

# Progress is judged over this many steps, because single steps under momentum are uneven.
_WINDOW = 20
_TRACING = threading.Lock()

Loop = Callable[..., tuple[Weights, tf.Tensor, tf.Tensor, tf.Tensor]]


def forward(first: tf.Tensor, upper: Weights, activation: str) -> tf.Tensor:
    """From the first layer's sums, of shape `(units, rows)`, to `(outputs, rows)`.

    Rows run along the last axis, where XLA vectorises: twice as fast for narrow layers.
    """
    values = first
    for kernel, bias in zip(upper[::2], upper[1::2], strict=True):
        values = affine(ACTIVATIONS[activation](values), kernel, bias)
    return values


def affine(values: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.transpose(kernel) @ values + bias[:, None]


def compiled_loop(family: Family, activation: str, depth: int, grouped: bool) -> Loop:
    """The loop for one kind of network. It is traced once, and compiled once for each shape.

    Its arguments are the columns `(width, rows)`, the targets, the rows' shares of the loss, the
    penalty factors, the group ids, the settings (strength, group ratio, ridge, tolerance, step
    limit, first step size) and then each weight.

    It returns the weights, the outputs, the gradient of the loss in the first layer's sums, and
    a report: the objective, the steps taken, the last step size, 1 if it converged, and 1 if it
    stalled: the line search found no step.
    """
    with _TRACING, full_float32():
        return _trace(family, activation, depth, grouped)


@functools.cache
def _trace(family: Family, activation: str, depth: int, grouped: bool) -> Loop:
    def loop(
        columns: tf.Tensor,
        targets: tf.Tensor,
        shares: tf.Tensor,
        factors: tf.Tensor,
        group_ids: tf.Tensor,
        settings: tf.Tensor,
        *start: tf.Tensor,
    ) -> tuple[Weights, tf.Tensor, tf.Tensor, tf.Tensor]:
        strength, group_ratio, ridge, tol, limit, step_size = tf.unstack(settings, 6)

        def mean_loss(outputs: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(shares * family.row_losses(outputs, targets, shares))

        def smooth(weights: Weights) -> tf.Tensor:
            outputs = forward(affine(columns, *weights[:2]), weights[2:], activation)
            squares = sum(tf.reduce_sum(tf.square(kernel)) for kernel in weights[2::2])
            return mean_loss(outputs) + ridge * squares

        groups = group_ids if grouped else None
        penalty = SparseGroupPenalty(strength, group_ratio, factors, groups, TF_OPS)
        objective = Objective(smooth, [penalty, *[None] * (len(start) - 1)])

        def advance(
            steps: tf.Tensor,
            _level: tf.Tensor,
            failures: tf.Tensor,
            mark: tf.Tensor,
            state: Momentum,
        ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor, Momentum]:
            state, step = accelerated_step(objective, state, LineSearch())
            failures = tf.where(step.found, 0, failures + 1)
            due = tf.equal((steps + 1) % _WINDOW, 0)
            level = due & ((mark - state.value <= tol * state.value + 1e-9) | (failures >= _WINDOW))
            return steps + 1, level, failures, tf.where(due, state.value, mark), state

        # From an infinite value the first step is always kept, and with no momentum it descends.
        infinity = tf.constant(float("inf"))
        steps, level, failures, _, state = tf.while_loop(
            lambda steps, level, *_: ~level & (steps < tf.cast(limit, tf.int32)),
            advance,
            (0, False, 0, infinity, Momentum(list(start), list(start), infinity, step_size, 0.0)),
        )
        # One failure can be the momentum's. After a second, without it, every search would fail.
        stalled = failures >= 2
        first = affine(columns, *state.weights[:2])
        with tf.GradientTape() as tape:
            tape.watch(first)
            outputs = forward(first, state.weights[2:], activation)
            value = mean_loss(outputs)
        report = [state.value, steps, state.step_size, level & ~stalled, stalled]
        report = tf.stack([tf.cast(item, tf.float32) for item in report])
        return state.weights, outputs, tape.gradient(value, first), report

    matrix, vector = tf.TensorSpec((None, None)), tf.TensorSpec((None,))
    signature = [matrix, matrix, vector, vector, tf.TensorSpec((None,), tf.int32), vector]
    traced = tf.function(loop, jit_compile=True, autograph=False)
    return full_float32()(traced.get_concrete_function(*signature, *[matrix, vector] * (depth + 1)))
