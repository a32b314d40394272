"""The solver against the optimality conditions, computed here in float64 on all the inputs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, logsumexp, softmax

from spinn_keras.core.matrices import column_moments
from spinn_keras.families.classes import Classes, TwoClasses
from spinn_keras.families.numbers import Numbers
from spinn_keras.solver.batches import DenseBatch, SparseBatch, batch_of
from spinn_keras.solver.network import Network, average, empty_network, seed_dead_units
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.screening import screen
from spinn_keras.solver.strengths import schedule
from spinn_keras.solver.working_set import Scope, Solver

N, P = 90, 600
BOTH = ("none", "rank")


def make_problem(loss="squared_error", **settings):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(P, N)).astype(np.float32)
    y = np.tanh(2 * X[0]) + X[5] - 0.7 * X[400] + 0.3 * rng.normal(size=N)
    # Skewed, so that their ranks are not much like them.
    X[::4] = np.exp(X[::4])
    targets, family = {
        "squared_error": (y[None], Numbers()),
        "logistic": (y[None] > 0, TwoClasses()),
        "multinomial": (np.eye(3)[:, np.digitize(y, [-0.6, 0.6])], Classes()),
    }[loss]
    settings = {"factors": np.ones(P), "tol": 1e-7, "max_iter": 50_000, **settings}
    return Problem(X, np.float64(targets), rng.uniform(0.5, 2, N), family, (), **settings)


def forward(network, copies, activation=np.tanh):
    """The outputs and each hidden layer, from `copies` of shape `(inputs, copies, rows)`."""
    theta, bias, *upper = (each.astype(np.float64) for each in network.weights)
    sums = np.einsum("icr,icu->ru", copies[network.inputs], theta)
    values, direct, layers = sums[:, : len(bias)] + bias, sums[:, len(bias) :], []
    for kernel, bias in zip(upper[::2], upper[1::2], strict=True):
        layers.append(activation(values))
        values = layers[-1] @ kernel + bias
    return (values + direct if direct.size else values), layers


def standardised(rows, shares):
    rows = rows - (rows @ shares)[:, None]
    return rows / np.sqrt(rows**2 @ shares)[:, None]


def loss_and_slopes(problem, outputs, shares):
    y = problem.targets.T
    if problem.loss == "logistic":
        return np.logaddexp(0, outputs) - y * outputs, expit(outputs) - y
    if problem.loss == "multinomial":
        return y * (logsumexp(outputs, 1, keepdims=True) - outputs), softmax(outputs, 1) - y
    errors = outputs - standardised(problem.targets, shares).T
    return errors**2, 2 * errors


def copies_of(sample):
    """The curves have tests of their own. Together an input's copies have its variance."""
    problem = sample.problem
    if not problem.has_ranks:
        return standardised(np.float64(problem.features), sample.shares)[:, None]
    return np.float64(sample.curves(np.arange(P))[1]) / np.sqrt(len(problem.scales))


