"""The layer in stock Keras models: which inputs it finds, how well it predicts, and its cost.

python benchmarks/layer.py --data FOLDER
"""

import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import harness
import keras
import numpy as np
import pandas as pd
from keras import layers
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from spinn_keras import ProximalOptimizer, SparseInputDense, fit_path

N_ROWS, N_INPUTS, N_TRUE, EPOCHS, BATCH = 4000, 200, 8, 40, 64
ARCHITECTURES = [
    "plain",
    "batch norm, dropout, embedding",
    "layer norm, residual",
    "batch norm, residual, dropout",
]
# Each is tried under the first and the last architecture in turn.
HARDER = ["correlated", "unscaled", "1,000 rows", "classes"]
MICE_SIZES = (10, 50)
TIMINGS = 2
PARTS = ["recovery", "harder", "mice", "time"]


def simulate(kind: str, seed: int) -> tuple[list[dict[str, Any]], np.ndarray]:
    """Training, validation and test data, and the true inputs."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS + 3000, N_INPUTS))
    for column in range(1, N_INPUTS) if kind == "correlated" else ():
        X[:, column] = 0.8 * X[:, column - 1] + 0.6 * X[:, column]
    true = rng.choice(N_INPUTS, N_TRUE, replace=False)
    z, site = X[:, true].T, rng.integers(10, size=(len(X), 1))
    y = np.sin(2 * z[0]) + z[1] * z[2] + np.abs(z[3]) + 0.5 * z[4] + np.tanh(2 * z[5])
    y += 0.4 * z[6] ** 2 - 0.4 * z[7] + 0.25 * rng.normal(size=len(X))
    if "embedding" in kind:
        y += 0.5 * rng.normal(size=10)[site[:, 0]]
    if kind == "unscaled":
        X = X * np.exp(rng.uniform(-1.2, 1.2, N_INPUTS)) + 0.5 * rng.normal(size=N_INPUTS)
    y = y > np.median(y) if kind == "classes" else y
    parts = [slice(3000, 4000 if kind == "1,000 rows" else None), slice(1000), slice(1000, 3000)]
    X, y = X.astype("float32"), y.astype("float32")
    return [{"x": [X[rows], site[rows]], "y": y[rows]} for rows in parts], np.sort(true)


def network(kind: str, first: keras.Layer, n_inputs: int) -> keras.Model:
    def block(values: Any) -> Any:
        if "norm" in kind:
            norm = layers.BatchNormalization if "batch" in kind else layers.LayerNormalization
            values = norm()(values)
        values = layers.Activation("gelu" if "layer" in kind else "relu")(values)
        return layers.Dropout(0.1)(values) if "dropout" in kind else values

    inputs = [keras.Input((n_inputs,)), keras.Input((1,), dtype="int64")]
    values = block(first(inputs[0]))
    if "embedding" in kind:
        site = layers.Flatten()(layers.Embedding(10, 4)(inputs[1]))
        values = layers.Concatenate()([values, site])
    values = block(layers.Dense(32)(values))
    if "residual" in kind:
        values = values + layers.Dense(32)(block(layers.Dense(32)(values)))
    return keras.Model(inputs if "embedding" in kind else inputs[:1], layers.Dense(1)(values))


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    keras.utils.clear_session()
    keras.utils.set_random_seed(seed)
    if problem == "mice":
        return _mice(method, seed, data)
    kind = problem if problem in ARCHITECTURES else ARCHITECTURES[-(seed % 2)]
    parts, true = simulate(problem, seed)
    columns = true if method == "oracle" else np.arange(N_INPUTS)
    for part in parts:
        part["x"] = [part["x"][0][:, columns], part["x"][1]][: 1 + ("embedding" in kind)]
    training, validation, test = parts
    if method == "time":
        return _time(kind, training)
    is_stock = method == "oracle"
    first = layers.Dense(64) if is_stock else SparseInputDense(64, max_features=N_TRUE)
    model = network(kind, first, len(columns))
    epochs = EPOCHS * N_ROWS // len(training["y"])
    # Half of the fits have a schedule, which tells the cut the length of training.
    rate = keras.optimizers.schedules.CosineDecay(3e-3, EPOCHS * N_ROWS // BATCH)
    optimizer = keras.optimizers.AdamW(rate if seed % 4 < 2 else 3e-3)
    loss = keras.losses.BinaryCrossentropy(from_logits=True) if problem == "classes" else "mse"
    optimizer = optimizer if is_stock else ProximalOptimizer(optimizer)
    model.compile(optimizer, loss, steps_per_execution=64)
    if method == "fit_path":
        fit_path(model, **training, validation_data=tuple(validation.values()), batch_size=BATCH)
    else:
        model.fit(**training, epochs=epochs, batch_size=BATCH, verbose=0)
    support = columns if is_stock else first.get_support(indices=True)
    return {
        "error": model.evaluate(**test, batch_size=2000, verbose=0),
        "true": len(np.intersect1d(support, true)),
        "false": len(np.setdiff1d(support, true)),
    }


class _Clock(keras.callbacks.Callback):
    """Times the epochs of one among several fits, which take turns so that drift hits all alike."""

    def __init__(self, floor: threading.Lock, next_round: threading.Barrier) -> None:
        super().__init__()
        self._floor, self._next_round = floor, next_round
        self.seconds: list[float] = []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._floor.release()
        self._next_round.wait(timeout=300)
        self._floor.acquire()
        self.seconds.append(-time.perf_counter())

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.seconds[-1] += time.perf_counter()


def _time(kind: str, training: dict[str, Any]) -> dict[str, float]:
    """`Dense`'s median epoch under Keras's defaults, and the median ratio of the others' to it."""
    firsts = {
        "Dense": (layers.Dense(64), None),
        "Another Dense": (layers.Dense(64), None),
        "During the cut": (SparseInputDense(64, max_features=N_TRUE), 10**6),
        "During the default's cut": (SparseInputDense(64), 10**6),
        "After the cut": (SparseInputDense(64, max_features=N_TRUE), 10),
        "With a strength": (SparseInputDense(64, strength=0.01), 10),
    }
    models = {name: network(kind, first, N_INPUTS) for name, (first, _) in firsts.items()}
    for name, (_, steps) in firsts.items():
        stock = keras.optimizers.AdamW(3e-3)
        models[name].compile(ProximalOptimizer(stock, steps) if steps else stock, "mse")
    floor, next_round = threading.Lock(), threading.Barrier(len(models))

    def timed(model: keras.Model) -> list[float]:
        clock = _Clock(floor, next_round)
        with floor:
            model.fit(**training, epochs=EPOCHS, batch_size=BATCH, callbacks=[clock], verbose=0)
        return clock.seconds

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(len(models)) as pool:
        epochs = pd.DataFrame(dict(zip(models, pool.map(timed, models.values()), strict=True)))
    return epochs.div(epochs["Dense"], axis=0).assign(Dense=epochs["Dense"]).median().to_dict()


