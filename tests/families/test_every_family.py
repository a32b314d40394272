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
    return float(family.row_losses(outputs, targets, shares).numpy() @ shares)


def null_of(family, targets, shares):
    return np.outer(family.null_outputs(targets, shares), np.ones(len(shares)))


def test_every_family_has_a_case_an_estimator_measures_and_words():
    tasks = {family.task for family, *_ in CASES.values()}
    for by_task in (FAMILIES, ESTIMATORS, MEASURES, AXIS_TITLES, WORDING):
        assert set(by_task) == tasks


@every_family
def test_residuals_are_the_slopes_of_the_loss_and_no_constant_does_better(case):
    family, targets, shares = encoded(case)
    null, residuals = null_of(family, targets, shares), family.residuals(targets, shares)
    step = 1e-5 * np.random.default_rng(1).normal(size=null.shape)
    rise, fall = (mean_loss(family, null + s, targets, shares) for s in (step, -step))
    assert (fall - rise) / 2 == pytest.approx(np.sum(residuals * shares * step), rel=1e-5)
    np.testing.assert_allclose(residuals @ shares, 0, atol=1e-9)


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
def test_the_loss_is_not_negative_and_padding_changes_nothing(case, size):
    family, targets, shares = encoded(case)
    n_outputs = len(null_of(family, targets, shares))
    outputs = size * np.random.default_rng(3).normal(size=(n_outputs, len(shares) + 9))
    padded = (outputs, np.pad(targets, ((0, 0), (0, 9))), np.pad(shares, (0, 9)))
    loss = mean_loss(family, *padded)
    assert loss >= 0
    assert loss == pytest.approx(mean_loss(family, outputs[:, :-9], targets, shares))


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
