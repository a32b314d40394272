"""A fitted model as a SavedModel."""

import inspect
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

# No public name: the schema of saved_model.pb, which TensorFlow Serving reads too.
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from spinn_keras._utils.folders import check_replaceable
from spinn_keras.export.chances import Chances
from spinn_keras.export.predictor import Predictor
from spinn_keras.export.spellings import spellings
from spinn_keras.export.stock_model import input_columns, keras_model, unless_empty, written_out

# Each name is an input of its own, and nobody sends thousands by name.
_MOST_NAMED = 1000
# All that Python's `str.split` splits at.
_SPACES = r"[\p{Z}\t-\r\x{1c}-\x{1f}\x{85}]+"


def saved_model(
    predictor: Predictor,
    names: list[str],
    path: str | os.PathLike[str],
    dtype: str,
    chances: Chances | None = None,
) -> None:
    """Writes the signatures `serve` and `serving_default`, which take all the columns, and
    `selected`, which takes those in use by their `names`. It computes in `dtype`.

    With `chances`, those two have the twins `chances` and `selected_chances`.
    """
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

    def serve(*tables: tf.Tensor) -> tf.Tensor:
        given = dict(zip(columns, tables, strict=True))
        places = {n: np.searchsorted(columns[n], used[own]) for n, own in narrow_columns.items()}
        outputs = predict({n: tf.gather(given[n], own, axis=1) for n, own in places.items()})
        return unless_empty(outputs, tables) if names else outputs

    def selected(values: dict[str, tf.Tensor]) -> tf.Tensor:
        given = {
            n: tf.stack([values[names[j]] for j in own], 1) for n, own in narrow_columns.items()
        }
        return unless_empty(predict(dict(given)), list(given.values()))

    def chances_of(risks: tf.Tensor, strata: tf.Tensor | None) -> dict[str, tf.Tensor]:
        assert chances is not None
        return chances(risks, None if strata is None else _as_labels(strata, chances.strata))

    def whole_chances(*tables: tf.Tensor) -> dict[str, tf.Tensor]:
        return chances_of(serve(*tables[: len(columns)]), tables[-1] if strata else None)

    def selected_chances(values: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return chances_of(selected(values), values[strata[0]] if strata else None)

    types = {"features": dtype, "categories": "string"}
    specs = [tf.TensorSpec((None, len(own)), types[name], name) for name, own in columns.items()]
    strata = [_unlike(names, "strata")] if chances and chances.strata else []
    archive = keras.export.ExportArchive()
    archive.track(model)
    _add_whole(archive, "serve", serve, specs)
    if chances:
        more = [tf.TensorSpec((None,), "string", "strata") for _ in strata]
        _add_whole(archive, "chances", whole_chances, specs + more)
    aliases = {}
    # A model that divides by a row's total needs the whole row.
    if len(used) == len(names) <= _MOST_NAMED:
        kinds = {names[j]: types[kind] for kind, own in narrow_columns.items() for j in own}
        kinds = {name: kinds[name] for name in names}
        aliases["selected"] = _add_named(archive, "selected", selected, kinds)
        if chances:
            kinds |= dict.fromkeys(strata, "string")
            aliases["selected_chances"] = _add_named(
                archive, "selected_chances", selected_chances, kinds
            )
    with written_out(archive, path) as folder:
        for signature, own in aliases.items():
            _restore_names(folder / "saved_model.pb", signature, own)


def _add_whole(
    archive: keras.export.ExportArchive, name: str, function: Callable, specs: list[tf.TensorSpec]
) -> None:
    """From Python, each table may be given by its name too."""

    def endpoint(*tables: tf.Tensor) -> object:
        return function(*tables)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(spec.name, kind) for spec in specs]
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    archive.add_endpoint(name, endpoint, specs)


def _add_named(
    archive: keras.export.ExportArchive, name: str, function: Callable, kinds: dict[str, str]
) -> dict[str, str]:
    """`function` takes a dict with a vector of each of `kinds`. Returns the inputs' aliases."""
    aliases = _aliases(list(kinds))
    specs = {each: tf.TensorSpec((None,), kind, aliases[each]) for each, kind in kinds.items()}
    archive.add_endpoint(name, function, [specs])
    return aliases


def _unlike(names: list[str], name: str) -> str:
    return _unlike(names, f"{name}_") if name in names else name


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


def _restore_names(file: Path, signature: str, aliases: dict[str, str]) -> None:
    """A server looks inputs up by the signature's keys, and those may be any text."""
    if all(name == alias for name, alias in aliases.items()):
        return
    saved = SavedModel.FromString(file.read_bytes())
    inputs = saved.meta_graphs[0].signature_def[signature].inputs
    tensors = {name: inputs[alias].SerializeToString() for name, alias in aliases.items()}
    inputs.clear()
    for name, tensor in tensors.items():
        inputs[name].ParseFromString(tensor)
    file.write_bytes(saved.SerializeToString())
