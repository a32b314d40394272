"""The solver against the optimality conditions, computed here in float64 on all the inputs."""

import numpy as np
import pytest

from spinn_keras.core.matrices import column_moments
from spinn_keras.families.classes import TwoClasses
from spinn_keras.families.numbers import Numbers
from spinn_keras.search.policy import POLICY
from spinn_keras.solver.network import Network, average, empty_network, seed_dead_units
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import screen
from spinn_keras.solver.strengths import schedule
from spinn_keras.solver.working_set import WorkingSetSolver

N, P = 90, 600


def make_problem(loss="squared_error", **settings):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(P, N)).astype(np.float32)
    y = np.tanh(2 * X[0]) + X[5] - 0.7 * X[400] + 0.3 * rng.normal(size=N)
    targets = (y if loss == "squared_error" else y > 0)[None].astype(float)
    family = Numbers() if loss == "squared_error" else TwoClasses()
    settings = {"factors": np.ones(P), "tol": 1e-7, "max_iter": 50_000, **settings}
    return Problem(X, targets, rng.uniform(0.5, 2, N), family, (), policy=POLICY, **settings)


def run(network, X, activation=np.tanh):
    values = X[network.inputs].T @ network.weights[0] + network.weights[1]
    for kernel, bias in zip(network.weights[2::2], network.weights[3::2], strict=True):
        values = activation(values) @ kernel + bias
    return values


def objective_and_gradients(problem, network, candidate, strength, groups):
    shares = problem.row_weights / problem.row_weights.sum()

    def standardised(rows):
        rows = rows - (rows @ shares)[:, None]
        return rows / np.sqrt(rows**2 @ shares)[:, None]

    X, y = standardised(problem.features.astype(float)), problem.targets[0]
    theta = np.zeros((P, len(network.weights[1])))
    theta[network.inputs] = network.weights[0]
    beta = network.weights[2][:, 0].astype(float)
    hidden = np.tanh(X.T @ theta + network.weights[1])
    out = hidden @ beta + network.weights[3]
    if problem.loss == "logistic":
        losses, slope = np.logaddexp(0, out) - y * out, 1 / (1 + np.exp(-out)) - y
    else:
        error = out - standardised(problem.targets)[0]
        losses, slope = error**2, 2 * error
    back = (shares * slope)[:, None] * beta * (1 - hidden**2)
    ratio, w = candidate.group_ratio, problem.factors
    penalty = (1 - ratio) * w @ np.abs(theta).sum(axis=1) + ratio * sum(
        w[g].mean() * np.sqrt(len(g)) * np.linalg.norm(theta[g]) for g in groups
    )
    value = shares @ losses + candidate.ridge * beta @ beta + strength * penalty
    others = [*back.sum(0), *(shares * slope @ hidden + 2 * candidate.ridge * beta), shares @ slope]
    return value, theta, X @ back, np.array(others)


