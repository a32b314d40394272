"""How often the intervals of `effects.csv`, and the bands of the curves, cover the truth.

python benchmarks/effects.py

The truth is an unpenalised fit on the listed features, in their true shapes, to many new rows.
"""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import harness
import numpy as np
import pandas as pd
from scipy.linalg import cholesky, toeplitz
from scipy.special import expit

import spinn_keras
from spinn_keras.analysis.effect_table import effect_table, estimates_of
from spinn_keras.analysis.effects import Effects
from spinn_keras.fitting.data import Data

ROWS, INPUTS, POPULATION = 150, 50, 30_000
COVARIATES = [0, 1]
SLOPES = {0: 0.6, 1: 0.4, 2: 0.8, 5: -0.6, 20: 0.4}
CURVES = {0: np.tanh, 1: np.square, 2: np.abs, 5: lambda x: np.sin(2 * x), 20: np.sign}
ESTIMATORS = {"numbers": "SpinnRegressor", "classes": "SpinnClassifier"}
ESTIMATORS |= {"counts": "SpinnPoisson", "survival": "SpinnCox"}
MEANS = {"classes": expit, "counts": np.exp}
PROBLEMS = [f"{task}, {kind}" for task in ESTIMATORS for kind in ("independent", "correlated")]
PROBLEMS.append("numbers, curved")


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray


def shaped(problem: str, column: int, values: np.ndarray) -> np.ndarray:
    return 2 * CURVES[column](values) if "curved" in problem and column in CURVES else values


def simulate(problem: str, n_rows: int, rng: np.random.Generator) -> Rows:
    correlation = 0.7 if "correlated" in problem else 0.0
    X = rng.normal(size=(n_rows, INPUTS)) @ cholesky(toeplitz(correlation ** np.arange(INPUTS)))
    score = sum(slope * shaped(problem, column, X[:, column]) for column, slope in SLOPES.items())
    if "numbers" in problem:
        return Rows(X, score + rng.normal(size=n_rows))
    if "classes" in problem:
        return Rows(X, (score + rng.logistic(size=n_rows) > 0).astype(int))
    if "counts" in problem:
        return Rows(X, rng.poisson(np.exp(score / 2)))
    times, ends = rng.exponential(np.exp(-score)), rng.exponential(2, n_rows)
    return Rows(X, np.column_stack([np.minimum(times, ends), times <= ends]))


def unpenalised(problem: str, rows: Rows, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The constant and the slopes by Newton's method, and their standard errors."""
    task, y = problem.partition(",")[0], rows.y
    design = np.column_stack(
        [np.ones(len(y)), *(shaped(problem, column, rows.X[:, column]) for column in columns)]
    )
    if task == "survival":
        order = np.argsort(-y[:, 0])
        design, y = design[order], y[order, 1]
    slopes = np.zeros(design.shape[1])
    for _ in range(7):
        means = MEANS.get(task, np.asarray)(design @ slopes)
        weights = {"classes": means * (1 - means), "counts": means}.get(task, np.ones(len(y)))
        between = np.zeros((1, len(slopes)))
        if task == "survival":
            at_risk = np.cumsum(hazards := np.exp(means))
            means = weights = hazards * np.cumsum((y / at_risk)[::-1])[::-1]
            between = (np.cumsum(hazards[:, None] * design, axis=0) / at_risk[:, None])[y > 0]
        covariance = np.linalg.pinv(design.T * weights @ design - between.T @ between, 1e-9)
        slopes = slopes + covariance @ design.T @ (y - means)
    noise = np.var(y - means, ddof=len(slopes)) if task == "numbers" else 1
    return slopes, np.sqrt(noise * np.diag(covariance).clip(0))


def fit(problem: str, rows: Rows, seed: int) -> Any:
    kind = getattr(spinn_keras, ESTIMATORS[problem.partition(",")[0]])
    with warnings.catch_warnings(action="ignore"):
        return kind(keep=COVARIATES, n_jobs=1, random_state=seed).fit(*rows)


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, Any]:
    rng, task = np.random.default_rng(seed), problem.partition(",")[0]
    rows, population = (simulate(problem, n_rows, rng) for n_rows in (ROWS, POPULATION))
    estimator = fit(problem, rows, seed)
    # What `analyse` does for the effects, without its outer folds and baselines.
    curves, output = Effects(estimator, rows.X), estimator.n_outputs_ - 1
    estimates = estimates_of(curves, [output], Data(*rows).outcomes(estimator.family), None)
    table = effect_table(curves, curves, estimates, [output])
    listed = table["feature"].str[1:].astype(int).tolist()
    (constant, *slopes), _ = unpenalised(problem, population, listed)
    errors = dict(zip(SLOPES, unpenalised(problem, rows, list(SLOPES))[1][1:], strict=True))
    # Only differences of log hazards have a meaning: a curve's level is that of the training rows.
    averaged = rows.X if task == "survival" else population.X[:3000]
    terms = np.array([shaped(problem, each, averaged[:, each]) for each in listed]).T * slopes
    scores = terms.sum(axis=1) + (-terms.sum(axis=1).mean() if task == "survival" else constant)
    features = []
    for place, (column, row) in enumerate(zip(listed, table.to_dict("records"), strict=True)):
        way = np.diff(shaped(problem, column, np.array([row["from"], row["to"]])))[0]
        low, high = (np.array if task == "numbers" else np.log)([row["low"], row["high"]])
        kind = "covariates" if column in COVARIATES else "real" if column in SLOPES else "false"
        found = {"kind": kind, "has interval": bool(low < high)}
        if band := estimates.curve(row["feature"], grid := curves.grid(row["feature"]), output):
            moved = (
                scores - terms[:, place] + slopes[place] * shaped(problem, column, grid)[:, None]
            )
            true = MEANS.get(task, np.asarray)(moved).mean(axis=1)
            found["band"] = float(np.mean((band.low <= true) & (true <= band.high)))
            found["covered"] = float(low <= slopes[place] * way <= high)
            # A false marker has no width of its own in the fit on the true features.
            error = errors.get(column, np.median(list(errors.values())))
            found["width"] = (high - low) / (2 * 1.96 * error * abs(way))
        features.append(found)
    return {"features": features}


def summary(problem: str, runs: pd.DataFrame) -> dict[str, Any]:
    features = pd.DataFrame(runs["features"].explode().tolist())
    kinds = features.groupby("kind")[["covered", "band"]].mean()
    kinds = kinds.reindex(["covariates", "real", "false"])
    row = {"problem": problem, "runs": len(runs)}
    row |= {kind: "{:.2f} ({:.2f})".format(*shares) for kind, shares in kinds.iterrows()}
    row["with an interval"] = f"{features['has interval'].mean():.2f}"
    widths = features["width"], features.loc[features["kind"] == "real", "width"]
    row["width (real)"] = "{:.2f} ({:.2f})".format(*(each.median() for each in widths))
    return row | ({"width (real)": ""} if "curved" in problem else {})


def main() -> None:
    options = harness.make_parser(__doc__, seeds=200).parse_args()
    jobs = harness.crossed(PROBLEMS, ["default"], options.seeds)
    runs = harness.run(measure, jobs, options, "effects").groupby("problem", sort=False)
    harness.print_table([summary(problem, own) for problem, own in runs])


if __name__ == "__main__":
    main()
