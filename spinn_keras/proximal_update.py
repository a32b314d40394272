"""Turns a stock optimizer's update of a kernel into a proximal gradient step.

This is the only module that reads private attributes of Keras: the optimizers' second moments.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from spinn_keras.core.penalty import SparseGroupPenalty


class _Scaling(NamedTuple):
    """The optimizer moved each weight by `rate / divisor` times an average of its gradients."""

    rate: tf.Tensor
    divisor: tf.Tensor | None = None


def supported_optimizer(optimizer: Any) -> keras.optimizers.Optimizer:
    """The optimizer that updates the weights, unwrapped; an error if its steps are not known."""
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer
    if _update_rule(optimizer) not in _SCALING_OF:
        raise ValueError(
            "`ProximalCallback` must know the optimizer's step size. Expected SGD, Adam, AdamW "
            f"or RMSprop. Received: optimizer={type(optimizer).__name__}"
        )
    if optimizer.use_ema:
        raise ValueError(
            "`ProximalCallback` needs an optimizer with `use_ema=False`, because a moving average "
            "of the weights has no zeros. Received: use_ema=True"
        )
    if getattr(optimizer, "momentum", 0) >= 1:
        raise ValueError(
            "`ProximalCallback` needs an optimizer whose `momentum` is below 1. "
            f"Received: momentum={optimizer.momentum}"
        )
    return optimizer


def updates(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> bool:
    """Whether `optimizer` was built for `variable`."""
    try:
        optimizer._get_variable_index(variable)
    except KeyError:
        return False
    return True


def proximal_update(
    optimizer: keras.optimizers.Optimizer,
    penalty: SparseGroupPenalty,
    gradient: tf.Tensor,
    kernel: tf.Variable,
    learning_rate: Any,
) -> None:
    """`optimizer.update_step`, followed by the prox with the step size that it used."""
    rule = _update_rule(optimizer)
    before = tf.convert_to_tensor(kernel)
    rule(optimizer, gradient, kernel, learning_rate)
    moved = tf.convert_to_tensor(kernel)
    step, divisor = _SCALING_OF[rule](optimizer, kernel, tf.cast(learning_rate, kernel.dtype))
    if divisor is not None:
        # The prox takes one step size for a whole group. The gradient step is rescaled to that
        # same size, or else the two would balance at another strength for every weight.
        shared = tf.sqrt(penalty.group_mean(tf.reduce_mean(tf.square(divisor), axis=1)))
        shared = tf.maximum(shared, 1e-15)
        moved = before + (moved - before) * divisor / shared[:, None]
        step = step / shared
    kernel.assign(penalty.prox(moved, step))


def _update_rule(optimizer: Any) -> Any:
    """The class's `update_step`, so that a subclass is accepted only if it keeps its parent's."""
    return getattr(type(optimizer), "update_step", None)


def _sgd_scaling(optimizer: Any, kernel: tf.Variable, rate: tf.Tensor) -> _Scaling:
    terms = _update_count(optimizer, rate.dtype) + (1 if optimizer.nesterov else 0)
    return _Scaling(rate * _momentum_gain(optimizer.momentum, terms))


def _adam_scaling(optimizer: Any, kernel: tf.Variable, rate: tf.Tensor) -> _Scaling:
    slots = optimizer._velocity_hats if optimizer.amsgrad else optimizer._velocities
    velocity = slots[optimizer._get_variable_index(kernel)]
    decay = tf.cast(optimizer.beta_2, rate.dtype) ** _update_count(optimizer, rate.dtype)
    return _Scaling(rate * tf.sqrt(1 - decay), tf.sqrt(velocity) + optimizer.epsilon)


def _rmsprop_scaling(optimizer: Any, kernel: tf.Variable, rate: tf.Tensor) -> _Scaling:
    index = optimizer._get_variable_index(kernel)
    velocity = tf.convert_to_tensor(optimizer._velocities[index])
    if optimizer.centered:
        velocity -= tf.square(optimizer._average_gradients[index])
    gain = _momentum_gain(optimizer.momentum, _update_count(optimizer, rate.dtype))
    return _Scaling(rate * gain, tf.sqrt(velocity + optimizer.epsilon))


def _update_count(optimizer: keras.optimizers.Optimizer, dtype: tf.DType) -> tf.Tensor:
    """The updates so far, with the one in progress."""
    return tf.cast(optimizer.iterations + 1, dtype)


def _momentum_gain(momentum: float, terms: tf.Tensor) -> tf.Tensor:
    """1 + momentum + momentum² + …: how many times over momentum applies a steady gradient."""
    return (1 - tf.constant(momentum, terms.dtype) ** terms) / (1 - momentum)


_SCALING_OF: dict[Any, Callable[[Any, tf.Variable, tf.Tensor], _Scaling]] = {
    keras.optimizers.SGD.update_step: _sgd_scaling,
    keras.optimizers.Adam.update_step: _adam_scaling,
    keras.optimizers.RMSprop.update_step: _rmsprop_scaling,
}
