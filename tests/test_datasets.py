from math import cos, exp, sin

import numpy as np
import pytest

from spinn_keras import datasets

FORMULAS = {
    datasets.make_additive: lambda a, b, c, d, e, f: (
        sin(2 * a) + cos(5 * b) + c * c * c - sin(d) + e - f * f
    ),
    datasets.make_complex: lambda a, b, c, d, e, f: (
        sin(a * (a + b)) * cos(c + d * e) * sin(exp(e) + exp(f) - b)
    ),
    datasets.make_high_dimensional: lambda a, b, c, d, e, f: (
        min(a, b) * cos(1.5 * c + 2 * d) + exp(e + sin(d)) * b + sin(max(f, c)) * (e - a)
    ),
}


@pytest.mark.parametrize("make", FORMULAS)
def test_the_papers_functions_and_noise(make):
    X, y, truth, support = make(20_000, 8, random_state=0)
    np.testing.assert_allclose(truth[:50], [FORMULAS[make](*row[:6]) for row in X[:50]])
    assert np.sqrt(np.mean(truth**2)) / np.std(y - truth) == pytest.approx(2, rel=0.03)
    assert support.tolist() == [True] * 6 + [False] * 2
    np.testing.assert_array_equal(make(20_000, 8, random_state=0).y, y)


@pytest.mark.parametrize("make", FORMULAS)
def test_labels_follow_the_true_probability(make):
    _, y, truth, _ = make(20_000, 6, task="classification", random_state=0)
    for rows in (truth < 0.5, truth >= 0.5):
        assert rows.mean() > 0.3
        assert y[rows].mean() == pytest.approx(truth[rows].mean(), abs=0.015)


def test_only_the_first_ridge_function_has_a_linear_trace():
    for function, (least, most) in {1: (0.9, 1), 2: (0, 0.01)}.items():
        X, y, *_ = datasets.make_ridge_function(40_000, 100, function=function, random_state=0)
        assert np.mean(y**2) == pytest.approx(1, abs=0.06)
        assert least < 1 - np.linalg.lstsq(X, y)[1][0] / np.sum(y**2) < most


@pytest.mark.parametrize("wrong", [{"task": "ranking"}, {"n_features": 5}])
def test_a_bad_argument_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        datasets.make_complex(**wrong)
