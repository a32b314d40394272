"""Select inputs in an ordinary Keras model, trained with Adam on minibatches."""

import keras
import numpy as np

from spinn_keras import ProximalCallback, SparseInputDense

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(1000, 50))
y = np.tanh(2 * x[:, 0]) + np.sin(x[:, 1]) - 0.5 * x[:, 2] + 0.1 * rng.normal(size=1000)

selector = SparseInputDense(10, activation="tanh", strength=0.05)
ridge = keras.regularizers.L2(0.01)
model = keras.Sequential(
    [keras.Input((50,)), selector, keras.layers.Dense(1, kernel_regularizer=ridge)]
)
model.compile(keras.optimizers.Adam(0.01), "mse")
history = model.fit(x, y, batch_size=64, epochs=20, callbacks=[ProximalCallback()], verbose=0)

print("Inputs in use after each epoch:", [int(n) for n in history.history["active_inputs"]])
print("Selected inputs:", selector.get_support(indices=True))
