"""A fitted network as a Keras model of stock layers, and as a SavedModel."""

import os

import keras
import numpy as np
import tensorflow as tf

from spinn_keras.folders import check_replaceable, replacing
from spinn_keras.predictor import Predictor


def keras_model(predictor: Predictor) -> keras.Model:
    """Picks the selected columns and applies `Dense` layers: nothing else can affect it."""
    kernels, biases = predictor.weights[::2], predictor.weights[1::2]
    columns = predictor.inputs.tolist()
    if not columns:
        # A layer needs an input, so the constant model reads one and gives it no weight.
        columns, kernels[0] = [0], np.zeros((1, len(biases[0])))
    features = keras.Input((predictor.n_inputs,), dtype="float64", name="features")
    values = keras.ops.take(features, columns, axis=1)
    for number, (kernel, bias) in enumerate(zip(kernels, biases, strict=True), start=1):
        name, activation = f"hidden_{number}", predictor.activation
        if number == len(kernels):
            name, activation = "prediction", "softmax" if predictor.classifies else "linear"
        layer = keras.layers.Dense(
            len(bias), activation, kernel_initializer="zeros", dtype="float64", name=name
        )
        values = layer(values)
        layer.set_weights([kernel, bias])
    return keras.Model(features, values, name="spinn")


def read_predictor(model: keras.Model, inputs: np.ndarray, dtype: str) -> Predictor:
    """The inverse of `keras_model`."""
    weights = model.get_weights()
    weights[0] = weights[0][: len(inputs)]
    activation = model.get_layer("hidden_1").get_config()["activation"]
    classifies = model.get_layer("prediction").get_config()["activation"] == "softmax"
    return Predictor(model.input_shape[1], inputs, weights, activation, classifies, dtype)


def saved_model(model: keras.Model, path: str | os.PathLike[str], dtype: str) -> None:
    """Writes `model` with the signatures `serve` and `serving_default`, in and out in `dtype`."""
    check_replaceable(path, ["saved_model.pb"], "SavedModel")

    def serve(features: tf.Tensor) -> tf.Tensor:
        return tf.cast(model(tf.cast(features, tf.float64)), dtype)

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve, [tf.TensorSpec(model.input_shape, dtype, "features")])
    with replacing(path) as folder:
        archive.write_out(str(folder), verbose=False)
