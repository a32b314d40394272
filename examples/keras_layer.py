"""Select inputs in an ordinary Keras model: first a given number, then as many as it takes."""

import keras
import numpy as np

from spinn_keras import ProximalOptimizer, SparseInputDense, fit_path

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(1000, 50))
y = np.tanh(2 * x[:, 0]) + np.sin(x[:, 1]) - 0.5 * x[:, 2] + 0.1 * rng.normal(size=1000)

selector = SparseInputDense(16, activation="tanh", max_features=5)
model = keras.Sequential([keras.Input((50,)), selector, keras.layers.Dense(1)])
model.compile(ProximalOptimizer(keras.optimizers.Adam(0.01)), "mse", steps_per_execution=32)
model.fit(x, y, epochs=40, verbose=0)
print("The best five inputs:", selector.get_support(indices=True))

path = fit_path(model, x, y, sizes=[4, 3, 2])
print(path.results)
print("The fewest that do as well:", path.features)
