"""Cross-validation and restarts of a user's Keras model, for both tuners."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target

from spinn_keras.layers.diagnostics import active_input_logs
from spinn_keras.layers.sparse_input_dense import penalty_value
from spinn_keras.models.rows import (
    Arrays,
    Rows,
    batch_size_of,
    data_loss,
    is_batched,
    loss_and_error,
)
from spinn_keras.search.copies import as_numbers
from spinn_keras.search.folds import Cv, Folds, make_folds

from . import training
from .scores import LOSS, Metric, Split
from .spaces import Config
from .training import Build, EpochReports, OnEpoch, built_model, sparse_layers

_DATA_OPTIONS = ("sample_weight", "validation_data", "validation_split", "groups")


def split_data(data: Rows, options: Config, cv: Cv, seed: int) -> tuple[Rows, Rows | None, Folds]:
    """The training rows, and either validation rows or folds."""
    _, validation, share, groups = map(options.get, _DATA_OPTIONS)
    if validation is not None:
        return data, Rows.of_validation(validation), []
    if share:
        return *data.split(share), []
    labels = keras.tree.flatten(data.y)[0]
    stratify = type_of_target(labels) == "binary" or labels.dtype.kind in "iu"
    stratify = stratify and labels.size == len(labels)
    folds = make_folds(cv, _as_table(data.x), labels, groups, stratify=stratify, seed=seed)
    return data, None, folds


def training_options(x: Arrays, options: Config) -> Config:
    """The options of `keras.Model.fit` that are not about the data, with their defaults."""
    defaults = {"epochs": 50, "verbose": 0}
    if is_batched(x):
        defaults["batch_size"] = batch_size_of(x)
    return defaults | {name: each for name, each in options.items() if name not in _DATA_OPTIONS}


@dataclass(frozen=True)
class ModelFits:
    """A model-building function with its data. A fit depends on its config and numbers alone.

    Folds count from 1, and fold 0 is all the training rows.
    """

    build: Build
    data: Rows
    validation: Rows | None
    folds: Folds
    fit_options: Config
    n_restarts: int
    seed: int
    metric: Metric = LOSS
    precision: list[str] = field(default_factory=training.precision)

    def validate(
        self, config: Config, on_epoch: OnEpoch | None = None
    ) -> Iterator[tuple[Split, keras.Model]]:
        """For each split, how the best restart on its training rows validates, and that restart.

        With a validation set, `on_epoch` hears of the first restart's epochs.
        """
        if self.validation is not None:
            model = self.best_restart(config, 0, on_epoch)
            yield self._scored(model, self.validation, config), model
        for fold, (_, held_out) in enumerate(self.folds, 1):
            model = self.best_restart(config, fold)
            yield self._scored(model, self.data.take(held_out), config), model

    def best_restart(
        self, config: Config, fold: int = 0, on_epoch: OnEpoch | None = None
    ) -> keras.Model:
        numbers = range(self.n_restarts)
        fits = (self.restart(config, n, fold, None if n else on_epoch) for n in numbers)
        return best_of(fits, config)

    def restart(
        self, config: Config, number: int, fold: int = 0, on_epoch: OnEpoch | None = None
    ) -> tuple[float, keras.Model]:
        """The training loss with all penalties, and the trained model."""
        rows = self.data.take(self.folds[fold - 1][0]) if fold else self.data
        callbacks = training.copied_callbacks(self.fit_options)
        callbacks += [EpochReports(on_epoch, is_validated=True)] if on_epoch else []
        options = self.fit_options | {"callbacks": callbacks}
        training.start_afresh(*self.precision)
        with _seeded(np.random.SeedSequence([self.seed, fold, number]).generate_state(1)[0] >> 1):
            model = built_model(self.build, config)
            try:
                training.train(model, rows, self.validation, options)
            except FloatingPointError:  # Another restart may do.
                return math.inf, model
        penalty = sum(float(penalty_value(e, e.kernel.dtype)) for e in sparse_layers(model))
        if class_weight := self.fit_options.get("class_weight"):
            rows = rows._replace(sample_weight=_class_weights(rows.y, class_weight))
        objective = data_loss(model, rows, regularizers=True) + penalty
        return objective if math.isfinite(objective) else math.inf, model

    def set_weights(self, model: keras.Model, weights: list[np.ndarray]) -> None:
        model(self.data.take(slice(1)).tensors().x)  # A subclassed model has no weights before.
        model.set_weights(weights)

    def _scored(self, model: keras.Model, rows: Rows, config: Config) -> Split:
        loss, error = loss_and_error(model, rows)
        split = Split(_finite(loss, config), count_inputs(model), error)
        if self.metric == LOSS:
            return split
        error = 0.0 if self.folds else self.metric.error(model, rows)
        return split._replace(metric=_finite(self.metric.measure(model, rows), config), error=error)


def count_inputs(model: keras.Model) -> int:
    return active_input_logs(model)["active_inputs"]


def best_of(fits: Iterable[tuple[float, Any]], config: Config) -> Any:
    """Of pairs like those of `restart`, the fit with the lowest objective."""
    objective, fit = min(fits, key=lambda each: each[0])
    _finite(objective, config)
    return fit


def _as_table(x: Arrays) -> np.ndarray:
    """All the inputs as columns of numbers, by which the folds know copies of a row."""
    parts = [part.reshape(len(part), -1) for part in keras.tree.flatten(x)]
    return np.hstack([as_numbers(p if p.dtype.kind in "biuf" else pd.DataFrame(p)) for p in parts])


def _finite(loss: float, config: Config) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError(f"The model diverged with {config}.")
    return loss


def _class_weights(y: np.ndarray, class_weight: Mapping[int, float]) -> np.ndarray:
    """Each row's weight, as `keras.Model.fit` finds it."""
    labels = y.argmax(axis=-1) if y.size > len(y) else np.round(y.reshape(-1).astype(float))
    weights = {int(label): weight for label, weight in class_weight.items()}
    return np.array([weights.get(int(label), 1.0) for label in labels], float)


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
