"""Measures of predicted survival at a given time, which allow for censoring."""

import numpy as np
import pandas as pd
from scipy.stats import CensoredData, ecdf

from spinn_keras.analysis.measures.probabilities import auc_terms
from spinn_keras.analysis.measures.terms import Measure, Scored, Terms
from spinn_keras.core.survival import cumulative_hazard
from spinn_keras.families.outcomes import Outcomes

# A row counts at most as the inverse of this, however few were followed as long.
_LEAST_FOLLOWED = 0.02


def kaplan_meier(times: np.ndarray, events: np.ndarray, at: np.ndarray | float) -> np.ndarray:
    """The share of the rows with no event up to each time `at`."""
    if not events.any():
        return np.ones_like(at, float)
    return ecdf(CensoredData.right_censored(times, events == 0)).sf.evaluate(at)


def survival_at(time: float, scored: Scored, training: Outcomes, tested: Outcomes) -> np.ndarray:
    """By Breslow's baseline of the training rows: of the row's stratum, if they have it."""
    hazards = np.zeros(len(tested.y))
    trained, strata = (np.zeros(len(o.y)) if o.side is None else o.side for o in (training, tested))
    for label, own in pd.Series(strata).groupby(strata).indices.items():
        known = (trained == label) & (training.weights > 0)
        known = known if known.any() else training.weights > 0
        (seen, events), weights = training.y[known].T, training.weights[known]
        risks = np.nan_to_num(scored.reference[known, 0]).clip(max=500)
        times, baseline = cumulative_hazard(seen, events, weights, risks)
        hazards[own] = np.append(0, baseline)[np.searchsorted(times, time, side="right")]
    return np.exp(-hazards * np.exp(np.minimum(scored.predictions[:, 0], 500)))


def timed_terms(time: float, scored: Scored, training: Outcomes, tested: Outcomes) -> Terms:
    """The cumulative AUC and the Brier score. A row whose state at `time` is known counts as the
    inverse of its chance to be followed that long."""
    times, events = tested.y.T
    cases, controls = (times <= time) & (events > 0), times > time
    # Of these rows, since a test cohort has its own follow-up. A case was seen until just before.
    followed = kaplan_meier(times, 1 - events, np.where(cases, np.nextafter(times, -1), time))
    weights = tested.weights * (cases | controls) / np.maximum(followed, _LEAST_FOLLOWED)
    chances = survival_at(time, scored, training, tested)
    auc = Measure(f"AUC at {time:.15g}", of_pairs=True, is_share=True)
    brier = Measure(f"Brier score at {time:.15g}", higher_is_better=False, is_share=True)
    return {
        auc: auc_terms(-chances, cases, weights),
        brier: (weights * (chances - controls) ** 2, tested.weights),
    }
