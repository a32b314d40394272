"""The measures of censored times."""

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
from spinn_keras.families.survival import CENSORED, causes_of

_CONCORDANCE = Measure("Concordance", of_pairs=True, is_share=True)


class SurvivalMeasures(Measures):
    """The concordance, and the measures at given times. Predictions are log relative hazards.

    With competing risks all are of the event of interest: the concordance of its hazard, and the
    others of its cumulative incidence.
    """

    family = Survival()
    effect_name = "hazard ratio"
    # With few events one outlying row can ruin the likelihood, and leave a lasso empty.
    baseline_rule = "concordance"

    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        risks = np.zeros(len(tested.y)) if predictions is None else predictions[:, 0]
        return {_CONCORDANCE: concordant_pairs(tested.y, tested.weights, risks, tested.side)}

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        scored = accuracies[:, ~np.isnan(accuracies).any(axis=0)]
        return [(_CONCORDANCE, scored if scored.size else np.full_like(accuracies, 0.5), 0.5)]

    def asked(
        self, outcomes: Outcomes, y: PerRow, positive: Hashable, times: PerRow | None
    ) -> Asked:
        """By default the time is about that by which half of the events have happened."""
        asked, causes = super().asked(outcomes, y, positive, None), tuple(causes_of(y))
        asked = asked._replace(causes=causes if len(causes) > 1 else ())
        seen, events = outcomes.y[:, 0], outcomes.y[:, 1] == 1
        if not events.any():
            return asked
        first, last, middle = seen[events].min(), seen.max(), np.median(seen[events])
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
        count = len(asked.causes) or 1
        no_risks, no_reference = (np.zeros((len(each.y), count)) for each in (tested, training))
        scored = scored or Scored(no_risks, no_reference)
        found = (censoring.timed_terms(t, scored, training, tested) for t in asked.times)
        return {measure: terms for each in found for measure, terms in each.items()}

    def unmeasured(self, tested: Outcomes, asked: Asked) -> list[str]:
        notes = [
            f"There is no AUC or Brier score at {time:.15g}: no held-out row was followed past it."
            for time in asked.times
            if not censoring.outliving(time, tested).any()
        ]
        if (sparse := censoring.sparse_start(tested)) is not None:
            notes.append(
                f"Hardly any rows had entered by the event at {sparse:.6g}, so the chances after "
                "it, and the measures at a time, are unsure. Start the follow-up later."
            )
        return notes

    def held_out_columns(
        self, scored: Scored, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> dict[str, np.ndarray]:
        columns = {"": scored.predictions[:, 0]}
        for time in asked.times:
            risks = censoring.risk_by(time, scored, training, tested)
            columns[_column(time, asked)] = risks if asked.causes else 1 - risks
        return columns

    def calibration(self, columns: pd.DataFrame, tested: Outcomes, asked: Asked) -> Calibration:
        time = asked.times[0]

        def observe(own: np.ndarray) -> float:
            observed = censoring.Observed.of(rows := tested.take(own))
            # Past the last row the curve is unknown, unless survival has reached 0.
            is_known = censoring.outliving(time, rows).any() or observed.survival(time) < 1e-9
            return float(observed.incidence(time)) if is_known else np.nan

        chances = columns[_column(time, asked)].to_numpy()
        if asked.causes:
            return Calibration(chances, observe, f"risk of {asked.causes[0]} by {time:.15g}")
        return Calibration(1 - chances, observe, f"risk of an event by {time:.15g}")

    def output_table(
        self, predictions: np.ndarray, names: Sequence[Hashable], side: np.ndarray | None
    ) -> pd.DataFrame:
        """`prediction` is for the event of interest, whatever competes with it."""
        table = super().output_table(predictions, names, side)
        return table.rename(columns={table.columns[0]: "prediction"})

    def outcome_names(self, y: PerRow) -> list[str]:
        return ["time", "event", "entry"][: np.shape(y)[1]]

    def outcome_columns(self, tested: Outcomes, asked: Asked) -> list[np.ndarray]:
        columns = super().outcome_columns(tested, asked)
        if asked.causes:
            columns[1] = np.array([CENSORED, *asked.causes], object)[columns[1].astype(int)]
        return columns

    def census(self, outcomes: Outcomes, asked: Asked) -> str:
        counts = np.bincount(outcomes.y[:, 1].astype(int), minlength=2 + len(asked.causes))[1:]
        if not asked.causes:
            return f"{counts[0]:,} events"
        rivals = [f"{cause}: {n:,}" for cause, n in zip(asked.causes[1:], counts[1:], strict=False)]
        return (
            f"{counts[0]:,} events ({asked.causes[0]}) and {counts[1:].sum():,} competing events "
            f"({', '.join(rivals) if rivals[1:] else asked.causes[1]})"
        )


def _column(time: float, asked: Asked) -> str:
    return f"_{'incidence' if asked.causes else 'survival'}_{time:.15g}"
