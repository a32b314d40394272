"""What a stock optimizer's last update says of its step size and of the gradient.

Keras lists an optimizer's moments in `variables`, and names them after their weights.
"""

from collections.abc import Sequence

import keras
from keras import ops, optimizers

from spinn_keras._utils.types import Tensor

# Each divides a mean of gradients by a number for each weight. AdamW has Adam's rule.
_SUPPORTED = ("SGD", "Adam", "RMSprop", "Adamax", "Nadam", "Adagrad")


def check_supported(optimizer: keras.Optimizer) -> None:
    if isinstance(optimizer, optimizers.LossScaleOptimizer):
        raise ValueError(
            "A `LossScaleOptimizer` goes outside: `LossScaleOptimizer(ProximalOptimizer(...))`."
        )
    rules = [getattr(optimizers, name).update_step for name in _SUPPORTED]
    if getattr(type(optimizer), "update_step", None) not in rules:
        raise ValueError(
            "The proximal step must know the optimizer's step size. Expected AdamW, "
            f"{', '.join(_SUPPORTED)}. Received: optimizer={type(optimizer).__name__}"
        )
    if optimizer.use_ema:
        raise ValueError(
            "The proximal step needs an optimizer with `use_ema=False`, because a moving average "
            "of the weights has no zeros. Received: use_ema=True"
        )
    if getattr(optimizer, "momentum", 0) >= 1:
        raise ValueError(
            "The proximal step needs an optimizer whose `momentum` is below 1. "
            f"Received: momentum={optimizer.momentum}"
        )


def lasting_moments(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Those of Adam and its kin, whose memory is a thousand updates long."""
    if not hasattr(optimizer, "beta_2"):
        return []
    kinds = ("_momentum", "_velocity", "_velocity_hat", "_norm")
    return [each for each in optimizer.variables if each.name.endswith(kinds)]


class StepSizes:
    """Those of `kernel`, one of the `variables` that `optimizer` was built for."""

    def __init__(
        self,
        optimizer: keras.Optimizer,
        kernel: keras.Variable,
        variables: Sequence[keras.Variable],
    ) -> None:
        self._optimizer, self._kernel = optimizer, kernel
        # Nested models can give two weights one path.
        twins = [id(each) for each in variables if getattr(each, "path", None) == kernel.path]
        self._twin = twins.index(id(kernel))
        self.momentum = getattr(optimizer, "momentum", 0)

    def carried(self, rate: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
        """How far a steady gradient of 1 moves a weight, and the next call's `earlier`.

        Momentum carries earlier rates along: `earlier` is Σ momentumᵏ · (the rate k updates ago).
        """
        momentum = self.momentum
        if not momentum:
            return rate, earlier
        # Updates from before the first call are taken to have had the present rate.
        steady = rate * (1 - self._power(momentum)) / (1 - momentum)
        total = ops.where(earlier > 0, momentum * earlier + rate, steady)
        ahead = getattr(self._optimizer, "nesterov", False)
        return momentum * total + rate if ahead else total, total

    def divisor(self) -> Tensor:
        """What the optimizer has just divided each weight's step by."""
        optimizer = self._optimizer
        if isinstance(optimizer, optimizers.Adam):
            velocity = self._moment("velocity_hat" if optimizer.amsgrad else "velocity")
            correction = ops.sqrt(1 - self._power(optimizer.beta_2))
            return (ops.sqrt(velocity) + optimizer.epsilon) / correction
        if isinstance(optimizer, optimizers.Nadam):
            velocity = self._moment("velocity") / (1 - self._power(optimizer.beta_2))
            return ops.sqrt(velocity) + optimizer.epsilon
        if isinstance(optimizer, optimizers.RMSprop):
            mean = self._moment("average_gradient") if optimizer.centered else 0
            return ops.sqrt(self._moment("velocity") - mean * mean + optimizer.epsilon)
        if isinstance(optimizer, optimizers.Adamax):
            return self._moment("norm") + optimizer.epsilon
        if isinstance(optimizer, optimizers.Adagrad):
            return ops.sqrt(self._moment("accumulator") + optimizer.epsilon)
        return ops.ones(self._kernel.shape, self._kernel.dtype)

    def _moment(self, kind: str) -> Tensor:
        name = f"{self._kernel.path.replace('/', '_')}_{kind}"
        moments = [each for each in self._optimizer.variables if each.name == name]
        return ops.convert_to_tensor(moments[self._twin])

    def _power(self, base: float) -> Tensor:
        """`base` to the number of updates so far."""
        dtype = self._kernel.dtype
        return ops.convert_to_tensor(base, dtype) ** ops.cast(self._optimizer.iterations, dtype)
