"""The search of a user's own Keras model on Ray."""

import gc
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import pandas as pd
from tqdm.auto import tqdm

from spinn_keras._utils import arguments
from spinn_keras._utils.executor import Finished
from spinn_keras.models.rows import Arrays, Rows, data_loss
from spinn_keras.search.cross_validation import gather_scores
from spinn_keras.search.folds import Cv, Seed, draw_seed

from ..common.model_fits import ModelFits, best_of, split_data, training_options
from ..common.scores import LOSS, SELECTION_RULES, Metric, Split, choose, summary
from ..common.spaces import Config
from ..common.training import Build, built_model
from .encoding import decode, fields_of
from .methods import default_space, explore
from .outcomes import Outcome
from .search import RaySearch
from .session import Session
from .trials import Report, Trials, Workload

# The entry of a config that makes its trial a final fit, and numbers that fit.
RESTART = "final_restart"
# `"asha"` stops no trial in this first share of its epochs.
_GRACE_SHARE = 0.1


@dataclass(frozen=True)
class TunedModel:
    """What `tune_model` found.

    Attributes:
        model: The chosen config's best restart, fitted on all the training rows.
        config: That config.
        loss: Its mean validation loss, without penalties. Being the best of many, it is optimistic.
        results: A row for each trial that was validated in full, with the columns `config`,
            `loss`, `split_losses`, `active_inputs` and `standard_error`, and one for the `metric`.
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
    metric: str = "val_loss",
    mode: str = "auto",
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
        selection: `"best"` takes the best score, and `"one_se"` the fewest inputs within one
            standard error of it.
        metric: The score: the loss, or a compiled metric by its name in Keras's logs, such as
            `"val_auc"`.
        mode: `"min"` or `"max"`, where the name of the metric does not say which is best.
        **fit_options: For `keras.Model.fit`; `epochs` is 50 by default, and `ProximalCallback` is
            added. `validation_data` or `validation_split` replaces the cross-validation.
            `groups` labels the rows that must share a fold.
    """
    arguments.option("selection", selection, SELECTION_RULES)
    if "space" in fit_options:
        raise ValueError("`tune_model` takes no `space`. Pass `search=RaySearch(space=...)`.")
    search, seed = search or RaySearch(), draw_seed(random_state)
    judge, n_restarts = Metric.of(metric, mode), arguments.count("n_restarts", n_restarts)
    data = split_data(Rows.of(x, y, fit_options.get("sample_weight")), fit_options, cv, seed)
    fits = ModelFits(build, *data, training_options(x, fit_options), n_restarts, seed, judge)
    identity = {"kind of model": "KerasModels", **fields_of(fits)}
    workload = Workload(
        partial(_run, fits),
        identity | {"metric": None if judge == LOSS else judge},
        cohort=lambda config: None if RESTART in config else "all",
        grace_period=1 if fits.folds else math.ceil(_GRACE_SHARE * fits.fit_options["epochs"]),
        goal=(judge.name, judge.mode),
    )
    space = default_space() if search.space is None else search.space
    with (
        tqdm(total=0, desc="Tuning", unit="trial", delay=2, leave=False, disable=None) as progress,
        Session(search, progress) as session,
    ):
        trials = Trials(session, "", search, workload, space)
        outcomes = explore(trials, space, seed)
        rows: list[Any] = gather_scores([_row(trials, each, fits) for each in outcomes])
        best = rows[choose(rows, judge, selection)]
        restarts = trials.run([{**best["config"], RESTART: n} for n in range(n_restarts)])
    weights = best_of((trials.finished(each, tuple).result() for each in restarts), best["config"])
    model = built_model(build, best["config"])
    fits.set_weights(model, weights)
    return TunedModel(model, best["config"], best["loss"], pd.DataFrame(rows))


def _run(fits: ModelFits, config: Config, report: Report) -> None:
    """A step is an epoch, or under cross-validation a fold with the means so far."""
    gc.collect()  # The worker's earlier models.
    if RESTART in config:
        number = config.pop(RESTART)
        objective, model = fits.restart(config, number)
        return report({}, value=(objective, model.get_weights()))

    def tell(splits: list[Split], value: object = None, **more: int) -> None:
        means = summary(splits, fits.metric)
        del means["standard_error"]
        report(means | more, fits.metric.signed(means[fits.metric.name]), value)

    def on_epoch(model: keras.Model, logs: Config) -> None:
        assert fits.validation is not None
        # Keras's `val_loss` holds the penalties, and would favour the configs with least.
        loss = data_loss(model, fits.validation)
        value = None if fits.metric == LOSS else fits.metric.in_logs(logs)
        tell([Split(loss, logs["active_inputs"], metric=value)], epoch=logs["epoch"])

    splits = []
    for split, model in fits.validate(config, on_epoch):
        splits.append(split)
        epoch = {} if fits.folds else {"epoch": model.history.epoch[-1] + 1}
        tell(splits, tuple(split), **epoch)


def _row(trials: Trials, outcome: Outcome, fits: ModelFits) -> Finished[Any]:
    """The trial's row of `TunedModel.results`, if it was validated in full."""
    folds = trials.finished(outcome, tuple)
    splits = [Split(*step) for step in folds.steps]
    if len(splits) < max(len(fits.folds), 1):
        return Finished(error=folds.error)
    row = {"config": decode(outcome.task.key), **summary(splits, fits.metric)}
    return Finished([row | {"split_losses": tuple(each.loss for each in splits)}])
