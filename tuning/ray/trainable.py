"""A Keras model as a trainable for the user's own `Tuner`."""

import gc
import inspect
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ray import tune

from spinn_keras._utils import arguments
from spinn_keras.layers.diagnostics import active_input_logs
from spinn_keras.models.rows import Rows, is_batched
from spinn_keras.optimizers.fit_guide import is_judge

from ..common import training
from ..common.spaces import Config
from ..common.training import Build, EpochReports, as_arguments
from .encoding import decode, encode
from .fingerprints import fingerprint
from .worker import allow_slow_stop

_MODEL, _PROGRESS = "model.keras", "progress.json"
# The attributes in which the callbacks that compare epochs remember the earlier ones.
_MEMORY = {"best", "best_epoch", "best_weights", "wait", "cooldown_counter"}


def trainable(
    build: Build,
    x: Any,
    y: Any = None,
    *,
    validation_data: Any = None,
    epochs: int = 50,
    **fit_options: Any,
) -> Callable[[Config], None]:
    """Makes a trainable for a stock `ray.tune.Tuner`.

    Each epoch reports Keras's logs, `active_inputs` and `epoch`, with a checkpoint that holds
    `model.keras`. An epoch that ends during the cut reports nothing.
    A trial that resumes takes its weights from the checkpoint, and its settings from its config.

    Args:
        build: Takes a config, and returns a compiled model that holds a `SparseInputDense`.
        x: The inputs: an array, or a list or dict of arrays. Or a function that the worker calls,
            with the config if it needs an argument, and that returns a `tf.data` dataset of
            batches, or a pair of them for training and validation.
        y: The targets, unless the dataset holds them.
        validation_data: `(x, y)`, `(x, y, sample_weight)` or such a function.
        epochs: The length of a trial that nothing stops.
        **fit_options: For `keras.Model.fit`. `ProximalCallback` is added.

    Example:

    ```python
    tuner = tune.Tuner(
        trainable(build, x, y, validation_data=(x_val, y_val), epochs=50),
        param_space={"max_features": tune.lograndint(2, 50)},
        tune_config=tune.TuneConfig("min", "val_loss", num_samples=20, reuse_actors=True),
    )
    with tuner.fit().get_best_result().checkpoint.as_directory() as folder:
        model = keras.models.load_model(f"{folder}/model.keras")
    ```
    """
    if isinstance(x, tf.data.Dataset) or isinstance(validation_data, tf.data.Dataset):
        raise ValueError("A dataset cannot travel to a worker. Pass a function that makes it.")
    options = {"verbose": 0, **fit_options, "epochs": arguments.count("epochs", epochs)}
    if not (callable(x) or is_batched(x)):
        x = Rows.of(x, y, options.pop("sample_weight", None))
        if (share := options.pop("validation_split", 0)) and validation_data is None:
            x, validation_data = x.split(share)
    elif y is not None:
        raise ValueError("A dataset must hold its own targets. Leave out `y`.")
    if isinstance(validation_data, tuple | list):
        validation_data = Rows.of(*validation_data)
    # A script's classes and functions would reach a worker without their registered names.
    registered = keras.saving.get_custom_objects().items()
    named = {name: it for name, it in registered if ">" in name and it.__module__ == "__main__"}
    # As one object, so that these stay the ones that `build` uses. It travels only once.
    parts = (build, named, (x, validation_data), options, training.precision())
    return tune.with_parameters(spinn, parts=parts)


