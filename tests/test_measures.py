"""The measures at a time and the calibration slope, against independent oracles."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from scipy.optimize import root
from scipy.special import expit, logit

from spinn_keras import SpinnCox, analyse
from spinn_keras.analysis.measures import censoring, probabilities
from spinn_keras.analysis.measures.terms import Scored
from spinn_keras.families.outcomes import Outcomes


def tied_rows(seed, n=60):
    rng = np.random.default_rng(seed)
    y = np.column_stack([rng.integers(1, 7, n), rng.random(n) < 0.6]).astype(float)
    return y, rng.integers(1, 4, n), rng.normal(size=(n, 1))


def measured(time, y, weights, risks):
    rows = Outcomes(y, weights.astype(float))
    terms = censoring.timed_terms(time, Scored(risks, risks), rows, rows)
    return [above.sum() / below.sum() for above, below in terms.values()]


@pytest.mark.parametrize("seed", range(3))
def test_weights_count_as_repeated_rows(seed):
    y, weights, risks = tied_rows(seed)
    repeated = y.repeat(weights, axis=0), np.ones(weights.sum()), risks.repeat(weights, axis=0)
    assert measured(3, y, weights, risks) == pytest.approx(measured(3, *repeated))
    oracle = KaplanMeierFitter().fit(*y.T, weights=weights).predict([0, 2.5, 5])
    np.testing.assert_allclose(
        censoring.Observed.of(Outcomes(y, weights)).survival([0, 2.5, 5]), oracle
    )


@pytest.mark.parametrize("seed", range(3))
def test_an_event_precedes_a_censoring_at_its_time(seed):
    y, weights, risks = tied_rows(seed)
    # Only then do the weighted cases add up to the Kaplan–Meier risk, and all rows to 1.
    rows, scored = Outcomes(y, weights.astype(float)), Scored(0 * risks, 0 * risks)
    chance = 1 - censoring.risk_by(3, scored, rows, rows)[0]
    left = KaplanMeierFitter().fit(*y.T, weights=weights).predict(3)
    expected = (1 - left) * chance**2 + left * (1 - chance) ** 2
    assert measured(3, y, weights, 0 * risks)[1] == pytest.approx(expected)


def test_a_time_past_the_test_rows_has_no_figure_but_a_reason(quick, signal):
    X, times = signal[0], np.exp(-signal[1]) * 4
    y, short = np.c_[times, np.ones(90)], np.c_[times.clip(max=3), times < 3]
    model = SpinnCox(**quick, strength=0.1)
    result = analyse(model, X[:60], y[:60], test=(X[60:], short[60:]), times=[2, 8])
    names = [metric.name for metric in result.evaluation.metrics]
    assert names == ["Concordance", "AUC at 2", "Brier score at 2"]
    assert result.notes == (
        "There is no AUC or Brier score at 8: no held-out row was followed past it.",
    )


def test_the_calibration_slope_solves_the_likelihood_equations():
    rng = np.random.default_rng(0)
    chances, weights = rng.uniform(0.02, 0.98, 200), rng.uniform(0.5, 2, 200)
    design = np.stack([np.ones(200), logit(chances)])
    cases = rng.random(200) < expit(0.3 + 0.6 * design[1])
    line = root(lambda line: design @ (weights * (cases - expit(line @ design))), [0, 1]).x
    ((above, below),) = probabilities.slope_terms(chances, cases, weights).values()
    assert above.sum() / below.sum() == pytest.approx(line[1], rel=1e-6)
    for separated in (chances > 0.5, chances < 0.5):
        ((above, _),) = probabilities.slope_terms(chances, separated, weights).values()
        assert np.isnan(above).all()
