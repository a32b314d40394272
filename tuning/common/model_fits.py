"""Cross-validation and restarts of a user's Keras model, for both tuners."""

import copy
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import type_of_target

from spinn_keras._utils import arguments
from spinn_keras.callbacks.proximal_callback import ProximalCallback
from spinn_keras.layers.sparse_input_dense import (
    SparseInputDense,
    active_input_logs,
    penalty_of,
    sparse_layer_of,
)
from spinn_keras.search.folds import Cv, Folds, make_folds

from .spaces import Config

Build = Callable[[Config], keras.Model]
Arrays = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]

_FIT_DEFAULTS = {"epochs": 50, "verbose": 0}
_ROWS_AT_ONCE = 4096


class Rows(NamedTuple):
    """Arrays, or lists or dicts of arrays, as `keras.Model.fit` takes them."""

    x: Any
    y: Any
    sample_weight: Any = None

    @classmethod
    def of(cls, *parts: Arrays | None) -> "Rows":
        if len(parts) not in (2, 3) or parts[1] is None or isinstance(parts[0], tf.data.Dataset):
            raise ValueError("Tuning splits rows, so it needs the data as arrays `x` and `y`.")
        rows = cls(*map(_as_arrays, parts))
        lengths = {len(array) for array in keras.tree.flatten(list(rows)) if array is not None}
        if len(lengths) > 1:
            raise ValueError(f"The arrays differ in their number of rows: {sorted(lengths)}.")
        return rows

    @property
    def n_rows(self) -> int:
        return len(keras.tree.flatten(self.y)[0])

    def take(self, rows: slice | np.ndarray) -> "Rows":
        def part(arrays: Any) -> Any:
            return None if arrays is None else keras.tree.map_structure(lambda a: a[rows], arrays)

        return Rows(*map(part, self))


class Fit(NamedTuple):
    """A trained model, and its training loss with all penalties."""

    objective: float
    model: keras.Model


@dataclass(frozen=True)
class ModelFits:
    """A model-building function with its data. A fit depends on its config and number alone."""

    build: Build
    data: Rows
    validation: Rows | None
    folds: Folds
    n_restarts: int
    seed: int
    fit_options: Config

    @classmethod
    def prepare(
        cls,
        build: Build,
        x: Arrays,
        y: Arrays | None,
        cv: Cv,
        n_restarts: int,
        seed: int,
        options: Config,
    ) -> "ModelFits":
        """`options` are those of `keras.Model.fit`, and `groups`."""
        options = _FIT_DEFAULTS | options
        data = Rows.of(x, y, options.pop("sample_weight", None))
        given, groups = options.pop("validation_data", None), options.pop("groups", None)
        validation = None if given is None else Rows.of(*given)
        if (share := options.pop("validation_split", 0)) and validation is None:
            first = math.floor(data.n_rows * (1 - arguments.number("validation_split", share, 1)))
            data, validation = data.take(slice(first)), data.take(slice(first, None))
        folds = []
        if validation is None:
            labels = keras.tree.flatten(data.y)[0]
            stratify = type_of_target(labels) == "binary" or labels.dtype.kind in "iu"
            stratify = stratify and labels.size == len(labels)
            folds = make_folds(cv, labels, labels, groups, stratify=stratify, seed=seed)
        n_restarts = arguments.count("n_restarts", n_restarts)
        return cls(build, data, validation, folds, n_restarts, seed, options)

    @property
    def n_splits(self) -> int:
        return len(self.folds) or 1

    def validate(self, config: Config) -> Iterator[tuple[float, Fit]]:
        """For each split, the best restart on its training rows and its validation loss."""
        if self.validation is not None:
            fit = self.best_restart(config)
            yield _finite(data_loss(fit.model, self.validation), config), fit
        for fold, (train, test) in enumerate(self.folds, 1):
            rows = self.data.take(train)
            fits = (self._fit(config, rows, fold, number) for number in range(self.n_restarts))
            fit = min(fits, key=lambda each: each.objective)
            yield _finite(data_loss(fit.model, self.data.take(test)), config), fit

    def restart(self, config: Config, number: int) -> Fit:
        """One fit on all the training rows."""
        return self._fit(config, self.data, 0, number)

    def best_restart(self, config: Config) -> Fit:
        fits = (self.restart(config, number) for number in range(self.n_restarts))
        fit = min(fits, key=lambda each: each.objective)
        _finite(fit.objective, config)
        return fit

    def set_weights(self, model: keras.Model, weights: list[np.ndarray]) -> None:
        model(_tensors(self.data.take(slice(1)).x))  # A subclassed model has no weights before.
        model.set_weights(weights)

    def _fit(self, config: Config, rows: Rows, fold: int, number: int) -> Fit:
        options = dict(self.fit_options)
        callbacks = copy.deepcopy(list(options.pop("callbacks", None) or []))
        if not any(isinstance(each, ProximalCallback) for each in callbacks):
            callbacks.insert(0, ProximalCallback())
        if self.validation is not None:
            options["validation_data"] = tuple(p for p in self.validation if p is not None)
        with _seeded(np.random.SeedSequence([self.seed, fold, number]).generate_state(1)[0] >> 1):
            model = built_model(self.build, config)
            model.fit(
                rows.x, rows.y, sample_weight=rows.sample_weight, callbacks=callbacks, **options
            )
        layers = _sparse_layers(model)
        if not layers:
            raise ValueError("The model that `build` returns must hold a `SparseInputDense`.")
        penalty = sum(
            float(penalty_of(layer, tf.float64).value(tf.cast(layer.kernel, tf.float64)))
            for layer in layers
        )
        if class_weight := options.get("class_weight"):
            rows = rows._replace(sample_weight=_class_weights(rows.y, class_weight))
        objective = data_loss(model, rows, regularizers=True) + penalty
        return Fit(objective if math.isfinite(objective) else math.inf, model)


