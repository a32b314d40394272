"""The losses against the textbook's sums, lifelines and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.metrics import mean_poisson_deviance
from sksurv.metrics import concordance_index_censored

from spinn_keras.core.survival import concordance
from spinn_keras.families.counts import Counts
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.families.survival import Survival


def cohort(seed, n=60):
    rng = np.random.default_rng(seed)
    times, events = rng.integers(1, rng.integers(3, 30), n), rng.random(n) < 0.7
    strata = rng.integers(0, rng.integers(1, 8), n)
    return np.column_stack([times, events]).astype(float), strata, rng.normal(size=n)


def gain(ties, y, strata, risks, weights, dtype=np.float64):
    """The partial log-likelihood of `risks`, less that of equal ones."""
    targets, family = Survival(ties).encode(Outcomes(y, weights, strata))
    given = [each.astype(dtype) for each in (family.scaled(targets, weights).targets, weights)]
    null, fitted = (family.row_losses(r[None].astype(dtype), *given) for r in (0 * risks, risks))
    return float((null - fitted).numpy() @ weights)


def textbook(ties, y, strata, risks):
    total = 0.0
    for stratum, time in {(s, t) for s, (t, event) in zip(strata, y, strict=True) if event}:
        own = strata == stratum
        tied = own & (y[:, 0] == time) & (y[:, 1] == 1)
        at_risk, failing = np.exp(risks[own & (y[:, 0] >= time)]).sum(), np.exp(risks[tied]).sum()
        gone = np.arange(tied.sum()) / tied.sum() * (ties == "efron")
        total += risks[tied].sum() - np.log(at_risk - gone * failing).sum()
    return total


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("seed", range(6))
def test_the_partial_likelihood_is_the_textbook_s(ties, seed):
    y, strata, risks = cohort(seed)
    risks = risks * (1 + seed)
    expected = textbook(ties, y, strata, risks) - textbook(ties, y, strata, 0 * risks)
    assert gain(ties, y, strata, risks, np.ones(60)) == pytest.approx(expected, abs=1e-6)


def test_a_stratum_of_low_risks_is_not_lost_to_rounding():
    y, _, risks = cohort(0)
    strata = np.arange(60) % 2
    expected = gain("efron", y, strata, risks, np.ones(60))
    for level in (-30, 30):
        found = gain("efron", y, strata, risks + level * strata, np.ones(60), np.float32)
        assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.filterwarnings("ignore:It appears your weights")
def test_efron_s_ties_under_fractional_weights_follow_lifelines():
    y, strata, x = cohort(3)
    weights = np.random.default_rng(0).uniform(0.3, 2, 60)
    table = pd.DataFrame(
        {"t": y[:, 0], "e": y[:, 1], "x": x - y[:, 0] / 9, "s": strata, "w": weights}
    )
    oracle = CoxPHFitter().fit(table, "t", "e", strata="s", weights_col="w")
    found = gain("efron", y, strata, table.x.to_numpy() * oracle.params_.x, weights)
    assert 2 * found == pytest.approx(oracle.log_likelihood_ratio_test().test_statistic)


def test_concordance_pools_the_pairs_within_strata():
    y, _, risks = cohort(1)
    strata = np.arange(60) % 3
    right, wrong, equal = sum(
        np.array(concordance_index_censored(y[own, 1] > 0, y[own, 0], risks[own])[1:4])
        for own in (strata == each for each in range(3))
    )
    expected = (right + equal / 2) / (right + wrong + equal)
    assert concordance(*y.T, np.ones(60), risks, strata) == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0.2, 5, 1e7])
def test_the_poisson_loss_is_half_the_deviance_in_float32_too(rate):
    rng = np.random.default_rng(0)
    exposure, effects = rng.uniform(0.5, 2, 200), rng.normal(size=200)
    counts, weights = rng.poisson(rate * exposure * np.exp(effects)), np.ones(200)
    targets, family = Counts().encode(Outcomes(counts, weights, exposure))
    targets, mean, _ = family.scaled(targets, weights)
    outputs = effects[None] + np.log(rate) - mean
    found = family.row_losses(*map(np.float32, (outputs, targets, weights))).numpy().mean()
    expected = mean_poisson_deviance(counts, rate * exposure * np.exp(effects))
    assert 2 * found == pytest.approx(expected, rel=2e-3)
