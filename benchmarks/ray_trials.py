"""Whether a Bayesian search of 100 trials on Ray gains over the default, on the suite's folds.

`--data` is the folder of `suite.py`. Each fit starts a Ray of its own, with one worker.
"""

import time
import warnings
from pathlib import Path
from typing import Any

import harness
import numpy as np
import suite

from spinn_keras import SpinnClassifier, SpinnRegressor
from spinn_tuning import RaySearch

TABLES = [
    *["alzheimer", "bloodbrain", "crohn", "eye", "gravier", "mdrr"],
    *["meats", "nugent", "permeability", "shipp", "solubility", "wheat"],
]
SEARCHES = {
    "default": None,
    "100 trials": RaySearch(address="local", method="bayesian", n_trials=100, n_workers=1),
}


def measure(table: str, method: str, fold: int, data: Path) -> dict[str, Any]:
    """One of the three folds of seed 0. The mean of their `score` is the suite's R²."""
    X, y = suite.read(table, data)
    folds = suite.folds_of(y, 0)
    (train, test), is_number = folds[fold], y.dtype.kind == "f"
    kind, began = SpinnRegressor if is_number else SpinnClassifier, time.time()
    with warnings.catch_warnings(action="ignore"):
        model = kind(search=SEARCHES[method], random_state=0, verbose=0).fit(X[train], y[train])
    predicted = model.predict(X[test]) if is_number else model.predict_proba(X[test])[:, 1]
    return {
        "score": 1 - np.sum((y[test] - predicted) ** 2) * len(folds) / len(y) / y.var(),
        "tuning loss": -model.best_score_,
        "size": int(model.get_support().sum()),
        "seconds": time.time() - began,
    }


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=3)
    parser.add_argument("--tables", nargs="+", default=TABLES, help="of one outcome each")
    options = parser.parse_args()
    jobs = harness.crossed(options.tables, SEARCHES, min(options.seeds, 3))
    results = harness.run(measure, jobs, options, "ray_trials")
    paired = results.pivot(index=["problem", "seed"], columns="method").dropna()
    print(paired.groupby("problem").mean().round(3).to_string())
    gains = paired["score", "100 trials"] - paired["score", "default"]
    print(f"Gain in R² over {len(gains)} folds: {harness.mean_and_error(gains, 3)}")


if __name__ == "__main__":
    main()
