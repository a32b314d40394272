"""Stability selection on simulations: its false selections against its bound.

python benchmarks/stability.py --jobs 1
"""

import warnings
from pathlib import Path

import harness
import numpy as np

ROWS, INPUTS, SUBSAMPLES = 200, 100, 50
PROBLEMS = ("Noise", "Independent", "Toeplitz 0.9", "Proxies", "Interaction")
THRESHOLDS = (0.75, 0.6)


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
    if problem == "Proxies":
        X[:, :3] = 0.8 * signal[:, None] + 0.6 * X[:, :3]
    return X, signal + noise, true


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float | str]:
    from spinn_keras import SpinnRegressor, stability_selection

    X, y, true = simulate(problem, seed)
    names = [f"x{j}" for j in true]
    with warnings.catch_warnings(action="ignore"):  # An empty model is right for noise.
        fit = SpinnRegressor(n_jobs=1, random_state=seed, verbose=False).fit(X, y)
    stable = stability_selection(fit, X, y, n_subsamples=SUBSAMPLES)
    figures = {"start": fit.best_params_["start"], "q": stable.n_per_subsample}
    lists = {"fit": fit.get_feature_names_out()}
    lists |= {each: stable.frequencies.index[stable.frequencies >= each] for each in THRESHOLDS}
    for label, chosen in lists.items():
        found = int(np.isin(chosen, names).sum())
        figures |= {f"true {label}": found, f"false {label}": len(chosen) - found}
    return figures


def main() -> None:
    options = harness.make_parser(__doc__, seeds=10).parse_args()
    jobs = harness.crossed(PROBLEMS, ["default"], options.seeds)
    fits = harness.run(measure, jobs, options, "stability")
    labels = {
        each: f"at {each}, bound {fits.q[0] ** 2 / ((2 * each - 1) * INPUTS):.2f}"
        for each in THRESHOLDS
    }
    table = []
    for problem, rows in fits.groupby("problem", sort=False):
        row = {"Problem": problem}
        for label, title in (labels | {"fit": "in the fit"}).items():
            row[f"False {title}"] = harness.mean_and_error(rows[f"false {label}"], 2)
            found = harness.mean_and_error(rows[f"true {label}"], 1)
            row[f"True {title.partition(',')[0]}"] = "" if problem == "Noise" else found
        table.append(row)
    harness.print_table(table)


if __name__ == "__main__":
    main()
