"""Train by line search, with no learning rate to choose, along a path of strengths."""

import keras
import numpy as np

from spinn_keras import GISTSequential, SparseInputDense

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(500, 50))
y = np.tanh(2 * x[:, 0]) + np.sin(x[:, 1]) - 0.5 * x[:, 2] + 0.1 * rng.normal(size=500)

selector = SparseInputDense(10, activation="tanh")
ridge = keras.regularizers.L2(0.01)
model = GISTSequential(
    [keras.Input((50,)), selector, keras.layers.Dense(1, kernel_regularizer=ridge)]
)
model.compile(loss="mse")

for strength in (0.01, 0.03, 0.1):
    selector.strength = strength
    history = model.fit(x, y, epochs=50, verbose=0)
    print(
        f"strength {strength}: {model.stop_reason}, objective {history.history['loss'][-1]:.4f}, "
        f"inputs {selector.get_support(indices=True)}"
    )
