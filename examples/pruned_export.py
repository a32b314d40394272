"""A realistic model, from training to a file that reads only the selected columns.

The export needs the extra `onnx`, and the last step the package onnxruntime.
"""

import keras
import numpy as np
import onnxruntime
from keras import layers

from spinn_keras import ProximalOptimizer, SparseInputDense, prune

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
sensors = rng.normal(50, 10, size=(4000, 100)).astype("float32")
site = rng.integers(5, size=(4000, 1))
z = (sensors.T - 50) / 10
y = z[3] * z[17] + np.sin(2 * z[42]) + np.abs(z[99]) + 0.3 * site[:, 0] + rng.normal(0, 0.2, 4000)

inputs = {
    "sensors": keras.Input((100,), name="sensors"),
    "site": keras.Input((1,), dtype="int64", name="site"),
}
standardise = layers.Normalization()
standardise.adapt(sensors)
hidden = SparseInputDense(64, max_features=4)(standardise(inputs["sensors"]))
hidden = layers.Dropout(0.1)(layers.ReLU()(layers.BatchNormalization()(hidden)))
hidden = layers.Concatenate()([hidden, layers.Flatten()(layers.Embedding(5, 4)(inputs["site"]))])
model = keras.Model(inputs, layers.Dense(1)(layers.Dense(32, "relu")(hidden)))

schedule = keras.optimizers.schedules.CosineDecay(0.005, decay_steps=30 * 50)
model.compile(ProximalOptimizer(keras.optimizers.AdamW(schedule)), "mse", steps_per_execution=50)
model.fit({"sensors": sensors[:3200], "site": site[:3200]}, y[:3200], 64, epochs=30, verbose=0)

small, columns = prune(model)
small.export("small.onnx", format="onnx", verbose=False)
new_rows = {"sensors": sensors[3200:, columns], "site": site[3200:]}
(predictions,) = onnxruntime.InferenceSession("small.onnx").run(None, new_rows)
print("Columns:", columns)
print(f"Test MSE from the file: {np.mean((predictions[:, 0] - y[3200:]) ** 2):.3f}")
