"""A Keras model as a trainable for the user's own `Tuner`."""

import inspect
import json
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

from ..common.spaces import Config
from ..common.training import Build, as_arguments, built_model, precision, start_afresh, train
from .worker import allow_slow_stop

_MODEL, _PROGRESS = "model.keras", "progress.json"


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
    `model.keras`. An epoch whose model has more inputs than its `max_features` reports nothing.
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
    # The data goes through the object store once, and not with each trial.
    data = (x, validation_data)
    return tune.with_parameters(spinn, build=build, data=data, options=options, dtypes=precision())


def spinn(
    config: Config, build: Build, data: tuple[Any, Any], options: Config, dtypes: list[str]
) -> None:
    """One trial. Tune names the trials after this function."""
    if cores := int(tune.get_context().get_trial_resources().head_cpus):
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(cores))
    allow_slow_stop()
    start_afresh(*dtypes)
    model = built_model(build, config)
    training, validation = (_made(each, config) for each in data)
    if type(training) is tuple:
        training, validation = training
    progress = {"epoch": 0, "learning_rate": float(model.optimizer.learning_rate)}
    if checkpoint := tune.get_checkpoint():
        progress["epoch"] = _resume(model, checkpoint, progress["learning_rate"], training)

    def report(model: keras.Model, logs: Config) -> None:
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, _MODEL))
            reached = json.dumps(progress | {"epoch": logs["epoch"]})
            Path(folder, _PROGRESS).write_text(reached, encoding="utf-8")
            plain = {name: np.asarray(value).tolist() for name, value in logs.items()}
            tune.report(plain, checkpoint=tune.Checkpoint.from_directory(folder))

    options = options | {"initial_epoch": progress["epoch"]}
    reports = train(model, training, validation, options, report)
    logs = {"epoch": progress["epoch"], **reports.last_logs, **active_input_logs(model)}
    # The end of training may have finished the cut, or restored earlier weights.
    is_same = reports.last_logs and all(
        map(np.array_equal, reports.last_weights, model.get_weights())
    )
    if not is_same:
        logs |= _measured(model, training, options.get("steps_per_epoch"), "")
    if validation is not None and not (is_same and "val_loss" in logs):
        logs |= _measured(model, validation, options.get("validation_steps"), "val_")
    report(model, logs)


def _made(data: Any, config: Config) -> Any:
    if not callable(data):
        return data
    try:
        inspect.signature(data).bind()
    except TypeError:
        return data(config)
    return data()


def _measured(model: keras.Model, data: Any, steps: int | None, prefix: str) -> Config:
    logs = model.evaluate(**as_arguments(data), steps=steps, verbose=0, return_dict=True)
    return {prefix + name: value for name, value in logs.items()}


def _resume(model: keras.Model, checkpoint: tune.Checkpoint, rate: float, training: Any) -> int:
    """Gives `model` the saved weights and optimizer state, and returns the epochs behind them."""
    if not model.built:
        model.predict(as_arguments(training)["x"], steps=1, verbose=0)
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    with checkpoint.as_directory() as folder:
        model.load_weights(Path(folder, _MODEL))
        saved = json.loads(Path(folder, _PROGRESS).read_text(encoding="utf-8"))
    # The saved rate may have been lowered by a callback. It gives way only to a new config's.
    if rate != saved["learning_rate"] and isinstance(model.optimizer.learning_rate, keras.Variable):
        model.optimizer.learning_rate = rate
    return saved["epoch"]
