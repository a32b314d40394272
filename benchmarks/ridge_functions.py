"""The ridge functions of Ghorbani et al., on a dense and on a sparse direction.

python benchmarks/ridge_functions.py
"""

from pathlib import Path

import harness
import numpy as np

ROWS, HELD_OUT, INPUTS, UNITS, EPOCHS = 75_000, 10_000, 500, 100, 30
STRENGTHS = [0.003, 0.02]


def measure(problem: str, method: str, seed: int, data: Path) -> dict[str, float]:
    import keras

    from spinn_keras import ProximalCallback, SparseInputDense
    from spinn_keras.datasets import make_ridge_function

    function, n_informative, depth = map(int, problem.split())
    strength = float(method)
    X, y, *_ = make_ridge_function(
        ROWS + 2 * HELD_OUT,
        INPUTS,
        function=function,
        n_informative=n_informative,
        random_state=seed,
    )
    keras.utils.set_random_seed(seed)
    ridge = keras.regularizers.L2(1e-4)
    first = (
        SparseInputDense(UNITS, activation="relu", strength=strength, group_ratio=1.0)
        if strength
        else keras.layers.Dense(UNITS, "relu")
    )
    upper = [keras.layers.Dense(UNITS, "relu", kernel_regularizer=ridge) for _ in range(depth - 1)]
    output = keras.layers.Dense(1, kernel_regularizer=ridge)
    model = keras.Sequential([keras.Input((INPUTS,)), first, *upper, output])
    rate = keras.optimizers.schedules.CosineDecay(3e-3, EPOCHS * ROWS // 250)
    model.compile(keras.optimizers.Adam(rate), "mse", steps_per_execution=100)
    callbacks = [ProximalCallback()] if strength else []
    model.fit(X[:ROWS], y[:ROWS], batch_size=250, epochs=EPOCHS, callbacks=callbacks, verbose=0)
    squares = (model.predict(X, batch_size=5000, verbose=0)[:, 0] - y) ** 2
    parts = np.split(squares, [ROWS, ROWS + HELD_OUT])
    errors = zip(("training", "validation", "test"), parts, strict=True)
    inputs = first.get_support().sum() if strength else INPUTS
    return {name: float(part.mean()) for name, part in errors} | {"inputs": int(inputs)}


def main() -> None:
    options = harness.make_parser(__doc__, seeds=1).parse_args()
    jobs = []
    for n_informative, strengths in ((INPUTS, [0]), (5, [0, *STRENGTHS])):
        problems = [f"{phi} {n_informative} {depth}" for phi in (1, 2) for depth in (1, 2, 3)]
        jobs += harness.crossed(problems, map(str, strengths), options.seeds)
    fits = harness.run(measure, jobs, options, "ridge_functions")
    table = []
    for problem, rows in fits.groupby("problem", sort=False):
        plain, sparse = rows[rows.method == "0"], rows[rows.method != "0"]
        sparse = sparse.sort_values("validation").drop_duplicates("seed")
        table.append(
            dict(zip(("φ", "Inputs in θ", "Hidden layers"), problem.split(), strict=True))
            | {
                "Training MSE": harness.mean_and_error(plain.training, 3),
                "Test MSE": harness.mean_and_error(plain.test, 3),
                "Test MSE with the prox": harness.mean_and_error(sparse.test, 3),
                "Inputs kept": harness.mean_and_error(sparse.inputs, 0),
            }
        )
    harness.print_table(table)


if __name__ == "__main__":
    main()
