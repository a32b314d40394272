"""Cross-validation and restarts of a user's Keras model, for both tuners."""

import math
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target

from spinn_keras._utils import arguments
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

from .scores import LOSS, Metric, Split
from .spaces import Config
from .training import Build, OnEpoch, built_model, sparse_layers, train

_FIT_DEFAULTS = {"epochs": 50, "verbose": 0}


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
    metric: Metric = LOSS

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
        metric: Metric = LOSS,
    ) -> "ModelFits":
        """`options` are those of `keras.Model.fit`, and `groups`."""
        options = _FIT_DEFAULTS | options
        if is_batched(x):
            options.setdefault("batch_size", batch_size_of(x))
        data = Rows.of(x, y, options.pop("sample_weight", None))
        given, groups = options.pop("validation_data", None), options.pop("groups", None)
        validation = None if given is None else Rows.of_validation(given)
        if (share := options.pop("validation_split", 0)) and validation is None:
            data, validation = data.split(share)
        folds = []
        if validation is None:
            labels = keras.tree.flatten(data.y)[0]
            stratify = type_of_target(labels) == "binary" or labels.dtype.kind in "iu"
            stratify = stratify and labels.size == len(labels)
            folds = make_folds(cv, _as_table(data.x), labels, groups, stratify=stratify, seed=seed)
        n_restarts = arguments.count("n_restarts", n_restarts)
        return cls(build, data, validation, folds, n_restarts, seed, options, metric)

    def validate(
        self, config: Config, on_epoch: OnEpoch | None = None
    ) -> Iterator[tuple[Split, Fit]]:
        """For each split, the best restart on its training rows and how it validates.

        With a validation set, `on_epoch` hears of the first restart's epochs.
        """
        if self.validation is not None:
            fit = self._best(config, self.data, 0, on_epoch)
            yield self._scored(fit.model, self.validation, config), fit
        for fold, (training, held_out) in enumerate(self.folds, 1):
            fit = self._best(config, self.data.take(training), fold)
            yield self._scored(fit.model, self.data.take(held_out), config), fit

    def restart(self, config: Config, number: int) -> Fit:
        """One fit on all the training rows."""
        return self._fit(config, self.data, 0, number)

    def best_restart(self, config: Config) -> Fit:
        return self._best(config, self.data, 0)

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

    def _best(self, config: Config, rows: Rows, fold: int, on_epoch: OnEpoch | None = None) -> Fit:
        numbers = range(self.n_restarts)
        fits = (self._fit(config, rows, fold, n, None if n else on_epoch) for n in numbers)
        fit = min(fits, key=lambda each: each.objective)
        _finite(fit.objective, config)
        return fit

    def _fit(
        self, config: Config, rows: Rows, fold: int, number: int, on_epoch: OnEpoch | None = None
    ) -> Fit:
        with _seeded(np.random.SeedSequence([self.seed, fold, number]).generate_state(1)[0] >> 1):
            model = built_model(self.build, config)
            try:
                train(model, rows, self.validation, self.fit_options, on_epoch)
            except FloatingPointError:  # Another restart may do.
                return Fit(math.inf, model)
        penalty = sum(float(penalty_value(e, e.kernel.dtype)) for e in sparse_layers(model))
        if class_weight := self.fit_options.get("class_weight"):
            rows = rows._replace(sample_weight=_class_weights(rows.y, class_weight))
        objective = data_loss(model, rows, regularizers=True) + penalty
        return Fit(objective if math.isfinite(objective) else math.inf, model)


def count_inputs(model: keras.Model) -> int:
    return active_input_logs(model)["active_inputs"]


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
