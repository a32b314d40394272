"""How often the layer finds exactly the true features: in mixed tables, and among channels.

python benchmarks/layer_selection.py
"""

import contextlib
import functools
import io
from pathlib import Path
from typing import Any

import harness
import keras
import numpy as np
import tensorflow as tf
from keras import layers

from spinn_keras import ProximalCallback, SparseInputDense, groups_of

N_ROWS, EPOCHS, BATCH = 3000, 30, 64
TABLES, SEQUENCES = ["one-hot", "embeddings", "FeatureSpace"], ["LSTM", "Conv1D"]
# Tables whose numbers, target, model or optimizer are less kind. Each word names a change.
VARIANTS = [
    "embeddings, batch norm",
    "embeddings, batch norm, classes, RMSprop",
    "embeddings, min-max, prices",
    "one-hot, batch norm, min-max, SGD",
    "one-hot, raw, hundredths",
]
METHODS = ["max_features", "auto"]
N_STEPS, N_CHANNELS = 8, 30


def mixed_table(seed: int) -> tuple[dict[str, np.ndarray], np.ndarray, list[str]]:
    """Its columns, the target and the true features. A label's frequency is 1 / its rank."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(16, N_ROWS))
    for place in range(1, len(numbers)):
        numbers[place] = 0.6 * numbers[place - 1] + 0.8 * numbers[place]
    table = {f"number_{n}": values.astype("float32") for n, values in enumerate(numbers)}
    for n, share in enumerate([0.5, 0.1, 0.3, 0.03]):
        table[f"flag_{n}"] = (rng.random(N_ROWS) < share).astype("float32")
    chosen = [f"number_{n}" for n in rng.choice(len(numbers), 3, replace=False)]
    strong, weak, even = (table[name] for name in chosen)
    y = 0.7 * strong + 0.3 * weak + 0.5 * np.abs(even) + 0.8 * table["flag_1"]
    sizes = [3, rng.choice([10, 30, 100]), 5, 30, 100]
    for n, (size, effect) in enumerate(zip(sizes, [0.5, 0.6, 0, 0, 0], strict=True)):
        odds = 1 / np.arange(1, size + 1)
        table[f"category_{n}"] = labels = rng.choice(size, N_ROWS, p=odds / odds.sum())
        effects = rng.normal(size=size)[labels]
        y = y + effect * (effects - effects.mean()) / effects.std()
    true = [*chosen, "flag_1", "category_0", "category_1"]
    return table, y + 0.5 * rng.normal(size=N_ROWS), true


@functools.lru_cache(1)
def through_feature_space(seed: int) -> tuple[np.ndarray, list[str]]:
    """The encoded table and its groups. Adapting takes longer than a fit, so methods share it."""
    table = mixed_table(seed)[0]
    kinds = {"number": "float_normalized", "flag": "float", "category": "integer_categorical"}
    space = keras.utils.FeatureSpace({name: kinds[name.split("_")[0]] for name in table})
    with contextlib.redirect_stdout(io.StringIO()):  # Keras shows a bar for each feature.
        space.adapt(tf.data.Dataset.from_tensor_slices(table).batch(N_ROWS))
    return np.asarray(space(table)), groups_of(space)


def encoded(kind: str, seed: int) -> tuple[Any, Any, Any, list[str]]:
    """The model's data and inputs, the tensor that the layer reads, and its groups."""
    table = mixed_table(seed)[0]
    for place, (name, values) in enumerate(table.items()):
        if "number" in name and "min-max" in kind:
            table[name] = (values - values.min()) / np.ptp(values)
        elif "number" in name and "raw" in kind:
            table[name] = (values + place % 5) * 3.0 ** (place % 4)
    sizes = {name: int(values.max()) + 1 for name, values in table.items() if "category" in name}
    if kind == "FeatureSpace":
        x, groups = through_feature_space(seed)
    elif "one-hot" in kind:
        parts = {n: np.eye(sizes[n])[v] if n in sizes else v[:, None] for n, v in table.items()}
        x, groups = np.hstack(list(parts.values())), groups_of(parts)
    else:
        inputs = {n: keras.Input((1,), dtype=v.dtype.name, name=n) for n, v in table.items()}
        parts = inputs | {
            name: layers.Flatten()(layers.Embedding(size, 8)(inputs[name]))
            for name, size in sizes.items()
        }
        return table, inputs, layers.Concatenate()(list(parts.values())), groups_of(parts)
    return x, (inputs := keras.Input(x.shape[1:])), inputs, groups


def target(problem: str, y: np.ndarray) -> np.ndarray:
    if "classes" in problem:
        return (y > np.median(y)).astype("float32")
    if "prices" in problem:
        return 3e5 + 5e4 * y
    return y / 100 if "hundredths" in problem else y


def optimizer(problem: str) -> keras.Optimizer:
    if "SGD" in problem:
        return keras.optimizers.SGD(0.01, momentum=0.9)
    return keras.optimizers.RMSprop() if "RMSprop" in problem else keras.optimizers.Adam(3e-3)


def measure(problem: str, method: str, seed: int, _data: Path) -> dict[str, float]:
    keras.utils.clear_session()
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    if problem not in SEQUENCES:
        _, y, true = mixed_table(seed)
        x, inputs, values, groups = encoded(problem, seed)
        normalised = [layers.BatchNormalization(), layers.Dense(16, "relu")]
        above = normalised if "batch norm" in problem else []
    else:
        x, groups = rng.normal(size=(N_ROWS, N_STEPS, N_CHANNELS)).astype("float32"), None
        channels = rng.choice(N_CHANNELS, 3, replace=False)
        first, second, third = np.moveaxis(x[..., channels], -1, 0)
        y = first[:, -1] + np.abs(second).sum(1) / 2 - 3 + third[:, -3:].sum(1) / 2
        y, true = y + 0.3 * rng.normal(size=N_ROWS), [f"x{channel}" for channel in channels]
        inputs = values = keras.Input(x.shape[1:])
        convolution = [layers.Conv1D(16, 3, activation="relu"), layers.Flatten()]
        above = [layers.LSTM(16, unroll=True)] if problem == "LSTM" else convolution
    limit = len(true) if method == "max_features" else None
    selector = SparseInputDense(32, "relu", max_features=limit, groups=groups)
    for layer in [selector, *above, layers.Dense(1)]:
        values = layer(values)
    model = keras.Model(inputs, values)
    loss = keras.losses.BinaryCrossentropy(from_logits=True) if "classes" in problem else "mse"
    model.compile(optimizer(problem), loss, steps_per_execution=64)
    model.fit(x, target(problem, y), BATCH, EPOCHS, verbose=0, callbacks=[ProximalCallback()])
    found = set(selector.get_feature_names_out())
    return {"missed": len(set(true) - found), "false": len(found - set(true))}


def main() -> None:
    options = harness.make_parser(__doc__, seeds=10).parse_args()
    jobs = harness.crossed(TABLES + VARIANTS + SEQUENCES, METHODS, options.seeds)
    fits = harness.run(measure, jobs, options, "layer_selection")
    fits["exact"] = fits["missed"] + fits["false"] == 0
    table = []
    for problem, own in [*fits.groupby("problem", sort=False), ("**All**", fits)]:
        counts = {name: f"{it.sum()} of {len(it)}" for name, it in own.groupby("method")["exact"]}
        table.append({"Data": problem} | {name: counts.get(name, "") for name in METHODS})
    harness.print_table(table)


if __name__ == "__main__":
    main()
