"""One fit on riboflavin: the compiled solver against the paper's Algorithm 1 in plain NumPy."""

import time
from pathlib import Path

import numpy as np
from problems import read_real

STRENGTH, GROUP_RATIO, RIDGE, UNITS = 0.1, 0.9, 0.01, 3
PATIENCE_SECONDS = 10


def race(data: Path, seed: int) -> dict[str, float]:
    """Both start from one network. Algorithm 1 runs until it reaches our objective."""
    from spinn_keras.families.numbers import Numbers
    from spinn_keras.search.policy import POLICY
    from spinn_keras.solver.network import empty_network, seed_dead_units
    from spinn_keras.solver.problem import Candidate, Problem
    from spinn_keras.solver.sample import Sample
    from spinn_keras.solver.working_set import WorkingSetSolver

    X, y = ((values - values.mean(0)) / values.std(0) for values in read_real("riboflavin", data))
    features = np.ascontiguousarray(X.T, np.float32)
    problem = Problem(
        features, y[None], np.ones(len(y)), Numbers(), (), np.ones(X.shape[1]), policy=POLICY
    )
    sample, candidate = Sample(problem), Candidate(GROUP_RATIO, RIDGE, (UNITS,))
    start = seed_dead_units(
        empty_network([UNITS], np.zeros(1)), "tanh", np.random.default_rng(seed), UNITS
    )
    times = []
    for _ in range(2):
        began = time.perf_counter()
        objective = WorkingSetSolver(sample, candidate).solve(start, STRENGTH).objective
        times.append(time.perf_counter() - began)
    weights = [np.zeros((X.shape[1], UNITS)), *(w.astype(float) for w in start.weights[1:])]
    near, plain = (
        min(_algorithm_1(X, y, weights, first_step, goal) for first_step in (1, 0.1))
        for goal in (1.01 * objective, objective)
    )
    return {"compiling": times[0], "compiled": times[1], "plain": plain, "plain, to 1%": near}


def _algorithm_1(
    X: np.ndarray, y: np.ndarray, weights: list[np.ndarray], first_step: float, goal: float
) -> float:
    """The seconds until the objective reaches `goal`, or until patience ends."""

    def evaluate(weights: list[np.ndarray]) -> tuple[float, np.ndarray, np.ndarray]:
        theta, bias, beta, offset = weights
        hidden = np.tanh(X @ theta + bias)
        errors = hidden @ beta + offset - y[:, None]
        lasso, group = np.abs(theta).sum(), np.linalg.norm(theta, axis=1).sum()
        penalty = STRENGTH * ((1 - GROUP_RATIO) * lasso + GROUP_RATIO * group)
        return np.mean(errors**2) + RIDGE * np.sum(beta**2) + penalty, hidden, errors

    began = time.perf_counter()
    value, hidden, errors = evaluate(weights)
    while value > goal and time.perf_counter() - began < PATIENCE_SECONDS:
        slopes = 2 * errors / len(y)
        back = slopes @ weights[2].T * (1 - hidden**2)
        upper = hidden.T @ slopes + 2 * RIDGE * weights[2]
        gradients, step = [X.T @ back, back.sum(0), upper, slopes.sum(0)], first_step
        while True:
            trial = [w - step * g for w, g in zip(weights, gradients, strict=True)]
            limit = step * STRENGTH * (1 - GROUP_RATIO)
            theta = trial[0] - trial[0].clip(-limit, limit)
            norms = np.linalg.norm(theta, axis=1, keepdims=True).clip(1e-300)
            trial[0] = theta * (1 - step * STRENGTH * GROUP_RATIO / norms).clip(0)
            moved = sum(np.sum((a - b) ** 2) for a, b in zip(trial, weights, strict=True))
            result = evaluate(trial)
            if result[0] <= value - 1e-4 * step * moved:
                break
            step /= 2
        weights, (value, hidden, errors) = trial, result
    return time.perf_counter() - began
