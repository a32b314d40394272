"""What every family owes the solver and the measures. A new one only needs a line in `CASES`."""

import numpy as np
import pytest

from spinn_keras.analysis.measures import MEASURES
from spinn_keras.families import FAMILIES
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.families.survival import Survival
from spinn_keras.plots.wording import AXIS_TITLES
from spinn_keras.report.wording import WORDING
from spinn_keras.runs.estimator_names import ESTIMATORS

N = 30
RNG = np.random.default_rng(0)
TIMES = np.column_stack([RNG.integers(1, 6, N), RNG.random(N) < 0.7]).astype(float)
SITES = RNG.choice(["a", "b", "c"], N)
COMPETING = np.column_stack([TIMES[:, 0], TIMES[:, 1] * (1 + np.arange(N) % 3)])
LATE = np.column_stack([COMPETING, TIMES[:, 0] * (np.arange(N) % 4) // 4])
CASES = {
    "one number": (FAMILIES["regression"], RNG.normal(5, 2, N), None),
    "two numbers": (FAMILIES["regression"], RNG.normal(size=(N, 2)) * [1, 100], None),
    "two classes": (FAMILIES["classification"], np.arange(N) % 3 == 0, None),
    "three classes": (FAMILIES["classification"], np.arange(N) % 4 % 3, None),
    "counts": (FAMILIES["counts"], RNG.poisson(2, N), RNG.uniform(0.5, 3, N)),
    "breslow": (Survival(), TIMES, None),
    "efron": (Survival("efron"), TIMES, None),
    "strata": (Survival(), TIMES, SITES),
    "efron in strata": (Survival("efron"), TIMES, SITES),
    "competing risks": (Survival(), COMPETING, None),
    "late entry": (Survival(), np.column_stack([TIMES, LATE[:, 2]]), None),
    "all of survival": (Survival("efron"), LATE, SITES),
}
WEIGHTS = RNG.integers(0, 4, N).astype(float)
every_family = pytest.mark.parametrize("case", CASES)


def encoded(case, rows=slice(None), weights=WEIGHTS):
    family, y, side = CASES[case]
    targets, family = family.encode(
        Outcomes(y[rows], weights, None if side is None else side[rows])
    )
    used = weights > 0
    targets = family.scaled(targets[:, used], weights[used]).targets
    return family, targets, weights[used] / weights.sum()


def mean_loss(family, outputs, targets, shares):
    return family.loss(targets[None], shares[None]).value(outputs[None]).item()


def null_of(family, targets, shares):
    return np.outer(family.null_outputs(targets, shares), np.ones(len(shares)))


def test_every_family_has_a_case_an_estimator_measures_and_words():
    tasks = {family.task for family, *_ in CASES.values()}
    for by_task in (FAMILIES, ESTIMATORS, MEASURES, AXIS_TITLES, WORDING):
        assert set(by_task) - {"competing risks"} == tasks


@every_family
@pytest.mark.parametrize("size", [0, 1, 4])
def test_the_gradient_is_the_slope_of_the_loss(case, size):
    family, targets, shares = encoded(case)
    shape = null_of(family, targets, shares).shape
    outputs = size * np.random.default_rng(1).normal(size=shape)
    slopes = [
        mean_loss(family, outputs + step, targets, shares)
        - mean_loss(family, outputs - step, targets, shares)
        for step in 1e-4 * np.eye(outputs.size).reshape(-1, *shape)
    ]
    gradient = family.loss(targets[None], shares[None]).gradient(outputs[None])
    np.testing.assert_allclose(gradient.ravel(), np.divide(slopes, 2e-4), rtol=1e-4, atol=1e-6)


@every_family
def test_no_constant_does_better_than_the_null_outputs(case):
    family, targets, shares = encoded(case)
    null = null_of(family, targets, shares)
    gradient = family.loss(targets[None], shares[None]).gradient(null[None])
    np.testing.assert_allclose(gradient.sum(axis=2), 0, atol=1e-9)


@every_family
def test_a_batch_in_float32_is_its_members_on_their_own_rows(case):
    """As the folds of a search: each has all the rows, and a weight on some of them."""
    family, y, side = CASES[case]
    targets, family = family.encode(Outcomes(y, np.ones(N), side))
    weights = np.array([WEIGHTS, WEIGHTS[::-1], np.arange(N) % 5 > 0])
    scaled = np.float32([family.scaled(targets, own).targets for own in weights])
    shares = weights / weights.sum(axis=1, keepdims=True)
    n_outputs = len(family.null_outputs(scaled[0], shares[0]))
    outputs = np.random.default_rng(3).normal(size=(3, n_outputs, N))
    batch = family.loss(scaled, np.float32(shares))
    # A row that a fold does not train on may be predicted wildly.
    wild = np.float32(np.where(weights[:, None] > 0, outputs, 1000))
    values, gradients = batch.value(wild), batch.gradient(wild)
    assert gradients.dtype == np.float32
    for member, used in enumerate(weights > 0):
        _, own_targets, own_shares = encoded(case, weights=weights[member])
        alone, own = family.loss(own_targets[None], own_shares[None]), outputs[[member]][..., used]
        assert values[member] == pytest.approx(alone.value(own)[0], rel=1e-4)
        np.testing.assert_allclose(gradients[member][:, used], alone.gradient(own)[0], atol=1e-5)
        assert not gradients[member][:, ~used].any()


@every_family
def test_a_whole_weight_is_a_repeated_row(case):
    family, targets, shares = encoded(case)
    outputs = np.random.default_rng(2).normal(size=(len(null_of(family, targets, shares)), N))
    rows = np.repeat(np.arange(N), WEIGHTS.astype(int))
    _, *repeated = encoded(case, rows, np.ones(len(rows)))
    assert mean_loss(family, outputs[:, WEIGHTS > 0], targets, shares) == pytest.approx(
        mean_loss(family, outputs[:, rows], *repeated)
    )


@every_family
@pytest.mark.parametrize("size", [0.1, 3, 20])
def test_the_loss_is_finite_and_not_negative(case, size):
    family, targets, shares = encoded(case)
    outputs = size * np.random.default_rng(3).normal(size=null_of(family, targets, shares).shape)
    assert 0 <= mean_loss(family, outputs, targets, shares) < np.inf


@every_family
def test_the_link_turns_the_exported_constant_into_the_constant_that_is_measured(case):
    family, y, side = CASES[case]
    outcomes = Outcomes(y, np.ones(N), side)
    targets, variant = family.encode(outcomes)
    targets, mean, scale = variant.scaled(targets, np.ones(N))
    bias = variant.null_outputs(targets, np.full(N, 1 / N)) * scale + mean
    _, bias = variant.output_layer(np.zeros((0, len(bias))), bias, bias)
    predictions = family.link.inverse(np.tile(bias, (N, 1)))
    own, constant = (
        MEASURES[family.task].held_out_terms(each, outcomes, outcomes)
        for each in (predictions, None)
    )
    for measure in constant:
        np.testing.assert_allclose(own[measure], constant[measure], atol=1e-9)