def _mice(method: str, seed: int, data: Path) -> dict[str, float]:
    """The accuracy on the mice of fold `seed % 5`, with each number of features."""
    table = pd.read_csv(data / "mice_protein.csv.gz")
    X, mice = table.filter(regex="_N$"), table["mouse"]
    y = pd.factorize(table["class"], sort=True)[0]
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed // 5).split(X, y, mice)
    train, test = list(folds)[seed % 5]
    X = make_pipeline(SimpleImputer(), StandardScaler()).fit(X.iloc[train]).transform(X)
    X = X.astype("float32")
    fit = _lassonet if method == "LassoNet" else _selected
    predictions = zip(MICE_SIZES, fit(X[train], y[train], X[test], seed), strict=True)
    return {f"{size} features": float(np.mean(each == y[test])) for size, each in predictions}


def _selected(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    for size in MICE_SIZES:
        selector = SparseInputDense(X.shape[1], "relu", max_features=size)
        model = keras.Sequential([selector, layers.Dense(8, "softmax")])
        optimizer = ProximalOptimizer("adam")
        model.compile(optimizer, "sparse_categorical_crossentropy", steps_per_execution=32)
        model.fit(X, y, epochs=100, verbose=0)
        yield model.predict(X_test, verbose=0).argmax(axis=1)


def _lassonet(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """As in its paper: a path, and then a dense network of the same shape on the chosen inputs."""
    from lassonet import LassoNetClassifier

    settings = {
        "hidden_dims": (X.shape[1],),
        "random_state": seed,
        "torch_seed": seed,
        "verbose": 0,
    }
    path = LassoNetClassifier(**settings).path(X, y, return_state_dicts=False)
    for size in MICE_SIZES:
        kept = [step.selected.numpy() for step in path if step.selected.sum() >= size][-1]
        refit = LassoNetClassifier(**settings)
        refit.fit(X[:, kept], y, dense_only=True)
        yield refit.predict(X_test[:, kept])


def report_recovery(fits: pd.DataFrame) -> None:
    table = []
    for problem, own in [*fits.groupby("problem", sort=False), ("**All**", fits)]:
        of = dict(iter(own.set_index(["problem", "seed"]).groupby("method")))
        cut, row = of["max_features"], {"Model or data": problem}
        row["Exactly the true inputs"] = f"{sum(cut['true'] == N_TRUE)} of {len(cut)}"
        row["Error over the oracle's"] = f"{(cut.error / of['oracle'].error).mean():.2f}"
        if (path := of.get("fit_path")) is not None:
            found = (path["true"] == N_TRUE) & (path["false"] <= 2)
            row["`fit_path`: all, and at most 2 others"] = f"{found.sum()} of {len(path)}"
            row["Its error over the oracle's"] = f"{(path.error / of['oracle'].error).mean():.2f}"
        table.append(row)
    harness.print_table(table)


def main() -> None:
    parser = harness.make_parser(__doc__, seeds=10)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    options = parser.parse_args()

    def run(problems: list[str], methods: list[str], seeds: int = options.seeds) -> pd.DataFrame:
        return harness.run(measure, harness.crossed(problems, methods, seeds), options, "layer")

    if "recovery" in options.parts:
        report_recovery(run(ARCHITECTURES, ["max_features", "oracle", "fit_path"]))
    if "harder" in options.parts:
        report_recovery(run(HARDER, ["max_features", "oracle"]))
    if "mice" in options.parts:
        fits = run(["mice"], ["max_features", "LassoNet"]).drop(columns=["problem", "seed"])
        cells = fits.groupby("method").agg(harness.mean_and_error, 3)
        harness.print_table(cells.reset_index().to_dict("records"))
    if "time" in options.parts:
        options.jobs = 1
        fits = run(ARCHITECTURES, ["time"], TIMINGS).drop(columns=["method", "seed"])
        times = fits.groupby("problem", sort=False).mean()
        harness.print_table(times.round(2).reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
