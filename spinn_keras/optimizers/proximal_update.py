"""Turns a stock optimizer's update of a kernel into a proximal gradient step.

This is the only module that reads private attributes of Keras: the optimizers' second moments.
"""

import keras
import tensorflow as tf

from spinn_keras.core.penalty import SparseGroupPenalty

# A subclass, such as AdamW, is supported if it keeps its parent's rule.
_KNOWN_RULES = (
    keras.optimizers.SGD.update_step,
    keras.optimizers.Adam.update_step,
    keras.optimizers.RMSprop.update_step,
)
# The time constant, in updates, of the mean gradient that decides whether a dropped group returns.
_GRADIENT_MEMORY = 50


def supported_optimizer(optimizer: keras.optimizers.Optimizer) -> keras.optimizers.Optimizer:
    """The optimizer that updates the weights, unwrapped; an error if its steps are not known."""
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer
    if getattr(type(optimizer), "update_step", None) not in _KNOWN_RULES:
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


class ProximalUpdate:
    """An optimizer's `update_step` for one kernel, followed by the prox at the same step size."""

    def __init__(self, optimizer: keras.optimizers.Optimizer, kernel: tf.Variable) -> None:
        self._optimizer = optimizer
        self._kernel = kernel
        with tf.init_scope():
            # Σ momentumᵏ · (the learning rate k updates ago); 0 until the first update.
            self._rate_sum = tf.Variable(0.0, dtype=kernel.dtype, trainable=False)
            self._mean_gradient = tf.Variable(tf.zeros(kernel.shape, kernel.dtype), trainable=False)
            self._gradients_seen = tf.Variable(0.0, dtype=kernel.dtype, trainable=False)

    def __call__(
        self, penalty: SparseGroupPenalty, gradient: tf.Tensor, learning_rate: tf.Tensor
    ) -> None:
        optimizer, kernel = self._optimizer, self._kernel
        before = tf.convert_to_tensor(kernel)
        type(optimizer).update_step(optimizer, gradient, kernel, learning_rate)
        moved = tf.convert_to_tensor(kernel)
        step = self._effective_rate(tf.cast(learning_rate, kernel.dtype))
        divisor = _divisor(optimizer, kernel)
        if divisor is not None:
            # The prox takes one step size for a whole group. The gradient step is rescaled to that
            # same size, or else the two would balance at another strength for every weight.
            shared = tf.sqrt(penalty.group_mean(tf.reduce_mean(tf.square(divisor), axis=1)))
            shared = tf.maximum(shared, 1e-15)
            moved = before + (moved - before) * divisor / shared[:, None]
            step = step / shared
        held = self._stays_dropped(penalty, before, gradient)
        kernel.assign(tf.where(held[:, None], before, penalty.prox(moved, step)))

    def _stays_dropped(
        self, penalty: SparseGroupPenalty, kernel: tf.Tensor, gradient: tf.Tensor
    ) -> tf.Tensor:
        """The rows of the zero groups that are stationary for the mean of the recent gradients.

        One minibatch's gradient is noisy enough to revive most useless inputs at every step.
        """
        seen = tf.minimum(self._gradients_seen + 1, _GRADIENT_MEMORY)
        mean = self._mean_gradient + (tf.cast(gradient, kernel.dtype) - self._mean_gradient) / seen
        self._gradients_seen.assign(seen)
        self._mean_gradient.assign(mean)
        dropped = tf.equal(penalty.group_mean(tf.reduce_sum(tf.abs(kernel), axis=1)), 0)
        return dropped & tf.equal(penalty.optimality_gap(kernel, mean), 0)

    def _effective_rate(self, rate: tf.Tensor) -> tf.Tensor:
        """How far a steady gradient of 1 moves a weight. Momentum carries earlier rates along."""
        momentum = getattr(self._optimizer, "momentum", 0)
        if not momentum:
            return rate
        # Updates from before this object existed are taken to have had the present rate.
        count = _update_count(self._optimizer, rate.dtype)
        steady = rate * (1 - tf.constant(momentum, rate.dtype) ** count) / (1 - momentum)
        total = tf.where(self._rate_sum > 0, momentum * self._rate_sum + rate, steady)
        self._rate_sum.assign(total)
        return momentum * total + rate if getattr(self._optimizer, "nesterov", False) else total


def _divisor(optimizer: keras.optimizers.Optimizer, kernel: tf.Variable) -> tf.Tensor | None:
    """What the optimizer has just divided each weight's step by, if anything."""
    index = optimizer._get_variable_index(kernel)
    if isinstance(optimizer, keras.optimizers.Adam):
        velocity = (optimizer._velocity_hats if optimizer.amsgrad else optimizer._velocities)[index]
        decay = tf.cast(optimizer.beta_2, kernel.dtype) ** _update_count(optimizer, kernel.dtype)
        return (tf.sqrt(velocity) + optimizer.epsilon) / tf.sqrt(1 - decay)
    if isinstance(optimizer, keras.optimizers.RMSprop):
        velocity = tf.convert_to_tensor(optimizer._velocities[index])
        if optimizer.centered:
            velocity -= tf.square(optimizer._average_gradients[index])
        return tf.sqrt(velocity + optimizer.epsilon)
    return None


def _update_count(optimizer: keras.optimizers.Optimizer, dtype: tf.DType) -> tf.Tensor:
    """The updates so far, with the one in progress."""
    return tf.cast(optimizer.iterations + 1, dtype)
