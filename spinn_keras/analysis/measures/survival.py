"""The measures of right-censored times."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import PerRow
from spinn_keras.analysis.measures import censoring
from spinn_keras.analysis.measures.base import Measures
from spinn_keras.analysis.measures.terms import (
    Asked,
    Calibration,
    Measure,
    OverFolds,
    Scored,
    Terms,
)
from spinn_keras.core.survival import concordant_pairs
from spinn_keras.families import Survival
from spinn_keras.families.outcomes import Outcomes, check_not_times

_CONCORDANCE = Measure("Concordance", of_pairs=True, is_share=True)


class SurvivalMeasures(Measures):
    """The concordance, and the measures at given times. Predictions are log relative hazards."""

    family = Survival()
    effect_name = "hazard ratio"
    # With few events one outlying row can ruin the likelihood, and leave a lasso empty.
    baseline_rule = "concordance"

    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        times, events = tested.y.T
        risks = np.zeros(len(times)) if predictions is None else predictions[:, 0]
        return {_CONCORDANCE: concordant_pairs(times, events, tested.weights, risks, tested.side)}

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        scored = accuracies[:, ~np.isnan(accuracies).any(axis=0)]
        return [(_CONCORDANCE, scored if scored.size else np.full_like(accuracies, 0.5), 0.5)]

    def asked(
        self, outcomes: Outcomes, names: Sequence[str], positive: Hashable, times: PerRow | None
    ) -> Asked:
        """By default the time is about that by which half of the events have happened."""
        asked, (seen, events) = super().asked(outcomes, names, positive, None), outcomes.y.T
        if not events.any():
            return asked
        first, last, middle = seen[events > 0].min(), seen.max(), np.median(seen[events > 0])
        if times is None:
            rounded = float(f"{middle:.2g}")
            return asked._replace(times=(rounded if first <= rounded < last else float(first),))
        check_not_times("times", times)
        given = tuple(dict.fromkeys(np.ravel(times).astype(float).tolist()))
        if not given or not all(first <= time < last for time in given):
            span = f"from the first event, at {first:g}, to before the last time, {last:g}"
            raise ValueError(
                Advice(Argument("times"), f" must lie {span}. Received: {list(given)}")
            )
        return asked._replace(times=given)

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        scored = scored or Scored(*(np.zeros((len(each.y), 1)) for each in (tested, training)))
        found = (censoring.timed_terms(t, scored, training, tested) for t in asked.times)
        return {measure: terms for each in found for measure, terms in each.items()}

    def unmeasured(self, tested: Outcomes, asked: Asked) -> list[str]:
        return [
            f"There is no AUC or Brier score at {time:.15g}: no held-out row was followed past it."
            for time in asked.times
            if not censoring.outlive(time, tested)
        ]

    def held_out_columns(
        self, scored: Scored, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> dict[str, np.ndarray]:
        return {"": scored.predictions[:, 0]} | {
            f"_survival_{time:.15g}": censoring.survival_at(time, scored, training, tested)
            for time in asked.times
        }

    def calibration(self, columns: pd.DataFrame, tested: Outcomes, asked: Asked) -> Calibration:
        def observe(own: np.ndarray) -> float:
            rows, time = tested.take(own), asked.times[0]
            left = float(censoring.kaplan_meier(rows.y[:, 0], rows.y[:, 1], time, rows.weights))
            # Past the last row the curve is unknown, unless it has reached 0.
            return 1 - left if censoring.outlive(time, rows) or not left else np.nan

        risks = 1 - columns.iloc[:, 1].to_numpy()
        return Calibration(risks, observe, f"risk of an event by {asked.times[0]:.15g}")

    def outcome_names(self, y: PerRow) -> list[str]:
        return ["time", "event"]

    def census(self, outcomes: Outcomes, asked: Asked) -> str:
        return f"{outcomes.y[:, 1].sum():,.0f} events"