def assert_stationary(sample, solution, candidate, strength):
    problem, network, shares = sample.problem, solution.network, sample.shares
    copies, kernels = copies_of(sample), [np.float64(each) for each in network.weights[2::2]]
    outputs, layers = forward(network, copies)
    np.testing.assert_allclose(solution.outputs, outputs.T, atol=1e-4)
    losses, of_outputs = (
        each * shares[:, None] for each in loss_and_slopes(problem, outputs, shares)
    )
    value = losses.sum() + candidate.ridge * sum(np.sum(kernel**2) for kernel in kernels)

    back, unpenalised = of_outputs, [of_outputs.sum(axis=0)]
    for kernel, units in zip(kernels[::-1], layers[::-1], strict=True):
        unpenalised.append(units.T @ back + 2 * candidate.ridge * kernel)
        back = back @ kernel.T * (1 - units**2)
        unpenalised.append(back.sum(axis=0))
    assert max(np.abs(each).max() for each in unpenalised) < 0.02 * strength
    gradient = copies @ (np.hstack([back, of_outputs]) if layers and candidate.direct else back)
    theta = np.zeros_like(gradient)
    theta[network.inputs] = network.weights[0]

    # How strongly each column of θ drives the outputs, for a concave penalty on one hidden layer.
    drives = np.ones(theta.shape[2])
    if layers:
        drives[: network.n_units] = np.linalg.norm(kernels[0], axis=1)
    ratio, sparsity = candidate.group_ratio, strength * (1 - candidate.shrinkage)
    ids = np.arange(P) if problem.group_ids is None else problem.group_ids
    for members in (np.flatnonzero(ids == each) for each in np.unique(ids)):
        own, factors = theta[members], problem.factors[members, None, None]
        ridge = (strength - sparsity) * factors.mean()
        factors = factors / (1 + candidate.concavity * np.linalg.norm(own * drives))
        lasso = sparsity * (1 - ratio) * factors
        group, norm = sparsity * ratio * factors.mean() * np.sqrt(len(members)), np.linalg.norm(own)
        value += np.sum(lasso * np.abs(own)) + group * norm + ridge / 2 * norm**2
        beyond = np.maximum(np.abs(gradient[members]) - lasso, 0)
        if norm:
            pull = lasso * np.sign(own) + group * own / norm + ridge * own
            gap = np.linalg.norm(np.where(own == 0, beyond, gradient[members] + pull))
        else:
            gap = np.linalg.norm(beyond) - group
        assert gap < 0.03 * strength, members
    assert solution.converged and solution.objective == pytest.approx(value, rel=1e-4)


def solved(samples, candidate, strength):
    """Comes down a path quickly, and solves exactly only at its end."""
    rough = replace(samples[0].problem, tol=1e-3)
    rough_samples = [Sample(rough, np.flatnonzero(sample.weights)) for sample in samples]
    path = Path(rough_samples, candidate, np.random.default_rng(0))
    for each, _ in schedule(samples[0], replace(candidate, strengths=(strength,))):
        starts = [solution.network for solution in path.advance(each)]
    return Solver(list(map(Scope, samples)), candidate).solve(starts, strength)


PAPER = Candidate(1.0, 0.02, (8,))
MODELS = {
    "the paper's": ("squared_error", {}, ("none",), False),
    "half lasso": ("squared_error", {"group_ratio": 0.5}, ("none",), False),
    "all lasso": ("squared_error", {"group_ratio": 0.0}, ("none",), False),
    "two classes": ("logistic", {"group_ratio": 0.8}, ("none",), False),
    "groups": ("squared_error", {"group_ratio": 0.7}, ("none",), True),
    "ranks": ("squared_error", {}, ("rank",), False),
    "direct": ("squared_error", {"direct": True}, BOTH, False),
    "shrinkage": ("squared_error", {"direct": True, "shrinkage": 0.4}, BOTH, False),
    "concave": ("squared_error", {"direct": True, "concavity": 2.0}, BOTH, True),
    "two layers": ("squared_error", {"hidden_units": (6, 4), "ridge": 0.005}, BOTH, False),
    "linear": ("logistic", {"hidden_units": (), "shrinkage": 0.5}, BOTH, True),
    "everything": (
        "multinomial",
        {"hidden_units": (6, 4), "direct": True, "shrinkage": 0.3, "group_ratio": 0.7},
        BOTH,
        True,
    ),
}


