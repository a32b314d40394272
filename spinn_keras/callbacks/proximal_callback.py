"""The callback that gives a stock Keras model exact zeros."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from spinn_keras._utils.plugin_checks import check_backend, check_not_distributed
from spinn_keras.layers.sparse_input_dense import (
    active_input_logs,
    gets_prox,
    penalty_of,
    sparse_layer_of,
)
from spinn_keras.optimizers.gist_optimizer import GISTOptimizer
from spinn_keras.optimizers.proximal_update import ProximalUpdate, supported_optimizer, updates

__all__ = ["ProximalCallback"]

_TrainFunction = Callable[[Iterator[object]], dict[str, tf.Tensor]]


class ProximalCallback(keras.callbacks.Callback):
    """Applies the penalty of every trainable `SparseInputDense` during `fit()`.

    Each update of a kernel is followed by the penalty's proximal step, which sets rows to exactly
    zero. The optimizer must be SGD, Adam, AdamW or RMSprop, without `use_ema`. The step is scaled
    to the optimizer's own, so that `strength` means about the same under each. A dropped
    input returns when the mean of its recent gradients calls for it, not on one noisy batch.

    At the end of an epoch it logs `active_inputs`, the number of inputs in use. List it before
    the callbacks that read that entry. The logged `loss` does not include the penalty.

    Example:

    ```python
    model.compile("adam", "mse")
    history = model.fit(x, y, epochs=50, callbacks=[ProximalCallback()])
    history.history["active_inputs"]
    ```
    """

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        check_backend("ProximalCallback")
        check_not_distributed("ProximalCallback", self.model)
        if isinstance(self.model.optimizer, GISTOptimizer):
            return  # Its train step applies the prox already.
        supported_optimizer(self.model.optimizer)
        if not isinstance(self.model.train_function, _SwitchedTrainFunction):
            self.model.train_function = _SwitchedTrainFunction(self.model)

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        # For one call at a time: a fit that raises never reaches `on_train_end`.
        if isinstance(self.model.train_function, _SwitchedTrainFunction):
            self.model.train_function.optimizer = supported_optimizer(self.model.optimizer)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs is not None:
            logs.update(active_input_logs(self.model))


class _SwitchedTrainFunction:
    """A model's train function, whose next call applies the prox if `optimizer` is set.

    The prox runs inside the optimizer's `update_step`. The batch hooks of a callback would not
    do: they fire once for all `steps_per_execution`, also when gradients are only accumulated,
    and after a schedule has moved on. The model keeps this object until it is compiled again,
    so later fits, with the callback or without, are not traced again.
    """

    def __init__(self, model: keras.Model) -> None:
        self.optimizer: keras.optimizers.Optimizer | None = None
        self._model = model
        self._updates: dict[int, ProximalUpdate] = {}
        model.make_train_function()
        self._plain: _TrainFunction = model.train_function
        model.make_train_function(force=True)
        self._proximal: _TrainFunction = model.train_function

    def __call__(self, iterator: Iterator[object]) -> dict[str, tf.Tensor]:
        optimizer, self.optimizer = self.optimizer, None
        if optimizer is None:
            return self._plain(iterator)
        # Only for the length of this call, so that other callbacks see a stock optimizer.
        optimizer.update_step = functools.partial(self._update_step, optimizer)
        token = gets_prox.set(functools.partial(updates, optimizer))
        try:
            return self._proximal(iterator)
        finally:
            gets_prox.reset(token)
            del optimizer.update_step

    def _update_step(
        self,
        optimizer: keras.optimizers.Optimizer,
        gradient: tf.Tensor,
        variable: tf.Variable,
        learning_rate: tf.Tensor,
    ) -> None:
        # Looked up here, because a model may create its layers in its first train step.
        layers = [layer for layer in map(sparse_layer_of, self._model.weights) if layer is not None]
        if not layers:
            raise ValueError(
                "`ProximalCallback` needs a model with a `SparseInputDense` layer. "
                f"Received: model '{self._model.name}', which has none"
            )
        for layer in layers:
            if layer.kernel.value is variable:
                if id(variable) not in self._updates:
                    self._updates[id(variable)] = ProximalUpdate(optimizer, variable)
                penalty = penalty_of(layer, variable.dtype)
                self._updates[id(variable)](penalty, gradient, learning_rate)
                return
        type(optimizer).update_step(optimizer, gradient, variable, learning_rate)
