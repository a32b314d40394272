"""From a DataFrame with categories to a served model that asks only for what matters."""

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras.utils import FeatureSpace

from spinn_keras import ProximalCallback, SparseInputDense, export_selected, groups_of

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
table = pd.DataFrame(rng.normal(50, 10, (2000, 6)), columns=[f"assay_{n}" for n in range(6)])
table["site"] = rng.choice(["north", "east", "south", "west"], 2000)
table["batch"] = rng.choice([f"batch {n}" for n in range(30)], 2000)
y = np.abs(table["assay_3"] - 50) / 10 + (table["site"] == "north") + rng.normal(0, 0.2, 2000)

kinds = dict.fromkeys(table, "float_normalized")
space = FeatureSpace(kinds | dict.fromkeys(["site", "batch"], "string_categorical"))
columns = {name: table[name].to_numpy() for name in table}
space.adapt(tf.data.Dataset.from_tensor_slices(columns).batch(2000))

selector = SparseInputDense(32, "relu", groups=groups_of(space))
head = keras.Sequential([selector, keras.layers.Dense(1)])
head.compile(keras.optimizers.Adam(3e-3), "mse", steps_per_execution=25)
stopping = keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)
options = {"epochs": 40, "validation_split": 0.2, "callbacks": [ProximalCallback(), stopping]}
head.fit(space(columns), y, batch_size=64, verbose=0, **options)
print("Selected:", *selector.get_feature_names_out())

model = keras.Model(space.get_inputs(), head(space.get_encoded_features()))
export_selected(model, "serving/1")
served = tf.saved_model.load("serving/1")
print(
    "Served:", *served.selected({"assay_3": [60.0, 30.0], "site": ["north", "west"]})[:, 0].numpy()
)
