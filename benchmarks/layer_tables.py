"""The layer in a plain Keras model, on the suite's real tables that have one output.

python benchmarks/layer_tables.py --data FOLDER
"""

from pathlib import Path
from typing import Any

import harness
import keras
import numpy as np
import suite
from sklearn.preprocessing import StandardScaler

from spinn_keras import ProximalOptimizer, SparseInputDense

LIMITS = {"The default": None, "`max_features=10`": 10}
METHODS = [*LIMITS, "`Dense`"]
UPDATES, BATCH = 600, 32


def network(method: str, n_inputs: int, is_number: bool) -> keras.Model:
    if method in LIMITS:
        first = SparseInputDense(32, "relu", max_features=LIMITS[method])
        optimizer = ProximalOptimizer("adam")
    else:
        first, optimizer = keras.layers.Dense(32, "relu"), "adam"
    last = keras.layers.Dense(1, None if is_number else "sigmoid")
    model = keras.Sequential([keras.Input((n_inputs,)), first, last])
    model.compile(optimizer, "mse" if is_number else "binary_crossentropy", steps_per_execution=8)
    return model


def measure(table: str, method: str, seed: int, data: Path) -> dict[str, Any]:
    """R² over all out-of-fold predictions, and the mean number of inputs."""
    keras.utils.clear_session()
    keras.utils.set_random_seed(seed)
    X, y = suite.read(table, data)
    is_number, errors, sizes = y.dtype.kind == "f", [], []
    for train, test in suite.folds_of(y, seed):
        x = StandardScaler().fit(X[train]).transform(X).clip(-6, 6).astype("float32")
        target = (y - y[train].mean()) / y[train].std() if is_number else y
        model = network(method, x.shape[1], is_number)
        epochs = int(UPDATES / np.ceil(len(train) / BATCH))
        model.fit(x[train], target[train], BATCH, epochs, verbose=0)
        errors += list((model(x[test]).numpy()[:, 0] - target[test]) ** 2 / target.var())
        sizes.append(model.layers[0].get_weights()[0].any(axis=1).sum())
    return {"score": float(1 - np.mean(errors)), "size": float(np.mean(sizes))}


def main() -> None:
    options = harness.make_parser(__doc__, seeds=1).parse_args()
    tables = suite.tables_in(options.data)
    tables = [it for it in tables if suite.kind_of(suite.read(it, options.data)[1]) == "one output"]
    jobs = harness.crossed(tables, METHODS, options.seeds)
    fits = harness.run(measure, jobs, options, "layer_tables")
    table = []
    for problem, own in [*fits.groupby("problem"), ("**Mean**", fits)]:
        means = own.groupby("method", sort=False)[["score", "size"]].mean()
        cells = {name: f"{score:.2f} ({size:,.0f})" for name, score, size in means.itertuples()}
        table.append({"Table": problem} | cells)
    harness.print_table(table)


if __name__ == "__main__":
    main()
