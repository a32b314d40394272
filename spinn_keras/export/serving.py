"""A fitted model as a SavedModel."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

# No public name: the schema of saved_model.pb, which TensorFlow Serving reads too.
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from spinn_keras._utils.folders import check_replaceable
from spinn_keras.export.predictor import Predictor
from spinn_keras.export.spellings import spellings
from spinn_keras.export.stock_model import input_columns, keras_model, unless_empty, written_out

# Each name is an input of its own, and nobody sends thousands by name.
_MOST_NAMED = 1000
# All that Python's `str.split` splits at.
_SPACES = r"[\p{Z}\t-\r\x{1c}-\x{1f}\x{85}]+"


def saved_model(
    predictor: Predictor, names: list[str], path: str | os.PathLike[str], dtype: str
) -> None:
    """Writes the signatures `serve` and `serving_default`, which take all the columns, and
    `selected`, which takes those in use by their `names`. It computes in `dtype`."""
    check_replaceable(path, ["saved_model.pb"], "SavedModel")
    used = predictor.reads if len(names) else np.zeros(1, np.intp)
    model, narrow_columns = _model_on(predictor, used, dtype)
    columns = input_columns(predictor)
    labels = [predictor.levels[column] for column in used.tolist() if column in predictor.levels]

    def predict(tables: dict[str, tf.Tensor]) -> tf.Tensor:
        if "categories" in tables:
            cells = zip(tf.unstack(tables["categories"], len(labels), 1), labels, strict=True)
            tables["categories"] = tf.stack([_as_labels(*each) for each in cells], 1)
        return model(tables if "categories" in tables else tables["features"])

    def serve(features: tf.Tensor | None = None, categories: tf.Tensor | None = None) -> tf.Tensor:
        given = {"features": features, "categories": categories}
        places = {n: np.searchsorted(columns[n], used[own]) for n, own in narrow_columns.items()}
        outputs = predict({n: tf.gather(given[n], own, axis=1) for n, own in places.items()})
        return unless_empty(outputs, [given[name] for name in columns]) if names else outputs

    def selected(values: dict[str, tf.Tensor]) -> tf.Tensor:
        given = {
            n: tf.stack([values[names[j]] for j in own], 1) for n, own in narrow_columns.items()
        }
        return unless_empty(predict(dict(given)), list(given.values()))

    types = {"features": dtype, "categories": "string"}
    specs = [tf.TensorSpec((None, len(own)), types[name], name) for name, own in columns.items()]
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serve",
        serve if "features" in columns else lambda categories: serve(None, categories),
        specs,
    )
    # A model that divides by a row's total needs the whole row.
    by_name = len(used) == len(names) <= _MOST_NAMED
    if by_name:
        aliases = _aliases(names)
        named = {
            names[j]: tf.TensorSpec((None,), types[kind], aliases[names[j]])
            for kind, own in narrow_columns.items()
            for j in own
        }
        archive.add_endpoint("selected", selected, [named])
    with written_out(archive, path) as folder:
        if by_name:
            _restore_names(folder / "saved_model.pb", aliases)


def _as_labels(cells: tf.Tensor, labels: Sequence[str] = ()) -> tf.Tensor:
    """Respells a column as `as_label` and `respelt` do: 1.0 is 1, and north may be North."""
    replace_all = tf.strings.regex_replace
    text = tf.strings.strip(replace_all(cells, _SPACES, " "))
    is_fraction = tf.strings.regex_full_match(text, r"-?(0|[1-9]\d*)\.\d+")
    text = tf.where(is_fraction, replace_all(text, r"\.?0*$", ""), text)
    text = replace_all(replace_all(text, "(?i)^true$", "True"), "(?i)^false$", "False")
    # TensorFlow cannot compose accents, so each label's decomposed spelling is looked for.
    decomposed = {unicodedata.normalize("NFD", label): label for label in labels}
    text = _looked_up(text, decomposed, text)
    folded = replace_all(tf.strings.lower(text, "utf-8"), r"\.+$", "")
    return _looked_up(folded, spellings(labels), text)


def _looked_up(keys: tf.Tensor, table: dict[str, str], default: tf.Tensor) -> tf.Tensor:
    if not table:
        return default
    matches = tf.equal(keys[..., None], list(table))
    found = tf.gather(list(table.values()), tf.argmax(tf.cast(matches, tf.int32), -1))
    return tf.where(tf.reduce_any(matches, -1), found, default)


def _model_on(
    predictor: Predictor, used: np.ndarray, dtype: str
) -> tuple[keras.Model, dict[str, np.ndarray]]:
    """One model for both signatures. The constant one reads a column, to count the rows."""
    narrow = predictor.narrowed()
    if not narrow.n_inputs:
        narrow = replace(narrow, n_inputs=1, levels={0: []} if used[0] in predictor.levels else {})
    return keras_model(narrow, dtype), input_columns(narrow)


def _aliases(names: list[str]) -> dict[str, str]:
    """Names that TensorFlow can give to arguments: spelt as it would, but distinct in any case."""
    aliases, taken = {}, {"self"}
    # Those that are fine as they stand choose first.
    for name in sorted(names, key=lambda name: not name.isidentifier()):
        alias = re.sub(r"\W", "_", name, flags=re.ASCII)
        alias = alias if alias[:1].isalpha() else f"tensor_{alias}"
        while alias.lower() in taken:
            alias += "_"
        taken.add(alias.lower())
        aliases[name] = alias
    return aliases


def _restore_names(file: Path, aliases: dict[str, str]) -> None:
    """A server looks inputs up by the signature's keys, and those may be any text."""
    if all(name == alias for name, alias in aliases.items()):
        return
    saved = SavedModel.FromString(file.read_bytes())
    inputs = saved.meta_graphs[0].signature_def["selected"].inputs
    tensors = {name: inputs[alias].SerializeToString() for name, alias in aliases.items()}
    inputs.clear()
    for name, tensor in tensors.items():
        inputs[name].ParseFromString(tensor)
    file.write_bytes(saved.SerializeToString())