def spinn(config: Config, parts: tuple[Build, Config, Any, Config, list[str]]) -> None:
    """One trial. Tune names the trials after this function."""
    build, named, given, options, dtypes = parts
    for name, each in named.items():
        keras.saving.register_keras_serializable(*name.split(">", 1))(each)
    if cores := int(tune.get_context().get_trial_resources().head_cpus):
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(cores))
    allow_slow_stop()
    gc.collect()  # The earlier trials' models.
    training.start_afresh(*dtypes)
    model = training.built_model(build, config)
    data, validation = (_made(each, config) for each in given)
    if type(data) in (tuple, list):
        if validation is not None or not all(map(is_batched, data)):
            raise ValueError("`x` must return a dataset, or without `validation_data` two of them.")
        data, validation = data
    callbacks = training.copied_callbacks(options)
    progress = _Progress(config, float(model.optimizer.learning_rate), callbacks)
    if checkpoint := tune.get_checkpoint():
        progress.resume(model, checkpoint, data)
    callbacks = [*callbacks, progress, EpochReports(progress.report, validation is not None)]
    own = {"callbacks": callbacks, "initial_epoch": progress.epoch}
    training.train(model, data, validation, options | own)

    def measured(data: Any, steps: str, size: str) -> Config:
        batches = {"steps": options.get(steps)}
        batches["batch_size"] = options.get(size) or options.get("batch_size")
        return model.evaluate(**as_arguments(data), **batches, verbose=0, return_dict=True)

    # The end of training may have restored an earlier epoch's weights, or finished the cut.
    logs = progress.logs.get(fingerprint(model.get_weights()))
    logs = logs or measured(data, "steps_per_epoch", "batch_size") | active_input_logs(model)
    if validation is not None and "val_loss" not in logs:
        held_out = measured(validation, "validation_steps", "validation_batch_size")
        logs |= {f"val_{name}": value for name, value in held_out.items()}
    # Without `done`, a scheduler that pauses trials would start this one again.
    progress.report(model, logs | {"epoch": progress.epoch, "done": True})


def _made(data: Any, config: Config) -> Any:
    if not callable(data):
        return data
    try:
        inspect.signature(data).bind()
    except TypeError:
        return data(config)
    return data()


class _Progress(keras.callbacks.Callback):
    """What a checkpoint holds beside the model. An epoch's `logs` go by its weights' digest."""

    def __init__(self, config: Config, rate: float, others: list[keras.callbacks.Callback]) -> None:
        super().__init__()
        self._trial = {"config": fingerprint(config), "learning_rate": rate}
        self._judges = [each for each in others if is_judge(each)]
        self.epoch, self.logs, self._memories = 0, Config(), list[Config]()

    def on_train_begin(self, logs: Config | None = None) -> None:
        for judge, memory in zip(self._judges, self._memories, strict=False):
            vars(judge).update(memory)

    def on_epoch_end(self, epoch: int, logs: Config) -> None:
        self.epoch = epoch + 1
        self.logs.setdefault(fingerprint(self.model.get_weights()), _plain(logs))

    def report(self, model: keras.Model, logs: Config) -> None:
        memories = [{n: getattr(j, n) for n in _MEMORY.intersection(vars(j))} for j in self._judges]
        saved = self._trial | {"epoch": self.epoch, "logs": self.logs, "memories": memories}
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, _MODEL))
            Path(folder, _PROGRESS).write_text(encode(saved), encoding="utf-8")
            tune.report(_plain(logs), checkpoint=tune.Checkpoint.from_directory(folder))

    def resume(self, model: keras.Model, checkpoint: tune.Checkpoint, data: Any) -> None:
        if not model.built:
            model.predict(as_arguments(data)["x"], steps=1, verbose=0)
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        with checkpoint.as_directory() as folder:
            model.load_weights(Path(folder, _MODEL))
            saved = decode(Path(folder, _PROGRESS).read_text(encoding="utf-8"))
        self.epoch, rate = saved["epoch"], self._trial["learning_rate"]
        # Another config's best weights may have more inputs than this one allows.
        if saved.get("config") == self._trial["config"]:
            self.logs, self._memories = saved["logs"], saved["memories"]
        # The saved rate may have been lowered by a callback. It gives way only to a new config's.
        is_variable = isinstance(model.optimizer.learning_rate, keras.Variable)
        if is_variable and rate != saved["learning_rate"]:
            model.optimizer.learning_rate = rate


def _plain(logs: Config) -> Config:
    return {name: np.asarray(value).tolist() for name, value in logs.items()}
