"""The epochs of a Keras model by which a trial may be judged."""

import copy
from collections.abc import Callable, Iterable

import keras

from spinn_keras.callbacks.proximal_callback import ProximalCallback
from spinn_keras.layers.sparse_input_dense import SparseInputDense, n_groups_in_use, sparse_layer_of

from .spaces import Config

OnEpoch = Callable[[keras.Model, Config], None]


class EpochReports(keras.callbacks.Callback):
    """Passes on the logs of each validated epoch whose model is within its `max_features`.

    It keeps back the `last_logs`, since the end of training may still change the model.
    """

    def __init__(self, report: OnEpoch, is_validated: bool) -> None:
        super().__init__()
        self._report, self._needed = report, "val_loss" if is_validated else "loss"
        self.last_logs: Config = {}

    def on_epoch_end(self, epoch: int, logs: Config) -> None:
        logs = {**logs, "epoch": epoch + 1}
        if self.model.stop_training or epoch + 1 == self.params["epochs"]:
            self.last_logs, self.last_weights = logs, self.model.get_weights()
        elif self._needed in logs and is_within_limits(self.model):
            self._report(self.model, logs)


def is_within_limits(model: keras.Model) -> bool:
    limited = [layer for layer in sparse_layers(model) if layer.max_features]
    return all(n_groups_in_use(layer) <= layer.max_features for layer in limited)


def check_limits(model: keras.Model) -> None:
    if not sparse_layers(model):
        raise ValueError("The model that `build` returns must hold a `SparseInputDense`.")
    if not is_within_limits(model):
        raise ValueError("Training ended on a model with more inputs than its `max_features`.")


def sparse_layers(model: keras.Model) -> list[SparseInputDense]:
    return [layer for layer in map(sparse_layer_of, model.trainable_weights) if layer is not None]


def own_callbacks(given: Iterable[keras.callbacks.Callback] | None) -> list[object]:
    """Copies for one fit, with a `ProximalCallback`."""
    callbacks = copy.deepcopy(list(given or []))
    is_there = any(isinstance(each, ProximalCallback) for each in callbacks)
    return callbacks if is_there else [ProximalCallback(), *callbacks]


def precision() -> list[str]:
    return [keras.config.floatx(), keras.config.dtype_policy().name]


def start_afresh(floatx: str, policy: str) -> None:
    """Frees a worker's earlier models, and gives it the `precision` of the user's process."""
    keras.utils.clear_session()
    keras.config.set_floatx(floatx)
    keras.config.set_dtype_policy(policy)
