"""A fitted model as a Keras model of stock layers."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from spinn_keras._utils.folders import replacing
from spinn_keras.core.curves import Curves
from spinn_keras.core.logs import MILLION, Logs
from spinn_keras.core.parts import Part
from spinn_keras.export.predictor import Predictor
from spinn_keras.export.spellings import usual_spellings


def input_columns(predictor: Predictor) -> dict[str, np.ndarray]:
    """The table's columns that each input of a model holds: the numeric and the categorical."""
    categorical = np.array(sorted(predictor.levels), dtype=np.intp)
    numeric = np.delete(np.arange(predictor.n_inputs), categorical)
    inputs = {"features": numeric, "categories": categorical}
    return {name: columns for name, columns in inputs.items() if len(columns)}


class Coder(NamedTuple):
    """The type of a categorical cell, and a layer that numbers some labels from 1, others 0."""

    dtype: str
    layer: Callable[[list[str]], keras.Layer]


_LOOKUP = Coder("string", lambda labels: keras.layers.StringLookup(vocabulary=labels, oov_token=""))


def keras_model(
    predictor: Predictor, dtype: str = "float64", coder: Coder = _LOOKUP
) -> keras.Model:
    """Picks the selected columns, takes any logs, fills gaps and adds up the parts.

    With categorical columns its input is a dict, as `input_columns` describes.
    """
    inputs, parts, unused, n_rows = {}, [], [], 0
    means = np.full(len(predictor.inputs), np.nan) if predictor.means is None else predictor.means
    means, zero = means.astype(dtype), np.zeros(1, dtype)
    for name, columns in input_columns(predictor).items():
        kind = dtype if name == "features" else coder.dtype
        table = inputs[name] = keras.Input((len(columns),), dtype=kind, name=name)
        places = np.flatnonzero(np.isin(columns, predictor.inputs)).tolist()
        # Every input must be connected, so an unused one is read and given no weight.
        if not places:
            is_numeric = name == "features"
            unused.append(
                _filled(table, [0], zero)
                if is_numeric
                else _one_hot(table[:, 0], coder, ["-"], zero)
            )
        elif name == "features":
            if predictor.logs:
                table = _logged(table, predictor.logs.among(columns))
            parts.append(_filled(table, places, means[: len(places)]))
            n_rows = len(places)
        else:
            for place in places:
                labels = predictor.levels[columns[place]]
                shares = means[n_rows : n_rows + len(labels)]
                parts.append(_one_hot(table[:, place], coder, labels, shares))
                n_rows += len(labels)
    parts += unused
    values = parts[0] if len(parts) == 1 else keras.ops.concatenate(parts, axis=1)
    first, *others = predictor.parts
    if others or first.curves or first.direct is not None:
        terms = [
            _part(keras.ops.take(values, part.inputs.tolist(), axis=1), part, f"part_{number}_")
            for number, part in enumerate(predictor.parts, start=1)
        ]
        values = keras.layers.Add(dtype=dtype)(terms) if others else terms[0]
        values = keras.layers.Activation(predictor.link, dtype=dtype, name="prediction")(values)
    else:
        weights = [np.pad(first.weights[0], ((0, len(unused)), (0, 0))), *first.weights[1:]]
        values = _part(values, replace(first, weights=weights), "", predictor.link)
    return keras.Model(inputs if predictor.levels else inputs["features"], values, name="spinn")


def unless_empty(outputs: tf.Tensor, tables: Sequence[tf.Tensor]) -> tf.Tensor:
    """NaN for a row with no value in any of `tables`. A label that is a gap is `""` or 0."""

    def n_known(table: tf.Tensor) -> tf.Tensor:
        gap = "" if table.dtype == tf.string else 0
        known = tf.equal(table, table) if table.dtype.is_floating else tf.not_equal(table, gap)
        return tf.reduce_sum(tf.cast(known, tf.int32), axis=1, keepdims=True)

    return tf.where(sum(map(n_known, tables)) > 0, outputs, tf.constant(np.nan, outputs.dtype))


def with_weights_of(model: keras.Model, predictor: Predictor) -> Predictor:
    """The inverse of `keras_model`, for a `predictor` whose parts have only kinds and inputs."""
    parts, last = [], model.get_layer("prediction")
    for number, part in enumerate(predictor.parts, start=1):
        prefix = "" if isinstance(last, keras.layers.Dense) else f"part_{number}_"
        own = [layer for layer in model.layers if layer.name.startswith(prefix)]
        dense, ramps = (
            [layer for layer in own if isinstance(layer, kind)]
            for kind in (keras.layers.Dense, keras.layers.EinsumDense)
        )
        direct = next((layer.get_weights()[0] for layer in dense if not layer.use_bias), None)
        dense = [layer for layer in dense if layer.use_bias]
        weights, arrays = (
            [w for layer in each for w in layer.get_weights()] for each in (dense, ramps)
        )
        part = replace(part, curves=Curves(*arrays) if arrays else None, direct=direct)
        weights[0] = weights[0][: len(part.inputs) * part.n_copies]
        parts.append(replace(part, weights=weights, activation=dense[0].get_config()["activation"]))
    return replace(predictor, parts=tuple(parts), link=last.get_config()["activation"])


