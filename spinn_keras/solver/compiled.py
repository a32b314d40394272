"""The solver's inner loop: accelerated proximal steps on a working set, compiled by XLA."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from spinn_keras.core.losses import row_losses
from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.core.step import LineSearch, Momentum, Objective, Weights, accelerated_step

ACTIVATIONS = {"tanh": tf.tanh, "relu": tf.nn.relu}

# Progress is judged over this many steps, because single steps under momentum are uneven.
_WINDOW = 20
_TRACING = threading.Lock()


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


def compiled_loop(loss: str, activation: str, depth: int, grouped: bool) -> Callable[..., Any]:
    """The loop for one kind of network. It is traced once, and compiled once for each shape.

    Its arguments are the columns `(width, rows)`, the targets, the rows' shares of the loss, the
    penalty factors, the group ids, the settings (strength, group ratio, ridge, tolerance, step
    limit, first step size) and then each weight.

    It returns the weights, the outputs, the gradient of the loss in the first layer's sums, and
    a report: the objective, the steps taken, the last step size, and 1 if it converged.
    """
    with _TRACING:
        return _trace(loss, activation, depth, grouped)


@functools.cache
def _trace(loss: str, activation: str, depth: int, grouped: bool) -> Callable[..., Any]:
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
            return tf.reduce_sum(shares * row_losses(loss, outputs, targets, shares))

        def smooth(weights: Weights) -> tf.Tensor:
            outputs = forward(affine(columns, *weights[:2]), weights[2:], activation)
            squares = sum(tf.reduce_sum(tf.square(kernel)) for kernel in weights[2::2])
            return mean_loss(outputs) + ridge * squares

        penalty = SparseGroupPenalty(strength, group_ratio, factors, group_ids if grouped else None)
        objective = Objective(smooth, [penalty, *[None] * (len(start) - 1)])

        def advance(
            steps: tf.Tensor, _converged: tf.Tensor, mark: tf.Tensor, state: Momentum
        ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, Momentum]:
            state, _ = accelerated_step(objective, state, LineSearch())
            due = tf.equal((steps + 1) % _WINDOW, 0)
            converged = due & (mark - state.value <= tol * state.value + 1e-9)
            return steps + 1, converged, tf.where(due, state.value, mark), state

        # From an infinite value the first step is always kept, and with no momentum it descends.
        infinity = tf.constant(float("inf"))
        steps, converged, _, state = tf.while_loop(
            lambda steps, converged, *_: ~converged & (steps < tf.cast(limit, tf.int32)),
            advance,
            (0, False, infinity, Momentum(list(start), list(start), infinity, step_size, 0.0)),
        )
        first = affine(columns, *state.weights[:2])
        with tf.GradientTape() as tape:
            tape.watch(first)
            outputs = forward(first, state.weights[2:], activation)
            value = mean_loss(outputs)
        report = [state.value, steps, state.step_size, converged]
        report = tf.stack([tf.cast(item, tf.float32) for item in report])
        return state.weights, outputs, tape.gradient(value, first), report

    matrix, vector = tf.TensorSpec((None, None)), tf.TensorSpec((None,))
    signature = [matrix, matrix, vector, vector, tf.TensorSpec((None,), tf.int32), vector]
    traced = tf.function(loop, jit_compile=True, autograph=False)
    return traced.get_concrete_function(*signature, *[matrix, vector] * (depth + 1))
