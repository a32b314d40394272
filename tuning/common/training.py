"""One fit of a user's Keras model, and the epochs by which its trial may be judged."""

import copy
from collections.abc import Callable
from typing import Any

import keras

from spinn_keras.callbacks.proximal_callback import ProximalCallback
from spinn_keras.layers.sparse_input_dense import SparseInputDense, n_groups_in_use, sparse_layer_of
from spinn_keras.models.rows import Rows

from .spaces import Config

Build = Callable[[Config], keras.Model]
OnEpoch = Callable[[keras.Model, Config], None]


class EpochReports(keras.callbacks.Callback):
    """Passes on the logs of each validated epoch whose model is within its `max_features`.

    It keeps back the `last_logs`, since the end of training may still change the model.
    """

    def __init__(self, report: OnEpoch | None, is_validated: bool) -> None:
        super().__init__()
        self._report, self._needed = report, "val_loss" if is_validated else "loss"
        self.last_logs: Config = {}

    def on_epoch_end(self, epoch: int, logs: Config) -> None:
        logs = {**logs, "epoch": epoch + 1}
        if self.model.stop_training or epoch + 1 == self.params["epochs"]:
            self.last_logs, self.last_weights = logs, self.model.get_weights()
        elif self._report and self._needed in logs and _is_within_limits(self.model):
            self._report(self.model, logs)


def built_model(build: Build, config: Config) -> keras.Model:
    model = build(copy.deepcopy(config))
    if not isinstance(model, keras.Model) or not model.compiled:
        raise ValueError(f"`build` must return a compiled Keras model. Received: {model!r}")
    return model


def train(
    model: keras.Model, data: Any, validation: Any, options: Config, on_epoch: OnEpoch | None
) -> EpochReports:
    """Fits `Rows` or a dataset, with a `ProximalCallback` and copies of the other callbacks."""
    callbacks = copy.deepcopy(list(options.get("callbacks") or []))
    if not any(isinstance(each, ProximalCallback) for each in callbacks):
        callbacks.insert(0, ProximalCallback())
    reports = EpochReports(on_epoch, validation is not None)
    if isinstance(validation, Rows):
        validation = tuple(part for part in validation if part is not None)
    options = options | {"callbacks": [*callbacks, reports], "validation_data": validation}
    model.fit(**as_arguments(data), **options)
    if not sparse_layers(model):
        raise ValueError("The model that `build` returns must hold a `SparseInputDense`.")
    if not _is_within_limits(model):
        raise ValueError("Training ended on a model with more inputs than its `max_features`.")
    return reports


def as_arguments(data: Any) -> Config:
    return data._asdict() if isinstance(data, Rows) else {"x": data}


def sparse_layers(model: keras.Model) -> list[SparseInputDense]:
    return [layer for layer in map(sparse_layer_of, model.trainable_weights) if layer is not None]


def _is_within_limits(model: keras.Model) -> bool:
    limited = [layer for layer in sparse_layers(model) if layer.max_features]
    return all(n_groups_in_use(layer) <= layer.max_features for layer in limited)


def precision() -> list[str]:
    return [keras.config.floatx(), keras.config.dtype_policy().name]


def start_afresh(floatx: str, policy: str) -> None:
    """Frees a worker's earlier models, and gives it the `precision` of the user's process."""
    keras.utils.clear_session()
    keras.config.set_floatx(floatx)
    keras.config.set_dtype_policy(policy)
