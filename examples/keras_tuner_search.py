"""Tune your own Keras model with KerasTuner.

The same function and space run on Ray: `tune_model(build, x, y, search=RaySearch(space=space))`.
"""

import tempfile

import keras
import keras_tuner
import numpy as np

from spinn_keras import GISTSequential, SparseInputDense
from spinn_tuning import SpinnHyperModel

rng = np.random.default_rng(0)
x = rng.normal(size=(400, 20))
y = np.tanh(2 * x[:, 0]) + np.sin(x[:, 1]) + 0.1 * rng.normal(size=400)


def build(config: dict) -> keras.Model:
    selector = SparseInputDense(config["units"], activation="tanh", strength=config["strength"])
    output = keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(0.01))
    model = GISTSequential([keras.Input((20,)), selector, output])
    model.compile(loss="mse", tolerance=1e-3)
    return model


# With Ray installed, an entry may also be a range, such as `ray.tune.loguniform(0.02, 0.2)`.
space = {"strength": [0.05, 0.1, 0.2], "units": [4, 8]}
hypermodel = SpinnHyperModel(build, space)

with tempfile.TemporaryDirectory() as folder:
    # KerasTuner takes a seed of 0 to mean no seed.
    tuner = keras_tuner.RandomSearch(hypermodel, "val_loss", max_trials=3, seed=1, directory=folder)
    # Without a validation set, each trial is cross-validated.
    tuner.search(x, y, validation_split=0.25, verbose=0)
    best = tuner.get_best_models()[0]

print("Best config:", hypermodel.config(tuner.get_best_hyperparameters()[0]))
print("Selected inputs:", best.layers[0].get_support(indices=True))
