"""A trained Keras model as a SavedModel that takes its selected features by name."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from spinn_keras._utils.folders import check_replaceable
from spinn_keras.layers.sparse_input_dense import labels_of
from spinn_keras.models.graph import tensors_in
from spinn_keras.models.pruning import Pruning


class Feature(NamedTuple):
    """An input of the signature: some `columns` of the pruned model's input number `source`."""

    name: str
    source: int
    columns: list[int]


def export_selected(model: keras.Model, path: str | os.PathLike[str]) -> None:
    """Writes `model`, pruned, as a SavedModel whose signature `selected` takes values by name.

    The values are raw: whatever the model does before its `SparseInputDense` is inside. An input
    of one column, such as a feature of a `FeatureSpace`, is a vector under its own name. The
    columns of a wider input are vectors under their `feature_names`, the labels of their `groups`,
    or `x0`, `x1` and so on. A name that several inputs have follows each one's own, as in
    `left_age`. The result is `output_0`, and running it needs only TensorFlow.

    Args:
        model: As for `prune`.
        path: The folder to write. It may hold an earlier SavedModel.

    Example:

    ```python
    export_selected(model, "serving/1")
    served = tf.saved_model.load("serving/1")
    served.selected({"age": [61.0], "site": ["north"]})
    ```
    """
    check_replaceable(path, ["saved_model.pb"], "SavedModel")
    pruning = Pruning(model)
    pruning.check()
    features, small = _features(pruning), pruning.copy()
    if keras.backend.backend() == "tensorflow":
        _write(small, features, path)
        return
    # Keras has one back end in a process, and the pruned model is the same under each.
    lookups = [each for each in small.layers if isinstance(each, keras.layers.StringLookup)]
    # Keras's file drops the label "" from the end of a vocabulary.
    cut_short = {it.name: own for it in lookups if (own := it.get_vocabulary())[-1] == ""}
    with tempfile.TemporaryDirectory() as folder:
        small.save(file := Path(folder, "small.keras"))
        done = subprocess.run(
            [sys.executable, "-m", __name__, file, path],
            input=json.dumps([features, cut_short]),
            env=os.environ | {"KERAS_BACKEND": "tensorflow"},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        raise RuntimeError(f"TensorFlow could not write {path}: {done.stderr[-2000:]}")


def _features(pruning: Pruning) -> list[Feature]:
    inputs = tensors_in(pruning.graph.inputs)
    features, staying = [], [each for each in inputs if each.name in pruning.columns]
    for source, tensor in enumerate(staying):
        kept = pruning.columns[tensor.name]
        names = np.array(_names(pruning, tensor, len(inputs) == 1), object)[kept]
        for name in dict.fromkeys(names):
            features.append(Feature(name, source, np.flatnonzero(names == name).tolist()))
    shared = _repeated(features)
    for place, (name, source, columns) in enumerate(features):
        if name in shared and name != staying[source].name:
            features[place] = Feature(f"{staying[source].name}_{name}", source, columns)
    if repeated := _repeated(features):
        raise ValueError(
            f"Two inputs have a feature named '{min(repeated)}'. Rename an input or the feature."
        )
    return features


def _repeated(features: list[Feature]) -> set[str]:
    return {name for name, count in Counter(each.name for each in features).items() if count > 1}


def _names(pruning: Pruning, tensor: keras.KerasTensor, is_alone: bool) -> list[str]:
    """One for each column. Columns that share a name are sent together."""
    width = (tensor.shape[-1] or 1) if len(tensor.shape) > 1 else 1
    if not (found := pruning.rows_of(tensor)) or (width == 1 and not is_alone):
        return [tensor.name] * width
    layer, rows = found
    labels = labels_of(layer) or []
    are_text = labels and all(isinstance(label, str) for label in labels)
    if names := layer.feature_names or (are_text and labels):
        return [names[row] for row in rows]
    return [f"x{column}" if is_alone else f"{tensor.name}_{column}" for column in range(width)]


def _write(small: keras.Model, features: list[Feature], path: str | os.PathLike[str]) -> None:
    import tensorflow as tf

    from spinn_keras.export.serving import _aliases, _restore_names
    from spinn_keras.export.stock_model import written_out

    inputs, aliases = tensors_in(small.input), _aliases([each.name for each in features])
    specs = {}
    for name, source, columns in features:
        shape = inputs[source].shape
        is_vector = len(shape) > 1 and len(columns) == 1 and shape[-1] is not None
        own = shape[1:-1] if is_vector else shape[1:]
        own = (*own[:-1], len(columns)) if len(columns) > 1 else own
        specs[name] = tf.TensorSpec((None, *own), inputs[source].dtype, aliases[name])

    def selected(values: dict[str, tf.Tensor]) -> tf.Tensor:
        tables = []
        for source, tensor in enumerate(inputs):
            own = [each for each in features if each.source == source]
            parts = [values[each.name] for each in own]
            parts = [it if len(it.shape) == len(tensor.shape) else it[..., None] for it in parts]
            order = np.argsort(np.concatenate([each.columns for each in own]))
            is_whole = len(parts) == 1
            tables.append(parts[0] if is_whole else tf.gather(tf.concat(parts, -1), order, axis=-1))
        return small(keras.tree.pack_sequence_as(small.input, tables), training=False)

    archive = keras.export.ExportArchive()
    archive.track(small)
    archive.add_endpoint("selected", selected, [specs])
    with written_out(archive, path) as folder:
        _restore_names(folder / "saved_model.pb", "selected", aliases)


if __name__ == "__main__":
    (given, vocabularies), loaded = json.load(sys.stdin), keras.models.load_model(sys.argv[1])
    for name, vocabulary in vocabularies.items():
        loaded.get_layer(name).set_vocabulary(vocabulary)
    _write(loaded, [Feature(*each) for each in given], sys.argv[2])
