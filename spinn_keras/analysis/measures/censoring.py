"""Measures of predicted survival at a given time, which allow for censoring."""

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.analysis.measures.probabilities import auc_terms
from spinn_keras.analysis.measures.terms import Measure, Scored, Terms
from spinn_keras.core.survival import cumulative_hazard
from spinn_keras.families.outcomes import Outcomes


def kaplan_meier(
    times: np.ndarray, events: np.ndarray, at: np.ndarray | float, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """The share of the rows with no event up to each time `at`."""
    distinct, failed, censored, later = _tallies(times, events, weights)
    return _product_limit(distinct, failed, censored + later, at)


def outlive(time: float, outcomes: Outcomes) -> bool:
    """Whether any of the rows is known to. If none is, they cannot judge a chance of it."""
    return bool(outcomes.weights[outcomes.y[:, 0] > time].any())


def _still_followed(outcomes: Outcomes, at: np.ndarray) -> np.ndarray:
    """The chance not to be censored up to each time `at`. At one time, the events come first."""
    distinct, _, censored, later = _tallies(outcomes.y[:, 0], outcomes.y[:, 1], outcomes.weights)
    return _product_limit(distinct, censored, later, at)


def _tallies(
    times: np.ndarray, events: np.ndarray, weights: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times, and the weight of the rows that fail, are censored and go on at each."""
    distinct, ranks = np.unique(times, return_inverse=True)
    failed, censored = (np.bincount(ranks, weights * own) for own in (events > 0, events == 0))
    later = np.append((failed + censored)[:0:-1].cumsum()[::-1], 0)
    return distinct, failed, censored, later


def _product_limit(
    times: np.ndarray, leaving: np.ndarray, staying: np.ndarray, at: np.ndarray | float
) -> np.ndarray:
    shares = np.divide(staying, leaving + staying, out=np.ones(len(times)), where=leaving > 0)
    return np.append(1, shares.cumprod())[np.searchsorted(times, at, side="right")]


def survival_at(time: float, scored: Scored, training: Outcomes, tested: Outcomes) -> np.ndarray:
    """By Breslow's baseline of the training rows: of the row's stratum, if they have it."""
    if scored.survival_of:
        chances = scored.survival_of(scored.predictions[:, 0], [time], tested.side).iloc[:, 0]
        if chances.isna().any():
            fault = f"The training rows were not followed to {time:g}. Give earlier "
            raise ValueError(Advice(fault, Argument("times"), "."))
        return chances.to_numpy()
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
    inverse of its chance to be followed that long. Rows of which none outlives it do not count."""
    times, events = tested.y.T
    cases, controls = (times <= time) & (events > 0), times > time
    # Of these rows, since a test cohort has its own follow-up. A case was seen until just before.
    followed = _still_followed(tested, np.where(cases, np.nextafter(times, -1), time))
    counted = tested.weights * outlive(time, tested)
    weights = np.divide(
        counted * (cases | controls), followed, out=np.zeros(len(times)), where=followed > 0
    )
    chances = survival_at(time, scored, training, tested)
    auc = Measure(f"AUC at {time:.15g}", of_pairs=True, is_share=True)
    brier = Measure(f"Brier score at {time:.15g}", higher_is_better=False, is_share=True)
    return {
        auc: auc_terms(-chances, cases, weights),
        brier: (weights * (chances - controls) ** 2, counted),
    }
