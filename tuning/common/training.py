"""One fit of a user's Keras model, and the epochs by which its trial may be judged."""

import copy
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import keras

from spinn_keras.callbacks.proximal_callback import ProximalCallback
from spinn_keras.layers.sparse_input_dense import SparseInputDense, n_groups_in_use, sparse_layer_of
from spinn_keras.models.rows import Rows
from spinn_keras.optimizers.compiled_model import stepping_optimizer
from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer

from .spaces import Config

Build = Callable[[Config], keras.Model]
OnEpoch = Callable[[keras.Model, Config], None]

_TRAINED: WeakValueDictionary[int, keras.Variable] = WeakValueDictionary()


class EpochReports(keras.callbacks.Callback):
    """Passes on the logs of each validated epoch whose model has been cut.

    It keeps back the last epoch's, since the end of training may still change the model.
    """

    def __init__(self, report: OnEpoch, is_validated: bool) -> None:
        super().__init__()
        self._report, self._needed = report, "val_loss" if is_validated else "loss"

    def on_epoch_end(self, epoch: int, logs: Config) -> None:
        optimizer = stepping_optimizer(self.model)
        is_cutting = isinstance(optimizer, ProximalOptimizer) and optimizer.is_cutting()
        is_last = self.model.stop_training or epoch + 1 == self.params["epochs"]
        if self._needed in logs and not (is_cutting or is_last):
            self._report(self.model, {**logs, "epoch": epoch + 1})


def built_model(build: Build, config: Config) -> keras.Model:
    model = build(copy.deepcopy(config))
    if not isinstance(model, keras.Model) or not model.compiled:
        raise ValueError(f"`build` must return a compiled Keras model. Received: {model!r}")
    if shared := [each.path for each in model.trainable_weights if id(each) in _TRAINED]:
        raise ValueError(
            f"An earlier fit has trained '{shared[0]}', maybe on the rows that this one holds out. "
            "Make or load that layer inside `build`, or freeze it."
        )
    return model


def copied_callbacks(options: Config) -> list[keras.callbacks.Callback]:
    """Those of one fit, with a `ProximalCallback`."""
    return [ProximalCallback(), *copy.deepcopy(list(options.get("callbacks") or []))]


def train(model: keras.Model, data: Any, validation: Any, options: Config) -> None:
    """Fits `Rows` or a dataset."""
    model.fit(**as_arguments(data), **options, validation_data=validation)
    _TRAINED.update({id(each): each for each in model.trainable_weights})
    limited = [layer for layer in sparse_layers(model) if layer.max_features]
    if any(n_groups_in_use(layer) > layer.max_features for layer in limited):
        raise ValueError("Training ended on a model with more inputs than its `max_features`.")


def as_arguments(data: Any) -> Config:
    return data._asdict() if isinstance(data, Rows) else {"x": data}


def sparse_layers(model: keras.Model) -> list[SparseInputDense]:
    return [layer for layer in map(sparse_layer_of, model.trainable_weights) if layer is not None]


def precision() -> list[str]:
    return [keras.config.floatx(), keras.config.dtype_policy().name]


def start_afresh(floatx: str, policy: str) -> None:
    """Gives a fit the user's `precision`, and a first model's names: `auc`, and not `auc_1`."""
    keras.utils.clear_session(free_memory=False)
    keras.config.set_floatx(floatx)
    keras.config.set_dtype_policy(policy)
