"""Cross-validation and restarts of a user's Keras model, for both tuners."""

import copy
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from spinn_keras.search.validation import standard_error

from .epochs import EpochReports, OnEpoch, check_limits, own_callbacks, sparse_layers
from .metric import Metric
from .spaces import Config

Build = Callable[[Config], keras.Model]
SELECTION_RULES = ("best", "one_se")

_FIT_DEFAULTS = {"epochs": 50, "verbose": 0}


class Split(NamedTuple):
    """A model on the rows that it did not see.

    `error` is that of the `metric` if there is one, and otherwise of the loss. The trials of
    earlier releases have none.
    """

    loss: float
    n_inputs: int
    error: float = 0.0
    metric: float | None = None


class Trial(NamedTuple):
    """The means over a config's splits, and the standard error of its score. Lower is better."""

    score: float
    n_inputs: float
    error: float

    @classmethod
    def of(cls, splits: Sequence[Split], metric: Metric | None) -> "Trial":
        losses, sizes, errors, values = zip(*splits, strict=True)
        scores = list(map(metric.signed, values) if metric else losses)
        error = standard_error(scores) if len(splits) > 1 else errors[0]
        return cls(float(np.mean(scores)), float(np.mean(sizes)), error)


def choose(trials: Sequence[Trial], selection: str) -> int:
    """The place of the lowest score, or of the fewest inputs within its standard error."""
    best = min(trials, key=lambda each: each.score)
    if selection == "one_se":
        within = [each for each in trials if each.score <= best.score + best.error]
        best = min(within, key=lambda each: (each.n_inputs, each.score))
    return trials.index(best)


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
    metric: Metric | None = None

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
        metric: Metric | None = None,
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

    @property
    def n_splits(self) -> int:
        return len(self.folds) or 1

    def validate(
        self, config: Config, on_epoch: OnEpoch | None = None
    ) -> Iterator[tuple[Split, Fit]]:
        """For each split, the best restart on its training rows and how it validates.

        With a validation set, `on_epoch` hears of the first restart's epochs.
        """
        if self.validation is not None:
            fit = self.best_restart(config, on_epoch)
            yield self._scored(fit.model, self.validation, config), fit
        for fold, (train, test) in enumerate(self.folds, 1):
            rows = self.data.take(train)
            fits = (self._fit(config, rows, fold, number) for number in range(self.n_restarts))
            fit = min(fits, key=lambda each: each.objective)
            yield self._scored(fit.model, self.data.take(test), config), fit

    def restart(self, config: Config, number: int, on_epoch: OnEpoch | None = None) -> Fit:
        """One fit on all the training rows."""
        return self._fit(config, self.data, 0, number, on_epoch)

    def best_restart(self, config: Config, on_epoch: OnEpoch | None = None) -> Fit:
        fits = (self.restart(config, n, None if n else on_epoch) for n in range(self.n_restarts))
        fit = min(fits, key=lambda each: each.objective)
        _finite(fit.objective, config)
        return fit

    def set_weights(self, model: keras.Model, weights: list[np.ndarray]) -> None:
        model(self.data.take(slice(1)).tensors().x)  # A subclassed model has no weights before.
        model.set_weights(weights)

    def _scored(self, model: keras.Model, rows: Rows, config: Config) -> Split:
        loss, error = loss_and_error(model, rows)
        split = Split(_finite(loss, config), count_inputs(model), error)
        if self.metric is None:
            return split
        error = 0.0 if self.folds else self.metric.error(model, rows)
        return split._replace(metric=_finite(self.metric.measure(model, rows), config), error=error)

    def _fit(
        self, config: Config, rows: Rows, fold: int, number: int, on_epoch: OnEpoch | None = None
    ) -> Fit:
        options = dict(self.fit_options)
        callbacks = own_callbacks(options.pop("callbacks", None))
        if on_epoch:
            callbacks.append(EpochReports(on_epoch, is_validated=True))
        if self.validation is not None:
            options["validation_data"] = tuple(p for p in self.validation if p is not None)
        with _seeded(np.random.SeedSequence([self.seed, fold, number]).generate_state(1)[0] >> 1):
            model = built_model(self.build, config)
            try:
                model.fit(**rows._asdict(), callbacks=callbacks, **options)
            except FloatingPointError:  # Another restart may do.
                return Fit(math.inf, model)
        check_limits(model)
        penalty = sum(float(penalty_value(e, e.kernel.dtype)) for e in sparse_layers(model))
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
