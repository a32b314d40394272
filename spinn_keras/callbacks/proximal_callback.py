"""The callback that gives a stock Keras model exact zeros."""

from collections.abc import MutableMapping, Sequence
from types import SimpleNamespace
from typing import Any

import keras

from spinn_keras.layers.diagnostics import active_input_logs, warn_of_escapes
from spinn_keras.layers.sparse_input_dense import sparse_layer_of
from spinn_keras.optimizers.gist_optimizer import GISTOptimizer
from spinn_keras.optimizers.gradual_cut import cut_steps_within
from spinn_keras.optimizers.proximal_optimizer import (
    ProximalOptimizer,
    stepping_optimizer,
    train_with,
    variable_scope,
)

__all__ = ["ProximalCallback"]


class ProximalCallback(keras.callbacks.Callback):
    """Trains with a `ProximalOptimizer` around the model's own for the length of one `fit()`.

    It also fits the cut to `max_features` to the length of training, and at the end of an epoch
    logs `active_inputs`, the number of inputs in use. It does both for a model that was compiled
    with a `ProximalOptimizer` too. List it before the callbacks that read that entry.

    Example:

    ```python
    model.compile("adam", "mse")
    history = model.fit(x, y, epochs=50, callbacks=[ProximalCallback()])
    history.history["active_inputs"]
    ```
    """

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._give_back()  # A fit that raises never reaches `on_train_end`.
        optimizer = stepping_optimizer(self.model)
        if not isinstance(optimizer, GISTOptimizer | ProximalOptimizer):
            # The next fit goes on with its state. In a namespace, Keras does not save it.
            if "_proximal" not in vars(optimizer):
                with variable_scope(self.model):
                    optimizer._proximal = SimpleNamespace(lent=_Lent(optimizer))
            train_with(self.model, optimizer._proximal.lent)
        self._is_planned = False

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        optimizer, params = stepping_optimizer(self.model), self.params or {}
        is_open = isinstance(optimizer, ProximalOptimizer) and optimizer.cut_steps is None
        if is_open and params.get("steps") and not self._is_planned:
            batches = (params["epochs"] - epoch) * params["steps"]
            updates = batches / (optimizer.inner_optimizer.gradient_accumulation_steps or 1)
            optimizer.plan_cut(cut_steps_within(updates))
        self._is_planned = True

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if not (counts := active_input_logs(self.model)):
            self._give_back()
            raise ValueError(
                "`ProximalCallback` needs a model with a `SparseInputDense` layer. "
                f"Received: model '{self.model.name}', which has none"
            )
        if logs is not None:
            logs.update(counts)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self._give_back()
        # An earlier callback may have restored weights from before the end of the cut.
        for layer in filter(None, map(sparse_layer_of, self.model.trainable_variables)):
            layer.get_support()

    def _give_back(self) -> None:
        if isinstance(optimizer := stepping_optimizer(self.model), _Lent):
            train_with(self.model, optimizer.inner_optimizer)


class _Lent(ProximalOptimizer):
    """To other callbacks, and in checkpoints, it is the optimizer that it wraps."""

    def __dir__(self) -> list[str]:
        # Keras saves the optimizers that it finds among these.
        return [name for name in super().__dir__() if name != "inner_optimizer"]

    def get_config(self) -> dict[str, Any]:
        return self.inner_optimizer.get_config()

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        self.inner_optimizer.save_own_variables(store)

    def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
        self.inner_optimizer.load_own_variables(store)

    def _warn(self, variables: Sequence[keras.Variable]) -> None:
        # The layer may be frozen on purpose.
        warn_of_escapes(variables)
