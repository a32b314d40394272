"""Time and memory. Run it on a quiet machine: each fit has a new process and every core.

python benchmarks/speed.py --data FOLDER --suite FOLDER
"""

import argparse
import importlib
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import harness
import methods
import numpy as np
import pandas as pd
import suite
from glmnet import cv_glmnet

RACES = ["riboflavin", "additive 500 50", "complex 500 50", "high-dimensional 500 1000"]
SIZES = ["500 1000", "5000 1000", "500 10000", "200 100000", "200 1000000", "2000 10", "20000 10"]
SURVIVAL_SIZES = ["2000 10", "20000 10"]
PARTS = ["glmnet", "lassonet", "sizes"]


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_measure_here, problem, method, seed, data).result()


def _measure_here(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    # Imports are left out of the time.
    importlib.import_module("lassonet" if method == "LassoNet" else "spinn_keras.estimators.base")
    if method in ("regression", "survival"):
        return _fit_of_size(*map(int, problem.split()), method, seed)
    return methods.measure(problem, method, seed, data)


def against_glmnet(table: str, _method: str, seed: int, data: Path) -> dict[str, float]:
    """The mean processor time of each, over the three training sets of a table."""
    (X, y), seconds = suite.read(table, data), []
    splits = suite.folds_of(y, seed)
    with warnings.catch_warnings(action="ignore"):
        suite.fit("default", X[:, :2], y, X[:, :2], seed)
        for train, test in splits:
            began = time.process_time()
            suite.fit("default", X[train], y[train], X[test], seed)
            ours = time.process_time() - began
            seconds.append([ours, cv_glmnet(X[train], y[train], X[test], seed).seconds])
    ours, theirs = np.mean(seconds, axis=0)
    return {"Default, s": ours, "cv.glmnet, s": theirs, "Ratio": ours / theirs}


def _fit_of_size(n: int, p: int, task: str, seed: int) -> dict[str, float]:
    from spinn_keras import SpinnCox, SpinnRegressor

    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p), np.float32)
    signal = 2 * np.tanh(X[:, 0]) + X[:, 1] + X[:, 2]
    kind, y = SpinnRegressor, signal + 0.5 * rng.normal(size=n)
    if task == "survival":
        times, ends = rng.exponential(np.exp(-signal)), rng.exponential(2, n)
        kind, y = SpinnCox, np.column_stack([np.minimum(times, ends), times <= ends])
    began = time.perf_counter()
    support = kind(random_state=seed, verbose=0).fit(X, y).get_support()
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


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=1)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--suite", type=Path, default=Path("suite"), help="the suite's tables")
    options = parser.parse_args()
    options.jobs = 1

    def run(problems: list[str], names: list[str]) -> pd.DataFrame:
        jobs = harness.crossed(problems, names, options.seeds)
        return harness.run(measure, jobs, options, "speed")

    if "glmnet" in options.parts:
        jobs = harness.crossed(suite.tables_in(options.suite), ["both"], options.seeds)
        on_suite = argparse.Namespace(**vars(options) | {"data": options.suite})
        times = harness.run(against_glmnet, jobs, on_suite, "speed").drop(
            columns=["method", "seed"]
        )
        times = times.groupby("problem").mean().rename_axis("Table")
        times.loc["**Median**"] = times.median()
        harness.print_table(times.round(2).reset_index().to_dict("records"))
    if "lassonet" in options.parts:
        report_races(run(RACES, ["default", "LassoNet"]))
    if "sizes" in options.parts:
        sizes = pd.concat([run(SIZES, ["regression"]), run(SURVIVAL_SIZES, ["survival"])])
        sizes = sizes.drop(columns="seed").rename(columns={"problem": "n, p", "method": "Outcome"})
        harness.print_table(sizes.round(2).to_dict("records"))


if __name__ == "__main__":
    main()
