"""Stability selection on simulations: what it finds, against its bound and its target rate.

python benchmarks/stability.py --jobs 1
"""

import warnings
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np

ROWS, INPUTS, SUBSAMPLES = 200, 100, 50
PROBLEMS = ("Noise", "Independent", "Toeplitz 0.9", "Copies", "Proxies", "Interaction")
RULES = {"Threshold 0.75": {}, "Rate 0.2": {"fdr": 0.2}}


class Design(NamedTuple):
    """Neighbours correlate by `chain`, and all features share `common` of their variance."""

    rows: int
    inputs: int
    real: int
    outcome: str = "numbers"
    chain: float = 0.0
    common: float = 0.0
    proxies: int = 0


FURTHER = {
    "Wide noise": Design(80, 1500, 0, chain=0.5, common=0.3),
    "Wide": Design(160, 1500, 3, chain=0.8, common=0.2),
    "Five proxies": Design(300, 200, 5, proxies=5),
    "Heavy tails": Design(250, 60, 3, "heavy tails", common=0.4, proxies=1),
    "Classes": Design(400, 150, 3, "classes", chain=0.7, proxies=2),
    "Survival": Design(300, 50, 3, "survival", common=0.2, proxies=2),
    "Counts": Design(250, 150, 5, "counts", chain=0.8),
}


def simulate(problem: str, seed: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The features, the response and the positions of the features that it depends on."""
    rng = np.random.default_rng(seed)
    if problem in FURTHER:
        return draw(FURTHER[problem], rng)
    X, noise = rng.normal(size=(ROWS, INPUTS)), rng.normal(size=ROWS)
    true = [10, 30, 50, 70]
    if problem == "Noise":
        return X, noise, []
    if problem == "Interaction":
        a, b, c, d = X[:, true].T
        return X, a * b + np.sin(2 * c) + np.abs(d) + 0.5 * noise, true
    if problem == "Toeplitz 0.9":
        for j in range(1, INPUTS):
            X[:, j] = 0.9 * X[:, j - 1] + np.sqrt(1 - 0.9**2) * X[:, j]
    signal = X[:, true].sum(axis=1) / 2
    if problem == "Copies":
        X[:, :3] = X[:, true[:1]] + 0.05 * X[:, :3]
    if problem == "Proxies":
        X[:, :3] = 0.8 * signal[:, None] + 0.6 * X[:, :3]
    return X, signal + noise, true


def draw(design: Design, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, list[int]]:
    n, X = design.rows, rng.normal(size=(design.rows, design.inputs))
    for j in range(1, design.inputs):
        X[:, j] = design.chain * X[:, j - 1] + np.sqrt(1 - design.chain**2) * X[:, j]
    X = np.sqrt(1 - design.common) * X + np.sqrt(design.common) * rng.normal(size=(n, 1))
    true = [design.inputs - 1 - design.inputs // 6 * j for j in range(design.real)]
    signal = X[:, true].sum(axis=1) / np.sqrt(max(design.real, 1))
    X[:, : design.proxies] = 0.7 * signal[:, None] + 0.7 * rng.normal(size=(n, design.proxies))
    times, ends = rng.exponential(np.exp(-signal)), rng.exponential(3, n)
    outcomes = {
        "numbers": signal + rng.normal(size=n),
        "heavy tails": signal + rng.standard_t(3, n) * np.exp(signal / 4) / 2,
        "classes": 2 * signal + rng.logistic(size=n) > 1,
        "survival": np.column_stack([np.minimum(times, ends), times < ends]),
        "counts": rng.poisson(np.exp(1 + signal / 2) * rng.gamma(10, 0.1, n)),
    }
    return X, outcomes[design.outcome], true


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    from spinn_keras import (
        SpinnClassifier,
        SpinnCox,
        SpinnPoisson,
        SpinnRegressor,
        stability_selection,
    )

    X, y, true = simulate(problem, seed)
    names = [f"x{j}" for j in true]
    kinds = {"classes": SpinnClassifier, "survival": SpinnCox, "counts": SpinnPoisson}
    kind = kinds.get(FURTHER[problem].outcome if problem in FURTHER else "", SpinnRegressor)
    with warnings.catch_warnings(action="ignore"):  # An empty model is right for noise.
        fit = kind(n_jobs=1, random_state=seed, verbose=False).fit(X, y)
    stable = stability_selection(fit, X, y, n_subsamples=SUBSAMPLES, **RULES[method])
    clusters = [{name, *stable.stand_ins[name]} for name in stable.selected]
    false = sum(not cluster.intersection(names) for cluster in clusters)
    return {
        "real": len(set().union(*clusters).intersection(names)),
        "false": false,
        "bound": stable.bound,
        "false share": false / max(len(clusters), 1),
    }


def main() -> None:
    options = harness.make_parser(__doc__, seeds=10).parse_args()
    jobs = harness.crossed([*PROBLEMS, *FURTHER], ["Rate 0.2"], options.seeds)
    jobs += harness.crossed(PROBLEMS, ["Threshold 0.75"], options.seeds)
    fits = harness.run(measure, jobs, options, "stability").drop(columns="seed")
    table = fits.groupby(["method", "problem"], sort=False).agg(harness.mean_and_error, 2)
    harness.print_table(table.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