@pytest.mark.parametrize("model", MODELS)
def test_each_fold_of_a_batch_is_stationary_for_its_full_problem(model):
    loss, settings, scales, grouped = MODELS[model]
    factors = np.random.default_rng(2).uniform(0.7, 1.4, P)
    factors[7] = 0
    ids = np.arange(P, dtype=np.int32) % (P // 2)
    ids[P // 2 + 7] = P // 2 + 7
    problem = make_problem(loss, factors=factors, group_ids=ids if grouped else None, scales=scales)
    candidate = replace(PAPER, **settings)
    strength = (0.15 if loss == "squared_error" else 0.06) / (1 - candidate.shrinkage)
    samples = [Sample(problem), Sample(problem, np.arange(20, N))]
    for sample, solution in zip(samples, solved(samples, candidate, strength), strict=True):
        assert {5, 7} <= set(solution.network.inputs) and len(solution.network.inputs) < P / 3
        assert_stationary(sample, solution, candidate, strength)


@pytest.mark.parametrize("hidden_units", [(), (8,)])
def test_a_table_too_large_to_hold_all_its_copies_has_a_stationary_solution(
    hidden_units, monkeypatch
):
    monkeypatch.setattr("spinn_keras.solver.sample.MOST_HELD_CELLS", 1)
    sample = Sample(make_problem(scales=BOTH))
    candidate = replace(PAPER, hidden_units=hidden_units, direct=True, shrinkage=0.5)
    (solution,) = solved([sample], candidate, 0.15)
    assert_stationary(sample, solution, candidate, 0.15)


def test_copies_and_their_gradients_are_the_same_whether_held_or_not(monkeypatch):
    problem, inputs = make_problem(scales=BOTH), np.arange(0, P, 3)
    per_row = np.random.default_rng(0).normal(size=(2, N))
    expected = copies_of(Sample(problem))[inputs]
    for cells in (N * P, 1):
        monkeypatch.setattr("spinn_keras.solver.sample.MOST_HELD_CELLS", cells)
        sample = Sample(problem)
        np.testing.assert_allclose(sample.copies(inputs), expected, atol=1e-4)
        products = (expected @ per_row.T).reshape(len(inputs), -1)
        np.testing.assert_allclose(sample.gradients(per_row, inputs), products, atol=1e-3)


@pytest.mark.parametrize("scales", [("none",), BOTH])
def test_a_wide_batch_of_sparse_inputs_gives_the_products_of_the_dense_one(scales, monkeypatch):
    monkeypatch.setattr("spinn_keras.solver.sample.MOST_HELD_CELLS", 1)
    rng, problem = np.random.default_rng(0), make_problem(scales=scales)
    # From inputs with no value to inputs with no zero.
    is_gap = rng.random((P, N)) < 0.02
    values = problem.features * (rng.random((P, N)) < np.linspace(0, 1.1, P)[:, None]) * ~is_gap
    problem.factors[::7] = 0
    sets, rows = [np.arange(0, P, 2), np.arange(5), np.arange(0)], np.arange(60)
    dense, sparse = (
        batch_of([Sample(replace(problem, features=each, gaps=csr_array(is_gap)), rows)] * 3, sets)
        for each in (values, csr_array(values))
    )
    assert (type(dense), type(sparse)) == (DenseBatch, SparseBatch)
    kernels = np.float32(rng.normal(size=(3, len(scales) * P // 2, 4)))
    per_row = np.float32(rng.normal(size=(3, 4, N)))
    np.testing.assert_allclose(sparse.sums(kernels), dense.sums(kernels), atol=2e-3)
    np.testing.assert_allclose(sparse.products(per_row), dense.products(per_row), atol=2e-3)


def test_overestimated_inputs_neither_stall_a_solve_nor_crowd_out_a_true_one():
    class Overestimating(Scope):
        def check(self, *arguments):
            super().check(*arguments)
            self.pressure[100:300] = 0.81

    sample, lasso = Sample(make_problem()), Candidate(1, 0, (), direct=True)
    empty = empty_network((), True, 1, np.zeros(1))
    (exact,) = Solver([Scope(sample)], lasso).solve([empty], 0.7)
    (misled,) = Solver([Overestimating(sample)], lasso).solve([empty], 0.7)
    assert misled.converged and misled.iterations < 200
    assert misled.network.inputs.tolist() == exact.network.inputs.tolist() != []


def test_more_steps_never_raise_the_objective():
    empty = empty_network((8,), True, 1, np.zeros(1))
    start, values = seed_dead_units(empty, "tanh", np.random.default_rng(0), 8), []
    for limit in (1, 10, 20, 30, 50, 80, 130, 210):
        scope = Scope(Sample(make_problem(max_iter=limit)), np.arange(100))
        solver = Solver([scope], Candidate(0.9, 0.01, (8,), direct=True))
        values.append(solver.solve([start], 0.1)[0].objective)
    assert np.all(np.diff(values) <= 0) and values[-1] < 0.7 * values[0]


@pytest.mark.parametrize("hidden_units", [(), (4,), (4, 3), (4, 3, 5)])
@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_seeding_and_averaging_keep_the_predictions(hidden_units, direct, activation):
    rng = np.random.default_rng(0)
    function = np.tanh if activation == "tanh" else lambda values: np.maximum(values, 0)
    copies, networks = rng.normal(size=(12, 2, 30)), []
    theta, *upper = empty_network(hidden_units, direct, 2, np.zeros(2)).weights
    for _ in range(3):
        shapes = [(5, *theta.shape[1:]), *(each.shape for each in upper)]
        weights = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
        weights[0][..., 1] = 0
        networks.append(Network(np.sort(rng.choice(12, 5, replace=False)), weights))
    outputs = [forward(network, copies, function)[0] for network in networks]
    mean = forward(average(networks), copies, function)[0]
    np.testing.assert_allclose(mean, np.mean(outputs, 0), atol=1e-4)
    if hidden_units:
        seeded = seed_dead_units(networks[0], activation, rng, most=2)
        assert np.linalg.norm(seeded.weights[2][1]) == pytest.approx(1)
        np.testing.assert_allclose(forward(seeded, copies, function)[0], outputs[0], atol=1e-4)


def test_a_fold_is_standardised_and_screened_by_its_training_rows_alone():
    problem, spoiled = make_problem(scales=BOTH), make_problem(scales=BOTH)
    spoiled.features[:, 60:] += 100
    spoiled.targets[:, 60:] *= -50
    clean, other = Sample(problem, np.arange(60)), Sample(spoiled, np.arange(60))
    np.testing.assert_array_equal(
        clean.columns(slice(None))[:, :60], other.columns(slice(None))[:, :60]
    )
    np.testing.assert_array_equal(*(each.copies(np.arange(P))[..., :60] for each in (clean, other)))
    np.testing.assert_array_equal(clean.targets[:, :60], other.targets[:, :60])
    np.testing.assert_array_equal(screen(clean, True), screen(other, True))


def test_moments_match_numpy_and_a_constant_is_switched_off():
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(1e6, 3, (3, 40)), rng.integers(0, 3, 40).astype(float)
    columns[2, weights > 0] = 0.1
    means, scaling = column_moments(columns, weights)
    repeated = np.repeat(columns, weights.astype(int), axis=1)
    np.testing.assert_allclose(means, repeated.mean(axis=1))
    np.testing.assert_allclose(scaling, [*(1 / repeated[:2].std(axis=1)), 0])


@pytest.mark.parametrize("ratio", [1.0, 0.9, 0.5, 0.0])
@pytest.mark.parametrize("unpenalised", [0, 1])
def test_a_path_on_wide_data_admits_the_one_true_input_first(ratio, unpenalised):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 200)).astype(np.float32)
    y = X[1700] + 0.5 * rng.normal(size=200)
    factors = (np.arange(3000) >= unpenalised).astype(float)
    sample = Sample(Problem(X, y[None], np.ones(200), Numbers(), (), factors))
    candidate = Candidate(ratio, 0.01, (8,))
    path = Path([sample], candidate, rng)
    for strength, _ in schedule(sample, candidate):
        entered = set(path.advance(strength)[0].network.inputs) - set(range(unpenalised))
        if entered:
            break
    # The input's gradient at the constant fit is about 1.8, so it is due long before this.
    assert entered == {1700} and strength > 0.5
