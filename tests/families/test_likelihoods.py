"""The losses against the textbook's sums, lifelines and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error
from sksurv.metrics import concordance_index_censored

from spinn_keras.core.losses import Logistic, Multinomial, SquaredError
from spinn_keras.core.survival import concordance, concordant_pairs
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
    loss = family.loss(dtype([family.scaled(targets, weights).targets]), dtype([weights]))
    null, fitted = (loss.value(dtype([[each]])).item() for each in (0 * risks, risks))
    return null - fitted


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
    assert concordance(y, np.ones(60), risks, strata) == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0.2, 5, 1e7])
def test_the_poisson_loss_is_half_the_deviance_in_float32_too(rate):
    rng = np.random.default_rng(0)
    exposure, effects = rng.uniform(0.5, 2, 200), rng.normal(size=200)
    counts, weights = rng.poisson(rate * exposure * np.exp(effects)), np.ones(200)
    targets, family = Counts().encode(Outcomes(counts, weights, exposure))
    targets, mean, _ = family.scaled(targets, weights)
    outputs = effects[None] + np.log(rate) - mean
    loss = family.loss(np.float32([targets]), np.float32([weights / 200]))
    found = loss.value(np.float32([outputs])).item()
    expected = mean_poisson_deviance(counts, rate * exposure * np.exp(effects))
    assert 2 * found == pytest.approx(expected, rel=2e-3)


def test_the_other_losses_are_scikit_learn_s():
    rng = np.random.default_rng(0)
    outputs, responses = 3 * rng.normal(size=(2, 1, 3, 50))
    labels, shares = rng.integers(3, size=50), rng.dirichlet(np.ones(50), 1)
    indicators, weights = np.eye(3)[None, :, labels], {"sample_weight": shares[0]}
    assert SquaredError(responses, shares).value(outputs).item() == pytest.approx(
        mean_squared_error(responses[0].T, outputs[0].T, **weights)
    )
    assert Logistic(indicators[:, :1], shares).value(outputs[:, :1]).item() == pytest.approx(
        log_loss(labels == 0, expit(outputs[0, 0]), **weights)
    )
    assert Multinomial(indicators, shares).value(outputs).item() == pytest.approx(
        log_loss(labels, softmax(outputs[0].T, axis=1), **weights)
    )


def test_a_sure_and_wrong_class_costs_its_log_odds():
    outputs, shares = np.float32([[[1000], [0]]]), np.float32([[1]])
    assert Logistic(np.float32([[[0]]]), shares).value(outputs[:, :1]) == 1000
    assert Multinomial(np.float32([[[0], [1]]]), shares).value(outputs) == 1000


@pytest.mark.parametrize("n", [1, 2, 3, 17, 64, 90])
@pytest.mark.parametrize("n_values", [1, 4, 1000])
@pytest.mark.parametrize("n_strata", [None, 3, 20])
def test_concordant_pairs_are_those_of_a_double_loop(n, n_values, n_strata):
    rng = np.random.default_rng([n, n_values])
    times, risks = rng.integers(n_values, size=(2, n)) / 7
    events, weights = 1.0 * (rng.random(n) < 0.6), rng.uniform(-0.5, 2, n).clip(0)
    strata = rng.integers(n_strata or 1, size=n).astype(str)
    expected = np.zeros((2, n))
    for first, other in np.ndindex(n, n):
        outlives = times[other] > times[first] or (
            times[other] == times[first] and not events[other]
        )
        if events[first] and outlives and strata[first] == strata[other]:
            credit = (np.sign(risks[first] - risks[other]) + 1) / 2
            expected[:, [first, other]] += weights[first] * weights[other] * np.c_[[credit, 1]]
    found = concordant_pairs(np.column_stack([times, events]), weights, risks, n_strata and strata)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_few_events_lower_the_bar_of_chance():
    family, rows = Survival(), np.ones(1000)
    targets = np.array([np.arange(1000), np.arange(1000) % 50 == 0])
    assert family.chance_share(targets, rows) == pytest.approx(np.log(20) / 1000)
