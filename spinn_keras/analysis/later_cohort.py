"""A saved model on a later cohort: its scores, and the features whose distribution has moved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from spinn_keras.analysis import metrics
from spinn_keras.analysis.findings import census_of
from spinn_keras.analysis.held_out import Block, HeldOut
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.measures.base import Measures
from spinn_keras.analysis.measures.terms import Questions, Scored
from spinn_keras.analysis.results import Evaluation
from spinn_keras.export.predictor import one_hot
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.estimator import Estimator

# A feature has moved if its mean is this many training deviations off, and beyond chance...
_MOVED_MEAN = 0.5
# ...or its deviation is this multiple or fraction of the training one, in enough rows to tell.
_MOVED_SPREAD, _ROWS_FOR_A_SPREAD = 2.0, 20
_AT_A_TIME = "Brier score at "


class RunScores(NamedTuple):
    """The measures that the run gave its model, by name, and the headline first."""

    values: dict[str, float | None]
    is_optimistic: bool

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        found = summary.get("evaluation", {})
        values = {each["name"]: each["network"] for each in found.get("metrics", ())}
        return cls(values, found.get("method") == "tuning")

    @property
    def times(self) -> list[float]:
        """A run records them only in the names of its measures."""
        names = (name for name in self.values if name.startswith(_AT_A_TIME))
        return [float(name.removeprefix(_AT_A_TIME)) for name in names]


@dataclass(frozen=True, eq=False)
class LaterCohort:
    """What a saved model does on new rows. It has no baseline but the cohort's own constant."""

    estimator: Estimator
    predictions: HeldOut
    evaluation: Evaluation
    shifts: pd.DataFrame
    census: str
    threshold: float
    earlier: RunScores


def score_cohort(
    estimator: Estimator,
    data: Data,
    ids: pd.Index,
    names: Sequence[str],
    asks: Questions,
    earlier: RunScores,
) -> LaterCohort:
    """`data.X` holds the rows' `selected_values`, and `names` name the outcome's columns."""
    measures, selected = MEASURES[estimator.task_], np.asarray(data.X)
    tested, outputs = data.outcomes(estimator.family), estimator.predictor_.on_selected(selected)
    known = _with_every_class(estimator, tested)
    times = asks.times or [t for t in earlier.times if _spans(measures, known, data, t)] or None
    asked = measures.asked(known, data.y, asks.positive, times)
    scored = Scored(outputs, outputs, asks.threshold, getattr(estimator, "incidence_of", None))
    block = Block(1, 1, np.arange(len(ids)), known, tested, {"network": scored})
    groups = None if data.groups is None else np.ravel(data.groups)
    held_out = HeldOut("test", measures, asked, [block], ids, groups, names)
    if not (found := metrics.over_rows(held_out)):
        raise ValueError("These rows cannot be scored: no two of them can be compared.")
    asked_for = asks.metric and metrics.measure_named(asks.metric, (each.name for each in found))
    found = tuple(sorted(found, key=lambda each: each.name != (asked_for or asks.usual_metric)))
    by_group = metrics.by_group(held_out, found[0].name)
    evaluation = Evaluation("test", len(ids), 1, found, selected.shape[1], 0, by_group=by_group)
    census, moves = census_of(measures, data, asked), shifts(estimator, selected)
    return LaterCohort(estimator, held_out, evaluation, moves, census, asks.threshold, earlier)


def _spans(measures: Measures, known: Outcomes, data: Data, time: float) -> bool:
    """Whether the cohort's follow-up allows measures at `time`."""
    try:
        measures.asked(known, data.y, None, [time])
    except ValueError:
        return False
    return True


def shifts(estimator: Estimator, selected: np.ndarray) -> pd.DataFrame:
    """A row for each number, and each label of a category, the farthest moved first."""
    predictor = estimator.predictor_
    if predictor.means is None or predictor.scales is None:
        return pd.DataFrame({"missing": [], "moved": []}).astype({"moved": bool})
    inputs = estimator.first_layer_.index
    values = pd.DataFrame(one_hot(selected, predictor.selected_levels))
    scales = np.where(predictor.scales > 0, predictor.scales, np.nan)
    table = pd.DataFrame({"feature": inputs.get_level_values("input")}).assign(
        training_mean=predictor.means,
        mean=values.mean(),
        shift=(values.mean() - predictor.means) / scales,
        # A share's deviation follows from its mean, and a common scale is no feature's own.
        spread_ratio=(values.std() / scales).where(
            (values.nunique() > 2) & (estimator.scale != "common")
        ),
        missing=values.isna().mean(),
    )
    # Both means are of samples.
    chance = -ndtri(0.025 / max(len(table), 1)) * np.sqrt(2 / values.count().clip(1))
    is_off = table["shift"].abs() > np.maximum(_MOVED_MEAN, chance)
    is_spread = (table["spread_ratio"] > _MOVED_SPREAD) | (
        table["spread_ratio"] < 1 / _MOVED_SPREAD
    )
    table["moved"] = is_off | (is_spread & (values.count() >= _ROWS_FOR_A_SPREAD))
    return table.iloc[np.lexsort((-table["shift"].abs(), ~table["moved"]))].reset_index(drop=True)


def _with_every_class(estimator: Estimator, tested: Outcomes) -> Outcomes:
    """The cohort, and a row of no weight for each of the model's classes."""
    if (classes := getattr(estimator, "classes_", None)) is None:
        return tested
    return Outcomes.joined([tested, Outcomes(classes, np.zeros(len(classes)))])