def built_model(build: Build, config: Config) -> keras.Model:
    model = build(copy.deepcopy(config))
    if not isinstance(model, keras.Model) or not model.compiled:
        raise ValueError(f"`build` must return a compiled Keras model. Received: {model!r}")
    return model


def count_inputs(model: keras.Model) -> int:
    return active_input_logs(model)["active_inputs"]


def data_loss(model: keras.Model, rows: Rows, regularizers: bool = False) -> float:
    """The compiled loss alone. `evaluate` adds the regularizers, and in a GIST model the penalty,
    which would favour the configs that penalise least."""
    total = 0.0
    for first in range(0, rows.n_rows, _ROWS_AT_ONCE):
        batch = rows.take(slice(first, first + _ROWS_AT_ONCE))
        x, y, weights = map(_tensors, batch)
        loss = float(model.compute_loss(x, y, model(x, training=False), weights, training=False))
        if not regularizers:
            loss -= sum(float(keras.ops.sum(each)) for each in model.losses)
        total += loss * batch.n_rows
    return total / rows.n_rows


def _sparse_layers(model: keras.Model) -> list[SparseInputDense]:
    return [layer for layer in map(sparse_layer_of, model.trainable_weights) if layer is not None]


def _finite(loss: float, config: Config) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError(f"The model diverged with {config}.")
    return loss


def _as_arrays(part: Any) -> Any:
    if isinstance(part, Mapping):
        return {name: _as_arrays(each) for name, each in part.items()}
    if isinstance(part, list | tuple) and part and hasattr(part[0], "__array__") and part[0].shape:
        return [_as_array(each) for each in part]
    return None if part is None else _as_array(part)


def _as_array(part: pd.DataFrame | ArrayLike) -> np.ndarray:
    array = np.asarray(part)
    # NumPy finds no common type for columns of floats and of booleans.
    numeric = pd.api.types.is_numeric_dtype
    if isinstance(part, pd.DataFrame) and array.dtype == object and all(map(numeric, part.dtypes)):
        return part.to_numpy(float, na_value=np.nan)
    return array


def _class_weights(y: np.ndarray, class_weight: Mapping[int, float]) -> np.ndarray:
    """Each row's weight, as `keras.Model.fit` finds it."""
    labels = y.argmax(axis=-1) if y.size > len(y) else np.round(y.reshape(-1).astype(float))
    weights = {int(label): weight for label, weight in class_weight.items()}
    return np.array([weights.get(int(label), 1.0) for label in labels], float)


def _tensors(arrays: Any) -> Any:
    def tensor(array: np.ndarray) -> tf.Tensor:
        return tf.constant(array, keras.config.floatx() if array.dtype.kind == "f" else None)

    return None if arrays is None else keras.tree.map_structure(tensor, arrays)


@contextmanager
def _seeded(seed: np.integer) -> Iterator[None]:
    """Keras draws on the global generators, which get their state back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    keras.utils.set_random_seed(int(seed))
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
