"""The KerasTuner adapter."""

import operator
from collections.abc import Mapping
from typing import Any

import keras
import keras_tuner
import numpy as np

from spinn_keras._utils import arguments
from spinn_keras.models.rows import Arrays, Rows, is_batched
from spinn_keras.search.folds import Cv, Folds, Seed, draw_seed

from ..common.model_fits import ModelFits, count_inputs, split_data, training_options
from ..common.scores import LOSS, SELECTION_RULES, Metric, choose, summary
from ..common.spaces import DEFAULT_SPACE, Config, Range, Space, is_tunes, normalised, range_of
from ..common.training import Build, built_model

# The callbacks that a tuner adds belong to the whole trial, and cannot be copied for each fit.
_TUNER_MODULES = ("keras_tuner.", "tensorboard.plugins.hparams.")


class SpinnHyperModel(keras_tuner.HyperModel):
    """Lets a stock KerasTuner tuner search a model that holds a `SparseInputDense`.

    Give the tuner `objective="val_loss"`. That is the compiled loss without any penalty, by
    cross-validation, or on the `validation_data` or `validation_split` given to `search()`.
    The model that a trial keeps is fitted on all the training rows.

    Args:
        build: Takes a config, and returns a compiled model; as for `tune_model`.
        space: For each entry of the config a Tune distribution, a list of choices or one value.
            By default `strength`, `group_ratio`, `ridge` and `hidden_units`, a tuple of widths.
        cv: A number of shuffled folds, a scikit-learn splitter, or a list of splits.
        n_restarts: The random starts of every fit. The lowest training objective wins.
        random_state: The seed of the folds and the starts.
        metric: A compiled metric to log as well, such as `"val_auc"`. Make it the tuner's
            objective: `keras_tuner.Objective("val_auc", "max")`.
        mode: `"min"` or `"max"`, where the name of the metric does not say which is best.

    Example:

    ```python
    tuner = keras_tuner.RandomSearch(SpinnHyperModel(build), "val_loss", max_trials=20)
    tuner.search(x, y, epochs=50)
    model = tuner.get_best_models()[0]
    ```
    """

    def __init__(
        self,
        build: Build,
        space: Space | None = None,
        *,
        cv: Cv = 5,
        n_restarts: int = 1,
        random_state: Seed = 0,
        metric: str = "val_loss",
        mode: str = "auto",
    ) -> None:
        super().__init__()
        self._build_model, self._cv = build, cv
        self._n_restarts = arguments.count("n_restarts", n_restarts)
        self._space = normalised(DEFAULT_SPACE if space is None else space, _Choices)
        self._seed, self._metric = draw_seed(random_state), Metric.of(metric, mode)
        self._objective = "val_loss" if self._metric == LOSS else self._metric.name
        self._given: tuple[object, ...] = ()
        self._folds: Folds = []

    def config(self, hp: keras_tuner.HyperParameters) -> Config:
        """The config that `build` gets for `hp`, such as `tuner.get_best_hyperparameters()[0]`."""
        return _draw(hp, "", self._space)

    def chosen_trial(
        self, tuner: keras_tuner.Tuner, selection: str = "one_se"
    ) -> keras_tuner.engine.trial.Trial:
        """The trial for `tuner.load_model`: with `"one_se"`, that of the fewest inputs within one
        standard error of the best score, and with `"best"` that of the best."""
        arguments.option("selection", selection, SELECTION_RULES)
        done = [each for each in tuner.oracle.trials.values() if each.status == "COMPLETED"]
        if not done:
            raise ValueError("The tuner has no completed trial. Call its `search()` first.")
        return done[choose([self._summary_of(each) for each in done], self._metric, selection)]

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        return built_model(self._build_model, self.config(hp))

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        x: Arrays = (),
        y: Arrays | None = None,
        **fit_options: Any,
    ) -> dict[str, float]:
        """Scores a trial, and gives `model` its final weights. The tuner calls this."""
        given = fit_options.get("callbacks") or []
        tuners = [each for each in given if type(each).__module__.startswith(_TUNER_MODULES)]
        fit_options["callbacks"] = [each for each in given if each not in tuners]
        # Hyperband would go on from an earlier trial's weights, which have seen every fold.
        fit_options.pop("initial_epoch", None)
        config = self.config(hp)
        fits = self._prepare(x, y, fit_options)
        try:
            splits, validated = zip(*fits.validate(config), strict=True)
            final = fits.best_restart(config) if fits.folds else validated[0]
        except FloatingPointError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from error
        fits.set_weights(model, final.get_weights())
        means = summary(splits, self._metric)
        logs = {
            "val_loss": means["loss"],
            self._objective: means[self._metric.name],
            f"{self._objective}_error": means["standard_error"],
            "active_inputs": float(count_inputs(model)),
        }
        # The tuner's callbacks save the model at its best epoch. They see only the finished one.
        callbacks = keras.callbacks.CallbackList(tuners, model=model)
        callbacks.on_train_begin()
        callbacks.on_epoch_end(0, dict(logs))
        callbacks.on_train_end(dict(logs))
        return logs

    def _summary_of(self, trial: keras_tuner.engine.trial.Trial) -> Config:
        logged = (self._objective, "active_inputs", f"{self._objective}_error")
        values = [trial.metrics.get_last_value(n) if trial.metrics.exists(n) else 0 for n in logged]
        names = (self._metric.name, "active_inputs", "standard_error")
        return dict(zip(names, values, strict=True))

    def _prepare(self, x: Arrays, y: Arrays | None, options: Config) -> ModelFits:
        """The trials of a search share their rows and folds: a dataset or `cv` may shuffle anew."""
        given = (x, y, options.get("groups"))
        is_same = self._given and all(map(operator.is_, given, self._given))
        if not (is_same and is_batched(x)):
            self._rows = Rows.of(x, y, options.get("sample_weight"))
        cv = self._folds if is_same and self._folds else self._cv
        data, validation, self._folds = split_data(self._rows, options, cv, self._seed)
        self._given = given
        settings = (training_options(x, options), self._n_restarts, self._seed, self._metric)
        return ModelFits(self._build_model, data, validation, self._folds, *settings)


class _Choices(list[object]):
    """Unlike a plain list in a normalised space, which is one value."""


def _draw(hp: keras_tuner.HyperParameters, name: str, entry: object) -> Any:
    """The value of an entry of the space, which this declares to KerasTuner."""
    if isinstance(entry, Mapping):
        return {key: _draw(hp, f"{name}.{key}".lstrip("."), each) for key, each in entry.items()}
    if isinstance(entry, _Choices):
        choices = [each.item() if isinstance(each, np.generic) else each for each in entry]
        if {type(each) for each in choices} in ({int}, {float}, {str}):
            return hp.Choice(name, choices)
        # KerasTuner takes neither tuples nor values of mixed types.
        labelled = {repr(each): each for each in choices}
        return labelled[hp.Choice(name, list(labelled))]
    span = range_of(name, entry) if is_tunes(entry) else entry
    if not isinstance(span, Range):
        return entry
    declare = hp.Int if span.integer else hp.Float
    if not span.logarithmic:
        return declare(name, span.lower, span.upper, step=span.step)
    # On this scale KerasTuner's step is a factor, and Tune's is not.
    return span.nearest(declare(name, span.lower, span.upper, sampling="log"))
