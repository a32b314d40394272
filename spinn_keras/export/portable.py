"""A fitted model as one file for ONNX Runtime or LiteRT, in their built-in operations alone."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import tensorflow as tf

from spinn_keras._utils.extras import require
from spinn_keras._utils.folders import replacing_file
from spinn_keras.export.predictor import Predictor
from spinn_keras.export.spellings import usual_spellings
from spinn_keras.export.stock_model import Coder, input_columns, keras_model, unless_empty

_OPSET = 17


def write(predictor: Predictor, path: str | os.PathLike[str], kind: str, dtype: str) -> None:
    """Its inputs are those of the SavedModel's `serving_default`."""
    if kind == "litert" and dtype != "float32":
        raise ValueError(
            "LiteRT computes in float32, which blurs a feature or a target that lies over 200 "
            'standard deviations from zero. Centre it and fit again, or pass `dtype="float32"`.'
        )
    if kind == "onnx":
        require("tf2onnx", extra="onnx", purpose="ONNX export")
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder, and this format is one file.")
    content = (_onnx if kind == "onnx" else _litert)(predictor, dtype)
    with replacing_file(path) as file:
        file.write_bytes(content)


def _onnx(predictor: Predictor, dtype: str) -> bytes:
    """The converter cannot compare text, so a node before its graph numbers the labels."""
    import tf2onnx
    from onnx import TensorProto, helper

    labels = sorted(set().union(*map(usual_spellings, predictor.levels.values()))) or ["-"]
    # A gap is 0, and an unknown label −1.
    labels.insert(0, "")
    numbers = {label: number for number, label in enumerate(labels)}
    coder = Coder("int64", partial(_comparison, lambda label: numbers.get(label, -1)))
    serve, _ = _function(predictor, dtype, coder, "label_numbers")
    proto, _ = tf2onnx.convert.from_function(serve, serve.input_signature, opset=_OPSET)
    for table in (each for each in proto.graph.input if each.name == "label_numbers"):
        table.name, table.type.tensor_type.elem_type = "categories", TensorProto.STRING
        node = helper.make_node(
            "LabelEncoder",
            ["categories"],
            ["label_numbers"],
            domain="ai.onnx.ml",
            keys_strings=labels,
            values_int64s=list(numbers.values()),
        )
        proto.graph.node.insert(0, node)
    return proto.SerializeToString()


def _litert(predictor: Predictor, dtype: str) -> bytes:
    serve, model = _function(predictor, dtype, Coder("string", partial(_comparison, str)))
    holder = tf.Module()
    holder.weights = [each.value for each in model.weights]
    function = serve.get_concrete_function()
    return tf.lite.TFLiteConverter.from_concrete_functions([function], holder).convert()


def _function(
    predictor: Predictor, dtype: str, coder: Coder, labels_name: str = "categories"
) -> tuple[tf.types.experimental.PolymorphicFunction, keras.Model]:
    model = keras_model(predictor, dtype, coder)
    forms = {"features": (dtype, "features"), "categories": (coder.dtype, labels_name)}
    columns = input_columns(predictor)

    def serve(*tables: tf.Tensor) -> dict[str, tf.Tensor]:
        named = dict(zip(columns, tables, strict=True))
        outputs = model(named if predictor.levels else tables[0])
        return {"output_0": unless_empty(outputs, tables) if len(predictor.inputs) else outputs}

    specs = [tf.TensorSpec((None, len(own)), *forms[name]) for name, own in columns.items()]
    return tf.function(serve, input_signature=specs, autograph=False), model


def _comparison(spell: Callable[[str], object], labels: list[str]) -> keras.Layer:
    """As `StringLookup`, whose hash table neither runtime can load."""

    def codes(cells: tf.Tensor) -> tf.Tensor:
        matches = tf.cast(tf.equal(cells[:, None], [list(map(spell, labels))]), tf.int32)
        return tf.reduce_sum(matches * tf.range(1, len(labels) + 1), axis=1)

    return keras.layers.Lambda(codes, output_shape=(), dtype="int32")
