"""What `analyse` reports, against the truth of simulations: its scores and gains.

python benchmarks/study.py
"""

import warnings
from pathlib import Path
from typing import Any

import harness
import numpy as np
from sklearn.metrics import roc_auc_score

import spinn_keras

ROWS, INPUTS, NEW_ROWS = 150, 20, 5000
# Two covariates, and then three markers.
SLOPES = np.array([0.6, 0.4, 0.8, -0.6, 0.4] + [0] * (INPUTS - 5))
# Nested folds of the default take too long for hundreds of runs.
LINEAR = {"hidden_units": (), "concavity": 0, "shrinkage": 0, "preprocess": "none"}
LINEAR |= {"strength": [0.1, 0.05, 0.025], "cv": 3, "n_restarts": 1, "selection": "best"}
TASKS = {"classes": "SpinnClassifier", "survival": "SpinnCox", "numbers": "SpinnRegressor"}
TASKS["curved"] = TASKS["numbers"]


def simulate(task: str, slopes: np.ndarray, n: int, rng: np.random.Generator) -> tuple[Any, Any]:
    X = rng.normal(size=(n, INPUTS))
    if task in ("numbers", "curved"):
        return X, X @ slopes + rng.normal(size=n) + (task == "curved") * X[:, 0] ** 2
    if task == "classes":
        return X, (X @ slopes + rng.logistic(size=n) > 0).astype(int)
    times, ends = rng.exponential(np.exp(-X @ slopes)), rng.exponential(2, n)
    return X, np.column_stack([np.minimum(times, ends), times <= ends])


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    task, _, markers = problem.partition(", ")
    slopes = SLOPES * (np.arange(INPUTS) < (2 if markers else INPUTS))
    rng = np.random.default_rng(seed)
    (X, y), new = (simulate(task, slopes, n, rng) for n in (ROWS, NEW_ROWS))
    settings, scoring = LINEAR, {"nested": 5}
    if method == "default, test rows":
        settings, scoring = {}, {"test": simulate(task, slopes, ROWS, rng)}
    estimator = getattr(spinn_keras, TASKS[task])(
        **settings, keep=[0, 1], n_jobs=1, random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):
        result = spinn_keras.analyse(
            estimator, X, y, metric="auc" if task == "classes" else None, **scoring
        )
    fit, headline = result.estimator, result.evaluation.metrics[0]
    is_binary = task == "classes"
    truth = roc_auc_score(new[1], fit.predict_proba(new[0])[:, 1]) if is_binary else fit.score(*new)
    figures = {"interval covers": headline.interval[0] <= truth <= headline.interval[1]}
    figures["gain called real"] = "markers add" in result.evaluation.verdict
    return {name: float(value) for name, value in figures.items()}


def main() -> None:
    options = harness.make_parser(__doc__, seeds=40).parse_args()
    real = ["classes", "survival"]
    useless = [f"{task}, useless markers" for task in real]
    others = ["numbers", "curved, useless markers"]
    jobs = harness.crossed(sorted(real + useless), ["linear, nested"], options.seeds)
    jobs += harness.crossed(real, ["default, test rows"], options.seeds)
    jobs += harness.crossed(others + useless, ["default, test rows"], options.seeds // 4)
    fits = harness.run(measure, jobs, options, "study").drop(columns="seed")
    groups = fits.groupby(["method", "problem"], sort=False)
    table = groups.mean().round(2).astype(object).fillna("").assign(runs=groups.size())
    harness.print_table(table.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
