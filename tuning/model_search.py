"""The search of a user's own Keras model on Ray."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from spinn_keras.search.searches import report_failures

from .encoding import decode, fields_of
from .messages import Config, Outcome
from .methods import explore
from .model_fits import Build, ModelFits, built_model, count_inputs
from .ray_search import RaySearch
from .search_folder import SearchFolder
from .spaces import default_space
from .trials import RESTART, open_trials


@dataclass(frozen=True)
class TunedModel:
    """What `tune_model` found.

    Attributes:
        model: The best config's best restart, fitted on all the training rows.
        config: That config.
        loss: Its mean validation loss, without penalties. Being the best of many, it is optimistic.
        results: A row for each trial that was validated in full, with the columns `config`,
            `loss`, `split_losses` and `active_inputs`.
    """

    model: keras.Model
    config: dict[str, Any]
    loss: float
    results: pd.DataFrame


def tune_model(
    build: Build,
    x: Any,
    y: Any,
    *,
    search: RaySearch | None = None,
    cv: Any = 5,
    n_restarts: int = 1,
    random_state: Any = 0,
    **fit_options: Any,
) -> TunedModel:
    """Searches the configs of a Keras model on Ray, and fits the best one.

    Args:
        build: Takes a config, and returns a compiled model that holds a `SparseInputDense`.
        x: The inputs: an array, or a list or dict of arrays.
        y: The targets, likewise.
        search: Where and how to search. Without a `space`, a config has `strength`,
            `group_ratio`, `ridge` and `hidden_units`, a tuple of widths.
        cv: A number of shuffled folds, a scikit-learn splitter, or a list of splits.
        n_restarts: The random starts of every fit. The lowest training objective wins.
        random_state: The seed of the search, the folds and the starts.
        **fit_options: For `keras.Model.fit`; `epochs` is 50 by default, and `ProximalCallback` is
            added. `validation_data` or `validation_split` replaces the cross-validation.
            `groups` labels the rows that must share a fold.
    """
    search = search or RaySearch()
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    fits = ModelFits.prepare(build, x, y, cv, n_restarts, seed, fit_options)
    workload = KerasModels(fits, keras.config.floatx(), keras.config.dtype_policy().name)
    space = default_space() if search.space is None else search.space
    with (
        tqdm(total=0, desc="Tuning", unit="trial", delay=2, leave=False, disable=None) as progress,
        open_trials(search, workload, space, progress) as trials,
    ):
        outcomes = explore(search, trials, space, seed)
        rows: list[Any] = [
            _row(each, trials.folder) for each in outcomes if workload.is_usable(each)
        ]
        report_failures([each.failure.exception() for each in outcomes if each.failure], rows)
        if not rows:
            raise ValueError("The scheduler stopped every trial before its last fold.")
        best = min(rows, key=lambda row: row["loss"])
        restarts = trials.refit([{**best["config"], RESTART: n} for n in range(n_restarts)])
    finals = [trials.folder.decode(each, tuple) for each in restarts]
    objective, weights = min(finals, key=lambda final: final[0])
    if not math.isfinite(objective):
        raise FloatingPointError(f"The final fit diverged with {best['config']}.")
    model = built_model(build, best["config"])
    fits.set_weights(model, weights)
    return TunedModel(model, best["config"], best["loss"], pd.DataFrame(rows))


@dataclass(frozen=True)
class KerasModels:
    """The workload of `tune_model`. A step is one fold, and its loss is the mean so far."""

    fits: ModelFits
    floatx: str
    dtype_policy: str
    grace_period = 1

    def identity(self) -> dict[str, Any]:
        return {**fields_of(self.fits), "precision": [self.floatx, self.dtype_policy]}

    def cohort(self, config: Config) -> str:
        return "all"

    def is_usable(self, outcome: Outcome) -> bool:
        return len(outcome.values) == self.fits.n_splits and not outcome.failure

    def run(
        self, config: Config, map_folds: Callable[..., Any]
    ) -> Iterator[tuple[dict[str, Any], Any]]:
        keras.utils.clear_session()
        keras.config.set_floatx(self.floatx)
        keras.config.set_dtype_policy(self.dtype_policy)
        if RESTART in config:
            number = config.pop(RESTART)
            objective, model = self.fits.restart(config, number)
            yield {"objective": objective}, (objective, model.get_weights())
            return
        losses = []
        for loss, fit in self.fits.validate(config):
            losses.append(loss)
            size = count_inputs(fit.model)
            metrics = {"loss": float(np.mean(losses)), "step_loss": loss, "n_features": size}
            yield metrics, (loss, size)


def _row(outcome: Outcome, folder: SearchFolder) -> dict[str, Any]:
    losses, sizes = zip(*(folder.decode(each, tuple) for each in outcome.values), strict=True)
    return {
        "config": decode(outcome.task.key),
        "loss": float(np.mean(losses)),
        "split_losses": losses,
        "active_inputs": float(np.mean(sizes)),
    }