@contextmanager
def written_out(
    archive: keras.export.ExportArchive, path: str | os.PathLike[str]
) -> Iterator[Path]:
    """Gives the new folder, before it takes the place of `path`."""
    with replacing(path) as folder:
        try:
            archive.write_out(str(folder), verbose=False)
        except tf.errors.OpError as error:
            cause = error.message.rpartition("; ")[2].partition(" [Op:")[0].split("\n")[0]
            raise OSError(f"Could not write the SavedModel {path}: {cause}") from None
        yield folder


def _part(
    values: keras.KerasTensor, part: Part, prefix: str, link: str = "linear"
) -> keras.KerasTensor:
    settings = {"kernel_initializer": "zeros", "dtype": values.dtype}

    def apply(
        layer: keras.Layer, values: keras.KerasTensor, *weights: np.ndarray
    ) -> keras.KerasTensor:
        values = layer(values)
        layer.set_weights(weights)
        return values

    def each_input(equation: str, name: str, shape: tuple[int, ...]) -> keras.Layer:
        return keras.layers.EinsumDense(
            equation, shape, bias_axes=equation[-2:], name=prefix + name, **settings
        )

    if curves := part.curves:
        values = apply(
            each_input("bi,ir->bir", "ramps", curves.offsets.shape), values, *curves.arrays[:2]
        )
        values = keras.ops.clip(values, 0, 1)
        values = apply(
            each_input("bir,irc->bic", "copies", curves.levels.shape), values, *curves.arrays[2:]
        )
        values = keras.layers.Flatten(dtype=values.dtype)(values)
    copies, layers = values, list(zip(part.weights[::2], part.weights[1::2], strict=True))
    for number, (kernel, bias) in enumerate(layers, start=1):
        name, activation = f"hidden_{number}", part.activation
        if number == len(layers):
            name, activation = part.kind if prefix else "prediction", link
        layer = keras.layers.Dense(len(bias), activation, name=prefix + name, **settings)
        values = apply(layer, values, kernel, bias)
    if part.direct is not None:
        layer = keras.layers.Dense(len(bias), use_bias=False, name=prefix + "direct", **settings)
        values = keras.layers.Add(dtype=values.dtype)([values, apply(layer, copies, part.direct)])
    return values


def _logged(table: keras.KerasTensor, logs: Logs) -> keras.KerasTensor:
    """`table`, with the logs of some columns in their places."""
    ops, width = keras.ops, table.shape[1]
    values = ops.take(table, logs.columns.tolist(), axis=1)
    gaps = ops.isnan(values)

    def row_sums(each: keras.KerasTensor) -> keras.KerasTensor:
        return ops.sum(ops.where(gaps, ops.zeros_like(each), each), axis=1, keepdims=True)

    sized = values
    if logs.reads_whole_rows:
        totals = row_sums(values)
        sized = values * MILLION / ops.where(totals > 0, totals, ops.ones_like(totals))
    logged = ops.log(ops.maximum(sized, logs.floors.astype(table.dtype)))
    if logs.kind == "clr":
        counted = ops.ones_like(logged) * logs.prevalent.astype(table.dtype)
        logged = logged - row_sums(logged * counted) / ops.maximum(row_sums(counted), 1)
    places = np.arange(width)
    places[logs.columns] = width + np.arange(len(logs.columns))
    both = ops.concatenate([table, ops.where(gaps, values, logged)], axis=1)
    return ops.take(both, places.tolist(), axis=1)


def _filled(table: keras.KerasTensor, places: list[int], means: np.ndarray) -> keras.KerasTensor:
    values = keras.ops.take(table, places, axis=1)
    return keras.ops.where(keras.ops.isnan(values), means, values)


def _one_hot(
    cells: keras.KerasTensor, coder: Coder, labels: Sequence[str], shares: np.ndarray
) -> keras.KerasTensor:
    """A missing or unknown label takes row 0: the labels' shares of the training rows."""
    places = usual_spellings(labels)
    rows = np.vstack([shares, np.eye(len(shares))[list(places.values())]])
    layer = keras.layers.Embedding(*rows.shape, "zeros", dtype=shares.dtype.name, trainable=False)
    values = layer(coder.layer(list(places))(cells))
    layer.set_weights([rows])
    return values
