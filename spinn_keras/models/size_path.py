"""One walk of a Keras model from all its inputs to few."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import pandas as pd

from spinn_keras._utils import arguments
from spinn_keras.layers.sparse_input_dense import (
    SparseInputDense,
    group_ids_of,
    n_groups_in_use,
    sparse_layer_of,
)
from spinn_keras.models.rows import Rows, batch_size_of, is_batched, loss_and_error
from spinn_keras.optimizers.compiled_model import stepping_optimizer, train_with, variable_scope
from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer

# The updates at each size, by default: half to cut, and half to recover.
_STEPS = 300
# The first cut trains this many times as long, since interactions must show before any input goes.
_FIRST_CUT_FACTOR = 5
# Each size is about a tenth above the last up to here, and then half as much again.
_FINE_SIZES = 32


@dataclass(frozen=True)
class SizePath:
    """What `fit_path` found.

    Attributes:
        results: A row for each size, from the largest, with the columns `n_features`, `val_loss`,
            `standard_error` and `features`, the positions of the inputs in use. A group counts as
            one feature. The loss is without regularizers.
        model: The model that was given, with the weights and `max_features` of the smallest size
            whose loss is within one standard error of the lowest.
        features: The positions of its inputs.
    """

    results: pd.DataFrame
    model: keras.Model
    features: np.ndarray


def fit_path(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    sizes: Iterable[int] | None = None,
    layer: SparseInputDense | None = None,
    epochs: int | None = None,
    **fit_options: Any,
) -> SizePath:
    """Trains `model` with fewer and fewer inputs, and keeps the sparsest within noise of the best.

    Each size starts from the weights of the last. It trains with a fresh copy of the compiled
    optimizer at its highest learning rate, which falls towards the end of each size. The layer's
    `strength` is set to 0.

    Args:
        model: A compiled model with a `SparseInputDense`. It is trained in place.
        x: As in `keras.Model.fit`, like `y`.
        sizes: The values of `max_features` to try. By default all the inputs, then steps of a
            third, and below 32 of a tenth.
        layer: The layer to cut, if not the model's first.
        epochs: Those of each size. By default enough for 300 updates, and at least 3.
        **fit_options: For `keras.Model.fit`. Without `validation_data` or `validation_split`, a
            random fifth of the rows is held out.

    Example:

    ```python
    path = fit_path(model, x, y, validation_data=(x_val, y_val))
    path.results[["n_features", "val_loss"]]
    small, columns = prune(path.model)
    ```
    """
    if not model.compiled:
        raise ValueError("You must call `compile()` before `fit_path()`.")
    if hasattr(model, "stop_reason"):
        raise ValueError(
            "`fit_path` needs a stock Keras model with an optimizer, not a GIST model."
        )
    if fit_options.get("initial_epoch"):
        raise ValueError(
            "`fit_path` takes no `initial_epoch`, since each size is a fit of its own."
        )
    options, validation = _split({"verbose": 0, **fit_options, "x": x, "y": y})
    # A model may create its layers on its first call.
    model(validation.take(slice(1)).tensors().x)
    layer = _selector(model, layer)
    n_groups = len(np.unique(group_ids_of(layer)))
    sizes = _sizes(sizes, max(layer.settings.n_unpenalised, 1), n_groups)
    epochs = None if epochs is None else arguments.count("epochs", epochs)
    callbacks = list(options.pop("callbacks", None) or [])

    rows, bar, lowest = [], math.inf, math.inf
    with _own_optimizer(model) as (optimizer, rate):
        layer.strength, layer.max_features = 0.0, n_groups
        with warnings.catch_warnings():
            # This epoch counts the steps. The cuts of any other layers go on after it.
            warnings.filterwarnings("ignore", "Training ended too early")
            model.fit(**options, epochs=1)
        steps = int(keras.ops.convert_to_numpy(optimizer.iterations)) or 1
        epochs = epochs or max(math.ceil(_STEPS / steps), 3)
        watched = {"validation_data": tuple(validation)} if callbacks else {}
        # Or else a checkpoint would train on at the tiny rate on which a size ends.
        reset = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: setattr(optimizer, "learning_rate", rate)
        )

        def train(size: int, factor: int = 1) -> None:
            layer.max_features = size
            cutting = epochs * factor - epochs / 2
            optimizer.plan_cut(math.ceil(cutting * steps))
            total = math.ceil(cutting + epochs / 2)
            rates = keras.callbacks.LearningRateScheduler(partial(_rate, rate, cutting, total))
            model.fit(**options, **watched, epochs=total, callbacks=[rates, reset, *callbacks])

        first_cut = max((size for size in sizes if size < n_groups), default=n_groups)
        train(first_cut, _FIRST_CUT_FACTOR)
        # The model of all inputs goes on from here too. Or else it would lose for lack of training.
        start = model.get_weights()
        for size in sizes:
            if size == first_cut:
                model.set_weights(start)
            train(size)
            loss, error = loss_and_error(model, validation)
            if not math.isfinite(loss):
                raise FloatingPointError(f"The validation loss is {loss} with {size} inputs.")
            rows.append((n_groups_in_use(layer), loss, error, layer.get_support(indices=True)))
            if loss < lowest:
                lowest, bar = loss, loss + error
            if loss <= bar:
                chosen, weights = size, model.get_weights()
    model.set_weights(weights)
    layer.max_features = chosen
    results = pd.DataFrame(rows, columns=["n_features", "val_loss", "standard_error", "features"])
    return SizePath(results, model, layer.get_support(indices=True))


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], Rows]:
    """The options of `fit` for the training rows, and the validation rows."""
    given, share = options.pop("validation_data", None), options.pop("validation_split", 0)
    if given is not None:
        return options, Rows.of_validation(given)
    if is_batched(options["x"]):
        options["batch_size"] = batch_size_of(options["x"])
    rows = Rows.of(options["x"], options["y"], options.get("sample_weight"))
    if not share:
        rows = rows.take(np.random.default_rng(0).permutation(rows.n_rows))
    training, validation = rows.split(share or 0.2)
    return options | training._asdict(), validation


def _selector(model: keras.Model, given: SparseInputDense | None) -> SparseInputDense:
    for layer in map(sparse_layer_of, model.trainable_variables):
        if layer is not None and (given is None or layer is given):
            return layer
    wanted = "a trainable `SparseInputDense`" if given is None else f"'{given.name}', trainable"
    raise ValueError(f"`fit_path` needs a model with {wanted}. Received: model '{model.name}'")


def _sizes(given: Iterable[int] | None, least: int, most: int) -> list[int]:
    if given is None:
        sizes = [least]
        while sizes[-1] < most:
            sizes.append(sizes[-1] + max(sizes[-1] // (10 if sizes[-1] < _FINE_SIZES else 2), 1))
    elif not (sizes := [arguments.count("sizes", size, least) for size in given]):
        arguments.refuse("sizes", "at least one size", given)
    return sorted({min(size, most) for size in sizes}, reverse=True)


def _rate(highest: float, cutting: float, total: int, epoch: int, _current: float) -> float:
    """It falls once the cut is over, so that the noise of the last steps blurs no loss."""
    return highest * min((total - epoch - 0.5) / (total - cutting), 1)


@contextmanager
def _own_optimizer(model: keras.Model) -> Iterator[tuple[ProximalOptimizer, float]]:
    """A schedule was made for one fit, and would run out early in a path."""
    compiled = stepping_optimizer(model)
    stock = getattr(compiled, "inner_optimizer", compiled)
    try:
        config = stock.get_config()
        rate = keras.saving.deserialize_keras_object(config["learning_rate"])
    except (NotImplementedError, TypeError) as error:
        raise ValueError(
            "`fit_path` copies the optimizer, and cannot copy its learning-rate schedule. Compile "
            "with a constant rate: the path lowers it by itself."
        ) from error
    if callable(schedule := rate):
        steps = np.unique(np.geomspace(1, 1e6, 60).astype(int) - 1).tolist()
        rate = max(float(schedule(step)) for step in steps)
    with variable_scope(model):
        # With `cut_steps` given, no callback plans the cuts.
        optimizer = ProximalOptimizer(stock.from_config(config | {"learning_rate": rate}), _STEPS)
    train_with(model, optimizer)
    # A checkpoint holds this optimizer's state, and Keras would describe the compiled one.
    described = {"optimizer": keras.saving.serialize_keras_object(model.optimizer)}
    vars(model)["get_compile_config"] = lambda: type(model).get_compile_config(model) | described
    try:
        yield optimizer, rate
    finally:
        del vars(model)["get_compile_config"]
        train_with(model, compiled)
