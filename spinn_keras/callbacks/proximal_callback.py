"""The callback that gives a stock Keras model exact zeros."""

from collections.abc import MutableMapping, Sequence
from types import SimpleNamespace
from typing import Any

import keras

from spinn_keras.layers.diagnostics import warn_of_escapes
from spinn_keras.layers.sparse_input_dense import sparse_layer_of
from spinn_keras.optimizers.compiled_model import stepping_optimizer, train_with, variable_scope
from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer

__all__ = ["ProximalCallback"]


class ProximalCallback(keras.callbacks.Callback):
    """Trains with a `ProximalOptimizer` around the model's own for the length of one `fit()`.

    The model's optimizer and its checkpoints stay stock. As under any `ProximalOptimizer`, the end
    of each epoch logs `active_inputs`, the number of inputs in use.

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
        is_gist = hasattr(self.model, "stop_reason")
        if not is_gist and not isinstance(optimizer, ProximalOptimizer):
            # The next fit goes on with its state. In a namespace, Keras does not save it.
            if "_proximal" not in vars(optimizer):
                with variable_scope(self.model):
                    optimizer._proximal = SimpleNamespace(lent=LentOptimizer(optimizer))
            train_with(self.model, optimizer._proximal.lent)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if not any(map(sparse_layer_of, self.model.weights)):
            self._give_back()
            raise ValueError(
                "`ProximalCallback` needs a model with a `SparseInputDense` layer. "
                f"Received: model '{self.model.name}', which has none"
            )

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self._give_back()

    def _give_back(self) -> None:
        if isinstance(optimizer := stepping_optimizer(self.model), LentOptimizer):
            train_with(self.model, optimizer.inner_optimizer)


class LentOptimizer(ProximalOptimizer):
    """To other callbacks, and in checkpoints, it is the optimizer that it wraps."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A `LossScaleOptimizer` writes this into the config of a checkpoint.
        return type(vars(self).get("inner_optimizer", self))

    def __dir__(self) -> list[str]:
        # Keras saves the optimizers that it finds among these.
        return [name for name in super().__dir__() if name != "inner_optimizer"]

    @property
    def variables(self) -> list[keras.Variable]:
        return self.inner_optimizer.variables if self._is_in_store else super().variables

    def get_config(self) -> dict[str, Any]:
        return self.inner_optimizer.get_config()

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        self.inner_optimizer.save_own_variables(store)

    def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
        self.inner_optimizer.load_own_variables(store)

    def _warn(self, variables: Sequence[keras.Variable]) -> None:
        # The layer may be frozen on purpose.
        warn_of_escapes(variables)
