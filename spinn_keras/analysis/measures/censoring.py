"""Measures of the predicted risk by a time, which allow for censoring, entry and other causes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.analysis.measures.probabilities import auc_terms
from spinn_keras.analysis.measures.terms import Measure, Scored, Terms
from spinn_keras.core.survival import at_risk, cumulative_hazards, entries, incidence
from spinn_keras.families.outcomes import Outcomes

# Among few rows, one event moves a curve far. That many come later tells a start from an end.
_FEW_AT_RISK, _MANY_AT_RISK = 5, 25


class Observed(NamedTuple):
    """The product-limit estimate of some rows.

    Attributes:
        masses: For each row with an event, its part of the fall in survival at its time.
    """

    outcomes: Outcomes
    masses: np.ndarray

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Observed":
        y, weights = outcomes.y, outcomes.weights
        times, ranks = np.unique(y[:, 0], return_inverse=True)
        failing, exposed = weights * (y[:, 1] > 0), at_risk(y, weights, times)[ranks]
        hazards = np.divide(failing, exposed, out=np.zeros(len(y)), where=failing > 0)
        left = np.append(1, (1 - np.bincount(ranks, hazards)).clip(0).cumprod())
        return cls(outcomes, left[ranks] * hazards)

    def survival(self, at: np.ndarray | float) -> np.ndarray:
        """Kaplan and Meier's share with no event of any cause, up to each time `at`."""
        return (1 - self._sum_up_to(at, self.masses)).clip(0)

    def incidence(self, at: np.ndarray | float) -> np.ndarray:
        """Aalen and Johansen's share with the event of interest."""
        return self._sum_up_to(at, self.masses * (self.outcomes.y[:, 1] == 1))

    def _sum_up_to(self, at: np.ndarray | float, masses: np.ndarray) -> np.ndarray:
        order = np.argsort(times := self.outcomes.y[:, 0])
        return np.append(0, masses[order].cumsum())[np.searchsorted(times[order], at, "right")]


def outliving(time: float, outcomes: Outcomes) -> np.ndarray:
    """The weights of the rows that are followed past `time`. With none, it cannot be judged."""
    return outcomes.weights * (entries(outcomes.y) <= time) * (outcomes.y[:, 0] > time)


def sparse_start(outcomes: Outcomes) -> float | None:
    """The time of the last event that came among few rows, before many others had entered."""
    y, counted = outcomes.y, outcomes.weights > 0
    times = np.unique(y[counted & (y[:, 1] > 0), 0])
    counts = at_risk(y, counted * 1.0, times)
    most_to_come = np.maximum.accumulate(counts[::-1])[::-1]
    sparse = times[(counts < _FEW_AT_RISK) & (most_to_come >= _MANY_AT_RISK)]
    return float(sparse[-1]) if len(sparse) else None


def risk_by(time: float, scored: Scored, training: Outcomes, tested: Outcomes) -> np.ndarray:
    """The predicted incidence, by the training rows' baseline: of the row's stratum, if any."""
    if scored.incidence_of:
        chances = scored.incidence_of(scored.predictions, [time], tested.side).iloc[:, 0]
        if chances.isna().any():
            fault = f"The training rows were not followed to {time:g}. Give earlier "
            raise ValueError(Advice(fault, Argument("times"), "."))
        return chances.to_numpy()
    risks = np.zeros(len(tested.y))
    trained, strata = (np.zeros(len(o.y)) if o.side is None else o.side for o in (training, tested))
    for label, own in pd.Series(strata).groupby(strata).indices.items():
        known = (trained == label) & (training.weights > 0)
        known = known if known.any() else training.weights > 0
        reference = np.nan_to_num(scored.reference[known])
        baseline = cumulative_hazards(training.y[known], training.weights[known], reference)
        # Once for equal predictions, which then tie exactly.
        distinct, places = np.unique(scored.predictions[own], axis=0, return_inverse=True)
        risks[own] = incidence(baseline, distinct, np.array([time]))[places.ravel(), 0]
    return risks


def timed_terms(time: float, scored: Scored, training: Outcomes, tested: Outcomes) -> Terms:
    """The cumulative AUC and the Brier score. A row with a competing cause is no case.

    A row whose state at `time` is known counts as the inverse of its chance to be under observation
    then. That is its part of the product-limit estimate: of these rows, since a test cohort has its
    own follow-up. Rows of which none outlives the time do not count.
    """
    observed, going_on = Observed.of(tested), outliving(time, tested)
    has_ended = tested.y[:, 0] <= time
    shares = observed.masses * has_ended + observed.survival(time) * going_on / (
        going_on.sum() or 1
    )
    weights = shares * tested.weights.sum() * going_on.any()
    cases, risks = has_ended & (tested.y[:, 1] == 1), risk_by(time, scored, training, tested)
    auc = Measure(f"AUC at {time:.15g}", of_pairs=True, is_share=True)
    brier = Measure(f"Brier score at {time:.15g}", higher_is_better=False, is_share=True)
    return {auc: auc_terms(risks, cases, weights), brier: (weights * (risks - cases) ** 2, weights)}
