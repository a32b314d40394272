"""Ends a GIST model's `fit()` when the search is over, and says why."""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from spinn_keras.layers.diagnostics import active_input_logs, warn_if_collapsed
from spinn_keras.layers.sparse_input_dense import SparseInputDense, sparse_layer_of
from spinn_keras.optimizers.gist_optimizer import Status

_EXPLANATIONS = {
    "converged": "the weights are stationary to within `tolerance`.",
    "stalled": "no step lowers the objective at this floating-point precision.",
    "not_finite": "the objective or its gradient is not finite. Look for NaN or infinity in "
    "the data.",
    "callback": "a callback ended training.",
    "epochs": "the epochs ran out.",
}


class GISTMonitor(keras.callbacks.Callback):
    """Calls `cut` before each epoch, sets `stop_reason` and logs `active_inputs`.

    `fit()` puts it before the user's callbacks.
    """

    def __init__(self, full_batch: bool, cut: Callable[[], None]) -> None:
        super().__init__()
        self._full_batch, self._cut = full_batch, cut
        self._reason: str | None = None
        self._norms: dict[int, np.ndarray] = {}

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        optimizer = self.model.optimizer
        optimizer.begin(optimizer.iterations_per_epoch if self._full_batch else 1)
        self.model.stop_reason = None

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._cut()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        optimizer, variables = self.model.optimizer, self.model.trainable_variables
        layers = [layer for layer in map(sparse_layer_of, variables) if layer is not None]
        changes = [self._changes_its_penalty(each) for each in layers]
        if logs is not None:
            logs.update(active_input_logs(self.model))
        status = optimizer.status
        is_over = self._seeks_convergence() and status != Status.RUNNING and not any(changes)
        if status is Status.NOT_FINITE or is_over:
            self._reason = status.name.lower()
            self.model.stop_training = True

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        reason = self._reason or ("callback" if self.model.stop_training else "epochs")
        self.model.stop_reason = reason
        for layer in filter(None, map(sparse_layer_of, self.model.trainable_variables)):
            warn_if_collapsed(layer)
        message = f"Training stopped ({reason}): {_EXPLANATIONS[reason]}"
        if reason == "not_finite":
            warnings.warn(message, stacklevel=2)
        elif reason == "epochs" and self._seeks_convergence():
            warnings.warn(
                "Training did not converge before the epochs ran out. Raise `epochs`, and give "
                "the layers above a `SparseInputDense` a `kernel_regularizer`: without one the "
                "objective may have no minimum.",
                stacklevel=2,
            )
        elif (self.params or {}).get("verbose"):
            print(message)

    def _changes_its_penalty(self, layer: SparseInputDense) -> bool:
        """With these settings an epoch's penalty depends on the kernel that it begins with."""
        earlier, norms = self._norms.get(id(layer), np.inf), layer.input_norms()
        self._norms[id(layer)] = norms
        depends = bool(layer.concavity or layer.max_features)
        return depends and not np.allclose(earlier, norms, rtol=1e-3, atol=1e-4)

    def _seeks_convergence(self) -> bool:
        """A point that is stationary for one minibatch says nothing of the others."""
        return self._full_batch and self.model.optimizer.tolerance is not None
