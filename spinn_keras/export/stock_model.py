"""A fitted network as a Keras model of stock layers."""

import os
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from spinn_keras._utils.folders import check_replaceable, replacing
from spinn_keras.export.predictor import Predictor


def input_columns(predictor: Predictor) -> dict[str, np.ndarray]:
    """The table's columns that each input of a model holds: the numeric and the categorical."""
    categorical = np.array(sorted(predictor.levels), dtype=np.intp)
    numeric = np.delete(np.arange(predictor.n_inputs), categorical)
    inputs = {"features": numeric, "categories": categorical}
    return {name: columns for name, columns in inputs.items() if len(columns)}


def keras_model(predictor: Predictor) -> keras.Model:
    """Picks the selected columns, fills their gaps and applies `Dense` layers.

    With categorical columns its input is a dict, as `input_columns` describes.
    """
    inputs, parts, unused, n_rows = {}, [], [], 0
    means = np.full(len(predictor.inputs), np.nan) if predictor.means is None else predictor.means
    for name, columns in input_columns(predictor).items():
        dtype = "float64" if name == "features" else "string"
        table = inputs[name] = keras.Input((len(columns),), dtype=dtype, name=name)
        places = np.flatnonzero(np.isin(columns, predictor.inputs)).tolist()
        # Every input must be connected, so an unused one is read and given no weight.
        if not places:
            is_numeric = name == "features"
            zero = np.zeros(1)
            unused.append(
                _filled(table, [0], zero) if is_numeric else _one_hot(table, 0, ["-"], zero)
            )
        elif name == "features":
            parts.append(_filled(table, places, means[: len(places)]))
            n_rows = len(places)
        else:
            for place in places:
                labels = list(predictor.levels[columns[place]])
                parts.append(_one_hot(table, place, labels, means[n_rows : n_rows + len(labels)]))
                n_rows += len(labels)
    parts += unused
    values = parts[0] if len(parts) == 1 else keras.ops.concatenate(parts, axis=1)
    kernels, biases = predictor.weights[::2], predictor.weights[1::2]
    kernels[0] = np.pad(kernels[0], ((0, len(unused)), (0, 0)))
    for number, (kernel, bias) in enumerate(zip(kernels, biases, strict=True), start=1):
        name, activation = f"hidden_{number}", predictor.activation
        if number == len(kernels):
            name, activation = "prediction", predictor.link
        layer = keras.layers.Dense(
            len(bias), activation, kernel_initializer="zeros", dtype="float64", name=name
        )
        values = layer(values)
        layer.set_weights([kernel, bias])
    return keras.Model(inputs if predictor.levels else inputs["features"], values, name="spinn")


def with_weights_of(model: keras.Model, predictor: Predictor) -> Predictor:
    """The inverse of `keras_model`, for a `predictor` that lacks only its layers."""
    layers = [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)]
    weights = [weight for layer in layers for weight in layer.get_weights()]
    n_rows = len(predictor.inputs if predictor.means is None else predictor.means)
    weights[0] = weights[0][:n_rows]
    first, last = (layers[number].get_config()["activation"] for number in (0, -1))
    return replace(predictor, weights=weights, activation=first, link=last)


def read_predictor(model: keras.Model, inputs: np.ndarray, dtype: str) -> Predictor:
    """`with_weights_of`, for a model of numeric columns."""
    return with_weights_of(model, Predictor(model.input_shape[1], inputs, [], "", "", dtype))


def saved_model(model: keras.Model, path: str | os.PathLike[str], dtype: str) -> None:
    """Writes any model of one numeric input. An estimator's own `export` has `serving` do more."""
    check_replaceable(path, ["saved_model.pb"], "SavedModel")
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serve",
        lambda features: tf.cast(model(tf.cast(features, tf.float64)), dtype),
        [tf.TensorSpec(model.input_shape, dtype, "features")],
    )
    with replacing(path) as folder:
        archive.write_out(str(folder), verbose=False)


def _filled(table: keras.KerasTensor, places: list[int], means: np.ndarray) -> keras.KerasTensor:
    values = keras.ops.take(table, places, axis=1)
    return keras.ops.where(keras.ops.isnan(values), means, values)


def _one_hot(
    table: keras.KerasTensor, place: int, labels: list[str], shares: np.ndarray
) -> keras.KerasTensor:
    """A missing or unknown label takes row 0: the labels' shares of the training rows."""
    codes = keras.layers.StringLookup(vocabulary=labels, oov_token="")(table[:, place])
    rows = np.vstack([shares, np.eye(len(labels))])
    layer = keras.layers.Embedding(*rows.shape, "zeros", dtype="float64", trainable=False)
    values = layer(codes)
    layer.set_weights([rows])
    return values
