"""The search of a user's own Keras model on Ray."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from spinn_keras._utils import arguments
from spinn_keras._utils.executor import Finished
from spinn_keras.search.cross_validation import gather_scores
from spinn_keras.search.folds import Cv, Seed, draw_seed

from ..common.model_fits import (
    SELECTION_RULES,
    Arrays,
    Build,
    ModelFits,
    Split,
    Trial,
    built_model,
    choose,
)
from ..common.spaces import Config
from .encoding import decode, fields_of
from .messages import Outcome
from .methods import explore
from .search import RaySearch
from .spaces import default_space
from .trials import Steps, Trials, Workload, open_session

# The entry of a config that makes its trial a final fit, and numbers that fit.
RESTART = "final_restart"


@dataclass(frozen=True)
class TunedModel:
    """What `tune_model` found.

    Attributes:
        model: The chosen config's best restart, fitted on all the training rows.
        config: That config.
        loss: Its mean validation loss, without penalties. Being the best of many, it is optimistic.
        results: A row for each trial that was validated in full, with the columns `config`,
            `loss`, `split_losses`, `active_inputs` and `standard_error`.
    """

    model: keras.Model
    config: Config
    loss: float
    results: pd.DataFrame


def tune_model(
    build: Build,
    x: Arrays,
    y: Arrays | None = None,
    *,
    search: RaySearch | None = None,
    cv: Cv = 5,
    n_restarts: int = 1,
    random_state: Seed = 0,
    selection: str = "best",
    **fit_options: Any,
) -> TunedModel:
    """Searches the configs of a Keras model on Ray, and fits the best one.

    Args:
        build: Takes a config, and returns a compiled model that holds a `SparseInputDense`.
        x: The inputs: an array, or a list or dict of arrays. Or a `tf.data` dataset of batches
            of inputs and targets, which is read into memory once.
        y: The targets, likewise.
        search: Where and how to search. Without a `space`, a config has `strength`,
            `group_ratio`, `ridge` and `hidden_units`, a tuple of widths.
        cv: A number of shuffled folds, a scikit-learn splitter, or a list of splits.
        n_restarts: The random starts of every fit. The lowest training objective wins.
        random_state: The seed of the search, the folds and the starts.
        selection: `"best"` takes the lowest loss, and `"one_se"` the fewest inputs within one
            standard error of it.
        **fit_options: For `keras.Model.fit`; `epochs` is 50 by default, and `ProximalCallback` is
            added. `validation_data` or `validation_split` replaces the cross-validation.
            `groups` labels the rows that must share a fold.
    """
    arguments.option("selection", selection, SELECTION_RULES)
    search, seed = search or RaySearch(), draw_seed(random_state)
    fits = ModelFits.prepare(build, x, y, cv, n_restarts, seed, fit_options)
    precision = [keras.config.floatx(), keras.config.dtype_policy().name]
    identity = {"kind of model": "KerasModels", **fields_of(fits), "precision": precision}
    workload = Workload(
        partial(_run, fits, *precision),
        identity,
        cohort=lambda config: None if RESTART in config else "all",
        steps_needed=fits.n_splits,
    )
    space = default_space() if search.space is None else search.space
    with (
        tqdm(total=0, desc="Tuning", unit="trial", delay=2, leave=False, disable=None) as progress,
        open_session(search, progress) as session,
    ):
        trials = session.open("", search, workload, space)
        outcomes = explore(trials, space, seed)
        rows: list[Any] = gather_scores([_row(trials, each) for each in outcomes])
        if not rows:
            raise ValueError("The scheduler stopped every trial before its last fold.")
        scores = [Trial(row["loss"], row["active_inputs"], row["standard_error"]) for row in rows]
        best = rows[choose(scores, selection)]
        restarts = trials.run({**best["config"], RESTART: n} for n in range(n_restarts))
    finals = [trials.finished(each, tuple).result() for each in restarts]
    objective, weights = min(finals, key=lambda final: final[0])
    if not math.isfinite(objective):
        raise FloatingPointError(f"The final fit diverged with {best['config']}.")
    model = built_model(build, best["config"])
    fits.set_weights(model, weights)
    return TunedModel(model, best["config"], best["loss"], pd.DataFrame(rows))


def _run(fits: ModelFits, floatx: str, policy: str, config: Config) -> Steps:
    """A step is one fold, and its loss is the mean so far."""
    keras.utils.clear_session()
    keras.config.set_floatx(floatx)
    keras.config.set_dtype_policy(policy)
    if RESTART in config:
        number = config.pop(RESTART)
        objective, model = fits.restart(config, number)
        yield {"objective": objective}, (objective, model.get_weights())
        return
    losses = []
    for split, _fit in fits.validate(config):
        losses.append(split.loss)
        metrics = {"loss": float(np.mean(losses)), "step_loss": split.loss}
        yield metrics | {"n_features": split.n_inputs}, tuple(split)


def _row(trials: Trials, outcome: Outcome) -> Finished[Any]:
    """The trial's row of `TunedModel.results`, if it was validated in full."""
    folds = trials.finished(outcome, tuple)
    if len(folds.steps) < trials.workload.steps_needed:
        return Finished(error=folds.error)
    splits = [Split(*step) for step in folds.steps]
    trial, losses = Trial.of(splits), tuple(split.loss for split in splits)
    row = {"config": decode(outcome.task.key), "loss": trial.loss, "split_losses": losses}
    return Finished([row | {"active_inputs": trial.n_inputs, "standard_error": trial.error}])
