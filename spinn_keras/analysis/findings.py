"""All that the whole job finds, for the plots, the report and the run folder to read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from spinn_keras._utils.types import Features
from spinn_keras.analysis import comparison
from spinn_keras.analysis.effect_table import effect_table, estimates_of
from spinn_keras.analysis.effects import Effects
from spinn_keras.analysis.held_out import HeldOut
from spinn_keras.analysis.measures import Measures
from spinn_keras.analysis.measures.probabilities import best_threshold
from spinn_keras.analysis.measures.terms import Asked
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.stability import Stability
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.estimator import Estimator


@dataclass(frozen=True, eq=False)
class Findings:
    """What `analyse` found.

    Attributes:
        estimator: The network, fitted on all the training rows.
        lasso: The linear lasso, fitted on the same rows.
        evaluation: How well each predicts.
        stability: The selection frequencies, if they were asked for.
        covariates: The best model of the kept covariates alone, if there are any.
        effects: The table of `effects.csv`: a row for each feature and output.
        proportionality: For survival, the table of `proportional_hazards.csv`.
        predictions: The held-out predictions, for the plots. `held_out` is their table.
        curves: Give it to `plots.partial_dependence` in place of `X`, for bands.
        census, test_census: Who is among the training rows, and any test rows, in words.
        is_weighted: Whether the training rows, or their classes, count unequally.
        threshold: For two classes, the probability from which `estimator` best calls a case.
        times: For survival, those that the user asked for.
        notes: What the job did about copied rows, or about outer folds that it could not have.
    """

    estimator: Estimator
    lasso: Estimator
    evaluation: Evaluation
    stability: Stability | None
    X: Features = field(repr=False)
    covariates: Estimator | None = None
    effects: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    proportionality: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    predictions: HeldOut | None = field(default=None, repr=False)
    curves: Effects | None = field(default=None, repr=False)
    census: str = ""
    test_census: str = ""
    n_left_out: int = 0
    is_weighted: bool = False
    threshold: float | None = None
    notes: tuple[str, ...] = ()
    times: tuple[float, ...] = ()

    @property
    def held_out(self) -> pd.DataFrame | None:
        """The table of `held_out.csv`. The trials of the earliest search folders give none."""
        return self.predictions and self.predictions.table()

    def named(self, outcome_names: Sequence[str], n_left_out: int) -> Self:
        """The same, with the names that a file gave the outcome, and the rows that it lost."""
        held_out, effects = self.predictions, self.effects
        if self.estimator.n_outputs_ == len(outcome_names) == 1:
            effects = effects.assign(output=outcome_names[0])
        held_out = held_out and replace(held_out, outcome_names=outcome_names)
        return replace(self, predictions=held_out, effects=effects, n_left_out=n_left_out)


def effects_of(rivals: comparison.Rivals, data: Data, asked: Asked) -> tuple[Effects, pd.DataFrame]:
    network = rivals["network"]
    curves, lasso = (Effects(rivals[name].estimator, data.X) for name in ("network", "lasso"))
    outputs = list(range(network.estimator.n_outputs_))
    if asked.case is not None:
        curves.case, outputs = asked.case, [asked.names.index(asked.case)]
    if network.estimator.n_outputs_ > 1 and asked.causes:
        curves.case = asked.causes[0]
    groups = None if data.groups is None else np.asarray(data.groups)
    curves.estimates = estimates_of(curves, outputs, network.training, groups)
    return curves, effect_table(curves, lasso, curves.estimates, outputs)


def threshold_of(network: comparison.Fitted, data: Data, asked: Asked) -> float | None:
    if asked.case is None:
        return None
    chances, training = network.unseen(data.X)[:, asked.names.index(asked.case)], network.training
    return best_threshold(chances, training.y == asked.case, training.weights)


def census_of(measures: Measures, data: Data, asked: Asked) -> str:
    outcomes, groups = data.outcomes(measures.family), data.groups
    outcomes = outcomes.take(counted := np.flatnonzero(outcomes.weights))
    words = f"{len(counted):,} rows"
    words += "" if groups is None else f" of {len(pd.unique(np.ravel(groups)[counted])):,} groups"
    return f"{words}, with {among}" if (among := measures.census(outcomes, asked)) else words
