"""Which inputs a dense start begins with, and what the default finds through them."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from spinn_keras import SpinnClassifier, SpinnRegressor
from spinn_keras.families.numbers import Numbers
from spinn_keras.solver import evidence
from spinn_keras.solver import sample as sample_module
from spinn_keras.solver.evidence import evidence_of
from spinn_keras.solver.problem import BARRING_FACTOR, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import screen


def sample_of(X, y, factors=None, scales=("none", "rank"), **settings):
    """`X` has a row for each input."""
    factors = np.ones(X.shape[0]) if factors is None else factors
    features, weights = X.astype(np.float32), np.ones(len(y))
    return Sample(
        Problem(features, y[None], weights, Numbers(), (), factors, scales=scales, **settings)
    )


def leading(merits, count):
    return sorted(np.argsort(-merits)[:count])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_first_score_is_that_of_a_correlation(rng):
    X = rng.normal(size=(50, 200))
    y = X[7] + rng.normal(size=200)
    expected = np.sqrt(199) * np.corrcoef(X[7], y)[0, 1] - np.sqrt(2 * np.log(51))
    found = evidence_of(sample_of(X, y, scales=("none",))).added
    assert found[7] == pytest.approx(expected, rel=0.005)


def test_a_later_score_is_that_of_a_partial_correlation(rng):
    X = rng.normal(size=(50, 200))
    X[1] += X[0]
    y = 3 * X[0] - X[1] + rng.normal(size=200)
    left = [each - np.polyval(np.polyfit(X[0], each, 1), X[0]) for each in (X[1], y)]
    expected = -np.sqrt(198) * np.corrcoef(*left)[0, 1] - np.sqrt(2 * np.log(51))
    found = evidence_of(sample_of(X, y, scales=("none",))).added
    assert found[1] == pytest.approx(expected, rel=0.005)


def test_noise_seldom_beats_chance(rng):
    samples = (
        sample_of(np.exp(rng.normal(size=(300, 80))), rng.normal(size=80)) for _ in range(30)
    )
    leads = np.array([evidence_of(each).added for each in samples])
    assert (leads > 0).mean() < 0.01 and leads.max() < 1.5


def test_twins_add_nothing_but_count_overall(rng):
    X = rng.normal(size=(400, 200))
    X[:50] = X[0] + 0.1 * X[:50]
    found = evidence_of(sample_of(X, 2 * X[0] + X[60] ** 2 / 3 + rng.normal(size=200) / 3))
    assert leading(found.added, 2)[1] == 60 and (found.added[:50] > 1).sum() == 1
    assert leading(found.overall, 51) == [*range(50), 60]


def test_readings_of_one_factor_count_overall_by_their_products(rng):
    factor, X = rng.normal(size=250), rng.normal(size=(1000, 250))
    X[:30] = 0.6 * factor + 0.8 * X[:30]
    found = evidence_of(sample_of(X, np.square(factor) + rng.normal(size=250)))
    assert (found.overall[:30] > 0).sum() >= 28 and (found.added[:30] > 0).sum() < 20


def test_an_even_effect_shows_in_the_ranks_of_a_skewed_input(rng):
    logs = rng.normal(size=(500, 300))
    y = np.abs(logs[:2]).sum(axis=0) + rng.normal(size=300) / 3
    assert leading(evidence_of(sample_of(np.exp(3 * logs), y)).added, 2) == [0, 1]


@pytest.mark.parametrize("is_large", [False, True])
def test_a_switch_with_no_effect_of_its_own_is_found(rng, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(sample_module, "MOST_HELD_CELLS", 1)
    X = rng.normal(size=(3000, 300))
    X[0] = X[0] > 0
    y = (2 * X[0] - 1) * X[1] + rng.normal(size=300) / 3
    assert leading(evidence_of(sample_of(X, y)).added, 2) == [0, 1]


def test_a_kept_input_is_tried_with_every_other(rng):
    X = np.sign(rng.normal(size=(3000, 200)))
    y = X[5] * X[2000] + rng.normal(size=200)
    factors = (np.arange(3000) != 5).astype(float)
    assert leading(evidence_of(sample_of(X, y, factors)).added, 2) == [5, 2000]


def test_later_passes_read_only_the_best_of_a_huge_table(rng, monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_CELLS", 1)
    X = rng.normal(size=(500, 200))
    found = evidence_of(sample_of(X, X[300] + X[400] ** 2))
    assert np.isfinite(found.added).sum() == 128 and np.isfinite(found.overall).all()
    assert leading(found.added, 2) == [300, 400]


def test_sparse_inputs_have_the_evidence_of_dense_ones(rng):
    X = rng.poisson(0.3, (200, 150)) * rng.uniform(1, 2, (200, 150))
    y = X[0] * X[1] + X[2] + rng.normal(size=150) / 3
    dense, sparse = (evidence_of(sample_of(each, y)) for each in (X, csr_array(X)))
    np.testing.assert_allclose(dense, sparse, atol=0.01)


def test_a_barred_input_neither_counts_nor_hides_its_twin(rng):
    X = rng.normal(size=(100, 100))
    X[1], X[2] = X[0] + X[1] / 10, 1
    factors = np.where(np.arange(100) == 0, BARRING_FACTOR, 1)
    found = evidence_of(sample_of(X, X[0], factors)).added
    assert found.argmax() == 1 and found[0] == found[2] == -np.inf


def test_a_costly_input_does_not_hide_its_cheaper_twin(rng):
    X = rng.normal(size=(500, 200))
    X[1] = X[0] + X[1] / 5
    y = X[0] + rng.normal(size=200) / 2
    for factor, winner in ((1, 0), (5, 1)):
        factors = np.where(np.arange(500) == 0, factor, 1.0)
        assert evidence_of(sample_of(X, y, factors)).added.argmax() == winner


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_rows", [2, 3, 8, 64, 500])
@pytest.mark.parametrize("rounded", [np.positive, np.sign])
def test_an_exact_fit_leaves_its_input_in_the_lead(rng, n_rows, rounded):
    X = rounded(rng.normal(size=(5, n_rows)))
    X[0] = rounded(np.linspace(-1, 1.1, n_rows))
    inputs, sizes = screen(sample_of(X, X[0]), is_concave=True)
    assert inputs[0] == 0 and sizes[0] == pytest.approx(sizes.max())
    assert sizes @ sizes == pytest.approx(1)


def test_only_a_concave_start_favours_what_beats_chance(rng):
    X = rng.normal(size=(1000, 200))
    sample = sample_of(X, X[0] ** 2 + rng.normal(size=200))
    (few, sizes), (many, equal) = screen(sample, is_concave=True), screen(sample, is_concave=False)
    assert few[0] == many[0] == 0 and (len(few), len(many)) == (32, 128)
    assert sizes[0] > 2 * np.median(sizes) and np.ptp(equal) == 0


@pytest.mark.parametrize("common_scale", [False, True])
def test_a_product_is_found_among_rare_and_wide_columns(rng, common_scale):
    X = np.vstack([rng.normal(size=(2, 300)), 5 * rng.normal(size=(50, 300))])
    X = np.vstack([X, rng.random((200, 300)) < 0.02])
    sample = sample_of(X, X[0] * X[1], scales=("none",), common_scale=common_scale)
    assert {0, 1} <= set(leading(evidence_of(sample).added, 8))


def test_the_default_finds_the_marker_on_which_a_treatment_s_effect_turns(rng):
    X = rng.normal(size=(250, 1500))
    X[:, 0] = X[:, 0] > 0
    y = (2 * X[:, 0] - 1) * X[:, 1] + X[:, 2] + rng.normal(size=250) / 2
    fit = SpinnRegressor(cv=3, random_state=0).fit(X, y)
    assert fit.get_support(indices=True).tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", [5, 6])
def test_the_default_keeps_both_even_effects_on_a_rare_class(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 500))
    y = 1.25 * np.square(X[:, :2]).sum(axis=1) + rng.logistic(size=400) > 6
    support = SpinnClassifier(random_state=0).fit(X, y).get_support()
    assert support[:2].all() and support.sum() <= 3