@pytest.mark.parametrize(
    ("loss", "ratio", "grouped"),
    [
        ("squared_error", 1.0, False),
        ("squared_error", 0.5, False),
        ("squared_error", 0.0, False),
        ("logistic", 0.8, False),
        ("squared_error", 0.7, True),
    ],
)
def test_the_solution_is_stationary_for_the_full_problem(loss, ratio, grouped):
    factors = np.tile(np.random.default_rng(2).uniform(0.7, 1.4, P // 2), 2)
    factors[7] = 0
    ids = np.arange(P, dtype=np.int32)
    if grouped:
        ids[P // 2 :] = ids[: P // 2]
        ids[P // 2 + 7] = P // 2 + 7
    problem = make_problem(loss, factors=factors, group_ids=ids if grouped else None)
    groups = [np.flatnonzero(ids == each) for each in np.unique(ids)]
    strength = 0.15 if loss == "squared_error" else 0.06
    candidate = Candidate(ratio, 0.02, (8,), strengths=(strength,))
    path = Path(Sample(problem), candidate, np.random.default_rng(0))
    solution = [path.advance(each) for each, _ in schedule(Sample(problem), candidate)][-1]

    value, theta, gradient, others = objective_and_gradients(
        problem, solution.network, candidate, strength, groups
    )
    assert solution.converged
    assert solution.objective == pytest.approx(value, rel=1e-4)
    assert {5, 7} <= set(solution.network.inputs) and len(solution.network.inputs) < P / 3
    assert np.abs(others).max() < 0.02 * strength
    for g in groups:
        lasso = strength * (1 - ratio) * factors[g, None]
        group = strength * ratio * factors[g].mean() * np.sqrt(len(g))
        beyond = np.maximum(np.abs(gradient[g]) - lasso, 0)
        if theta[g].any():
            pull = lasso * np.sign(theta[g]) + group * theta[g] / np.linalg.norm(theta[g])
            gap = np.linalg.norm(np.where(theta[g] == 0, beyond, gradient[g] + pull))
        else:
            gap = np.linalg.norm(beyond) - group
        assert gap < 0.03 * strength


def test_more_steps_never_raise_the_objective():
    start = seed_dead_units(empty_network((8,), np.zeros(1)), "tanh", np.random.default_rng(0), 8)
    values = []
    for limit in (1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233):
        sample = Sample(make_problem(max_iter=limit))
        solver = WorkingSetSolver(sample, Candidate(0.9, 0.01, (8,)), np.arange(100))
        values.append(solver.solve(start, 0.1).objective)
    assert np.all(np.diff(values) <= 0) and values[-1] < 0.7 * values[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_revival_and_averaging_keep_the_predictions(seed, activation):
    rng = np.random.default_rng(seed)
    function = np.tanh if activation == "tanh" else lambda values: np.maximum(values, 0)
    X, networks = rng.normal(size=(12, 30)), []
    for _ in range(3):
        shapes = [w.shape for w in empty_network((4, 3, 5)[: seed % 3 + 1], np.zeros(2)).weights]
        weights = [rng.normal(size=shape).astype(np.float32) for shape in [(5, 4), *shapes[1:]]]
        weights[0][:, 1], weights[2][1] = 0, 0
        networks.append(Network(np.sort(rng.choice(12, 5, replace=False)), weights))
    outputs = [run(network, X, function) for network in networks]

    seed_dead_unitsd = seed_dead_units(networks[0], activation, rng, most=2)
    assert np.linalg.norm(seed_dead_unitsd.weights[2][1]) == pytest.approx(1)
    np.testing.assert_allclose(run(seed_dead_unitsd, X, function), outputs[0], atol=1e-4)
    np.testing.assert_allclose(run(average(networks), X, function), np.mean(outputs, 0), atol=1e-4)


def test_a_fold_is_standardised_and_screened_by_its_training_rows_alone():
    problem, spoiled = make_problem(), make_problem()
    spoiled.features[:, 60:] += 100
    spoiled.targets[:, 60:] *= -50
    clean, other = Sample(problem, np.arange(60)), Sample(spoiled, np.arange(60))
    np.testing.assert_array_equal(
        clean.columns(slice(None))[:, :60], other.columns(slice(None))[:, :60]
    )
    np.testing.assert_array_equal(clean.targets[:, :60], other.targets[:, :60])
    np.testing.assert_array_equal(screen(clean, 20), screen(other, 20))


def test_moments_match_numpy_and_a_constant_is_switched_off():
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(1e6, 3, (3, 40)), rng.integers(0, 3, 40).astype(float)
    columns[2, weights > 0] = 0.1
    means, scaling = column_moments(columns, weights)
    repeated = np.repeat(columns, weights.astype(int), axis=1)
    np.testing.assert_allclose(means, repeated.mean(axis=1))
    np.testing.assert_allclose(scaling, [*(1 / repeated[:2].std(axis=1)), 0])


@pytest.mark.parametrize("common_scale", [False, True])
def test_screening_finds_a_product_among_rare_and_wide_columns(common_scale):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(2, 300)), 5 * rng.normal(size=(50, 300))])
    X = np.vstack([X, rng.random((200, 300)) < 0.02]).astype(np.float32)
    y = (X[0] * X[1]).astype(float)[None]
    problem = Problem(
        X, y, np.ones(300), Numbers(), (), np.ones(252), None, common_scale, policy=POLICY
    )
    assert {0, 1} <= set(screen(Sample(problem), 8))


@pytest.mark.parametrize("ratio", [1.0, 0.9, 0.5, 0.0])
@pytest.mark.parametrize("unpenalised", [0, 1])
def test_a_path_on_wide_data_admits_the_one_true_input_first(ratio, unpenalised):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 200)).astype(np.float32)
    y = X[1700] + 0.5 * rng.normal(size=200)
    factors = (np.arange(3000) >= unpenalised).astype(float)
    sample = Sample(Problem(X, y[None], np.ones(200), Numbers(), (), factors, policy=POLICY))
    candidate = Candidate(ratio, 0.01, (8,))
    path = Path(sample, candidate, rng)
    for strength, _ in schedule(sample, candidate):
        entered = set(path.advance(strength).network.inputs) - set(range(unpenalised))
        if entered:
            break
    # The input's gradient at the constant fit is about 1.8, so it is due long before this.
    assert entered == {1700} and strength > 0.5
