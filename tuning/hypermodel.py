"""The KerasTuner adapter."""

import operator
from collections.abc import Mapping
from typing import Any

import keras
import keras_tuner
import numpy as np
from ray.tune.search.sample import Domain, Integer
from sklearn.utils import check_random_state

from .messages import Config
from .model_fits import Build, ModelFits, built_model, count_inputs
from .spaces import choices_of, default_space, normalised, numeric_range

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
        space: Mapping[str, Any] | None = None,
        *,
        cv: Any = 5,
        n_restarts: int = 1,
        random_state: Any = 0,
    ) -> None:
        super().__init__()
        self._build_model, self._cv, self._n_restarts = build, cv, n_restarts
        self._space = normalised(default_space() if space is None else space)
        self._seed = int(check_random_state(random_state).randint(2**31 - 1))
        self._split_data: tuple[Any, ...] = ()
        self._folds: list[Any] = []

    def config(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """The config that `build` gets for `hp`, such as `tuner.get_best_hyperparameters()[0]`."""
        return _draw(hp, "", self._space)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        return built_model(self._build_model, self.config(hp))

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        x: Any = None,
        y: Any = None,
        **fit_options: Any,
    ) -> dict[str, float]:
        """Scores a trial, and gives `model` its final weights. The tuner calls this."""
        given = fit_options.get("callbacks") or []
        tuners = [each for each in given if type(each).__module__.startswith(_TUNER_MODULES)]
        fit_options["callbacks"] = [each for each in given if each not in tuners]
        # Hyperband would go on from an earlier trial's weights, which have seen every fold.
        fit_options.pop("initial_epoch", None)
        config: Config = self.config(hp)
        fits = self._prepare(x, y, fit_options)
        try:
            losses, validated = zip(*fits.validate(config), strict=True)
            final = (fits.best_restart(config) if fits.folds else validated[0]).model
        except FloatingPointError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from error
        fits.set_weights(model, final.get_weights())
        logs = {"val_loss": float(np.mean(losses)), "active_inputs": float(count_inputs(model))}
        # The tuner's callbacks save the model at its best epoch. They see only the finished one.
        callbacks = keras.callbacks.CallbackList(tuners, model=model)
        callbacks.on_train_begin()
        callbacks.on_epoch_end(0, dict(logs))
        callbacks.on_train_end(dict(logs))
        return logs

    def _prepare(self, x: Any, y: Any, options: Config) -> ModelFits:
        """The trials of a search share their folds: `cv` may shuffle anew, or be a generator."""
        data = (x, y, options.get("groups"))
        known = self._folds and all(map(operator.is_, data, self._split_data))
        cv = self._folds if known else self._cv
        fits = ModelFits.prepare(self._build_model, x, y, cv, self._n_restarts, self._seed, options)
        self._split_data, self._folds = data, fits.folds
        return fits


def _draw(hp: keras_tuner.HyperParameters, name: str, entry: Any) -> Any:
    """The value of an entry of the space, which this declares to KerasTuner."""
    if isinstance(entry, Mapping):
        return {key: _draw(hp, f"{name}.{key}".lstrip("."), each) for key, each in entry.items()}
    if not isinstance(entry, Domain):
        return entry
    if choices := choices_of(entry):
        choices = [each.item() if isinstance(each, np.generic) else each for each in choices]
        if {type(each) for each in choices} in ({int}, {float}, {str}):
            return hp.Choice(name, choices)
        # KerasTuner takes neither tuples nor values of mixed types.
        labelled = {repr(each): each for each in choices}
        return labelled[hp.Choice(name, list(labelled))]
    lower, upper, logarithmic, step = numeric_range(name, entry)
    declare = hp.Int if isinstance(entry, Integer) else hp.Float
    if not logarithmic:
        return declare(name, lower, upper, step=step)
    # On this scale KerasTuner's step is a factor, and Tune's is not.
    value = declare(name, lower, upper, sampling="log")
    return round(value / step) * step if step else value
