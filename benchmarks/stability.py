"""Stability selection on simulations: what it finds, against its bound and its target rate.

python benchmarks/stability.py --jobs 1
"""

import warnings
from pathlib import Path

import harness
import numpy as np

ROWS, INPUTS, SUBSAMPLES = 200, 100, 50
PROBLEMS = ("Noise", "Independent", "Toeplitz 0.9", "Copies", "Proxies", "Interaction")
RULES = {"Threshold 0.75": {}, "Decoys at 20%": {"fdr": 0.2}}


def simulate(problem: str, seed: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The features, the response and the positions of the features that it depends on."""
    rng = np.random.default_rng(seed)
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


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    from spinn_keras import SpinnRegressor, stability_selection

    X, y, true = simulate(problem, seed)
    names = [f"x{j}" for j in true]
    with warnings.catch_warnings(action="ignore"):  # An empty model is right for noise.
        fit = SpinnRegressor(n_jobs=1, random_state=seed, verbose=False).fit(X, y)
    figures: dict[str, float] = {}
    for rule, settings in RULES.items():
        stable = stability_selection(fit, X, y, n_subsamples=SUBSAMPLES, **settings)
        clusters = [{name, *stable.stand_ins[name]} for name in stable.selected]
        false = sum(not cluster.intersection(names) for cluster in clusters)
        found = len(set().union(*clusters).intersection(names))
        own = {"real": found, "false": false, "bound": stable.bound}
        own["false share"] = false / max(len(clusters), 1)
        figures |= {f"{rule}: {name}": value for name, value in own.items()}
    return figures


def main() -> None:
    options = harness.make_parser(__doc__, seeds=10).parse_args()
    jobs = harness.crossed(PROBLEMS, ["default"], options.seeds)
    fits = harness.run(measure, jobs, options, "stability").drop(columns=["method", "seed"])
    table = fits.groupby("problem", sort=False).agg(harness.mean_and_error, 2)
    harness.print_table(table.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
