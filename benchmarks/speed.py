"""Time and memory. Run it on a quiet machine: each fit has a new process and every core.

python benchmarks/speed.py --data FOLDER
"""

import importlib
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import harness
import methods
import numpy as np
import pandas as pd
from plain_algorithm import PATIENCE_SECONDS, race

RACES = ["riboflavin", "additive 500 50", "complex 500 50", "high-dimensional 500 1000"]
SIZES = ["500 1000", "5000 1000", "10000 50", "500 10000", "200 100000", "200 1000000"]
PARTS = ["lassonet", "algorithm", "sizes"]


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_measure_here, problem, method, seed, data).result()


def _measure_here(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    # Imports are left out of the time, and compilation is not.
    importlib.import_module("lassonet" if method == "LassoNet" else "spinn_keras.estimators.base")
    if method == "algorithm":
        return race(data, seed)
    if method == "sizes":
        return _fit_of_size(*map(int, problem.split()), seed)
    return methods.measure(problem, method, seed, data)


def _fit_of_size(n: int, p: int, seed: int) -> dict[str, float]:
    from spinn_keras import SpinnRegressor

    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p), np.float32)
    y = 2 * np.tanh(X[:, 0]) + X[:, 1] + X[:, 2] + 0.5 * rng.normal(size=n)
    began = time.perf_counter()
    support = SpinnRegressor(random_state=seed, verbose=0).fit(X, y).get_support()
    return {
        "Seconds": time.perf_counter() - began,
        "Data, GB": X.nbytes / 1e9,
        "Peak memory, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "True features of 3": int(support[:3].sum()),
        "False features": int(support[3:].sum()),
    }


def report_races(fits: pd.DataFrame) -> None:
    means = fits.groupby(["problem", "method"], sort=False).mean()
    table = []
    for problem in fits.problem[fits.method == "LassoNet"].unique():
        ours, theirs = means.loc[problem, "default"], means.loc[problem, "LassoNet"]
        table.append(
            {
                "Problem": problem,
                "Default, s": f"{ours.seconds:.1f}",
                "LassoNet, s": f"{theirs.seconds:.0f}",
                "Ratio": f"{theirs.seconds / ours.seconds:.1f}",
                "Default, MSE": f"{ours.error:.4f}",
                "LassoNet, MSE": f"{theirs.error:.4f}",
            }
        )
    harness.print_table(table)


def report_algorithm(times: pd.DataFrame) -> None:
    table = []
    for run in times.to_dict("records"):
        bound = "over " if run["plain"] >= PATIENCE_SECONDS else ""
        table.append(
            {
                "Seed": run["seed"],
                "Compiled, s": f"{run['compiled']:.3f}",
                "With compilation, s": f"{run['compiling']:.2f}",
                "Plain, s": f"{bound}{run['plain']:.2f}",
                "Ratio": f"{bound}{run['plain'] / run['compiled']:.0f}",
                "Plain to within 1%, s": f"{run['plain, to 1%']:.2f}",
            }
        )
    harness.print_table(table)


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=1)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    options = parser.parse_args()
    options.jobs = 1

    def run(problems: list[str], names: list[str], seeds: int = options.seeds) -> pd.DataFrame:
        return harness.run(measure, harness.crossed(problems, names, seeds), options, "speed")

    if "lassonet" in options.parts:
        report_races(run(RACES, ["default", "LassoNet"]))
    if "algorithm" in options.parts:
        report_algorithm(run(["riboflavin"], ["algorithm"], max(3, options.seeds)))
    if "sizes" in options.parts:
        sizes = run(SIZES, ["sizes"]).drop(columns=["method", "seed"])
        harness.print_table(sizes.rename(columns={"problem": "n, p"}).round(2).to_dict("records"))


if __name__ == "__main__":
    main()
