"""A trained model as one of stock layers that takes only the selected columns."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers

from spinn_keras.layers.sparse_input_dense import SparseInputDense, sparse_layer_of

# Each of their output columns depends on the same input column alone.
_COLUMNWISE = (
    layers.AlphaDropout,
    layers.BatchNormalization,
    layers.Dropout,
    layers.GaussianDropout,
    layers.GaussianNoise,
    layers.Identity,
    layers.Normalization,
    layers.Rescaling,
)
_DENSE_SETTINGS = ["units", "activation", "use_bias", "trainable", "activity_regularizer"]
_DENSE_SETTINGS += [
    "kernel_regularizer",
    "bias_regularizer",
    "kernel_constraint",
    "bias_constraint",
]


def prune(model: keras.Model) -> tuple[keras.Model, np.ndarray | dict[str, np.ndarray]]:
    """A copy of `model` with `Dense` for each `SparseInputDense`, on the selected columns alone.

    An input narrows if a sparse layer reads it, directly or through layers that treat each column
    alone: Normalization, BatchNormalization, Rescaling, dropout and noise. Other inputs stay.
    A `Normalization` becomes two `Rescaling` layers. A layer that its config cannot rebuild is
    shared with `model`.

    Args:
        model: A built `Sequential` or functional model. It may nest others.

    Returns:
        The model, not compiled, and the positions of the columns that it takes. If several inputs
        narrow, the positions are in a dict, under the inputs' names.

    Example:

    ```python
    small, columns = prune(model)
    small.predict(x[:, columns])
    ```
    """
    survey = _Copier({})
    survey.copy(model)
    columns = {
        name: np.unique(np.concatenate([each.get_support(indices=True) for each in selectors]))
        for name, selectors in survey.selectors.items()
    }
    if not columns:
        raise ValueError(
            "`prune` needs a `SparseInputDense` that reads an input of the model, directly or "
            f"through layers that treat each column alone. Model '{model.name}' has none."
        )
    for name, kept in columns.items():
        if name in survey.other_readers:
            raise ValueError(
                f"Input '{name}' cannot narrow, because {survey.other_readers[name]} reads all of "
                "it too. Give that part of the model an input of its own."
            )
        if not len(kept):
            raise ValueError(f"No column of input '{name}' is selected. Lower the `strength`.")
    small = _Copier(columns).copy(model)
    small(small.input)  # Keras exports no model that was never called.
    return small, columns if len(columns) > 1 else next(iter(columns.values()))


class _Copier:
    """Copies a graph with only the `columns` of some inputs, and notes what reads each input."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self._columns = columns
        self.selectors: dict[str, list[SparseInputDense]] = {}
        self.other_readers: dict[str, str] = {}
        # By id, with the tensor so that it stays alive: the input whose columns it still has.
        self._sources: dict[int, tuple[keras.KerasTensor, str | None]] = {}
        self._copies: dict[tuple[int, str | None], keras.Layer] = {}
        self._rescalings: dict[int, list[layers.Rescaling]] = {}

    def copy(self, model: keras.Model) -> keras.Model:
        if not _is_graph(model):
            raise ValueError(
                "`prune` needs a built `Sequential` or functional model, since it cannot see into "
                f"a `call()`. Wrap its layers in one. Received: {type(model).__name__}"
            )

        def narrowed(tensor: keras.KerasTensor) -> keras.KerasTensor:
            kept = self._columns.get(tensor.name)
            shape = tensor.shape if kept is None else (*tensor.shape[:-1], len(kept))
            return self._input(shape, tensor.dtype, tensor.name, tensor.name)

        copy = self._copy_on(
            model, keras.tree.map_structure(narrowed, _inputs_of(model)), model.name
        )
        self._note_readers(copy.outputs, "the model's output")
        return copy

    def _copy_on(self, model: keras.Model, inputs: Any, name: str) -> keras.Model:
        if isinstance(model, keras.Sequential):
            outputs = inputs
            for layer in model.layers:
                outputs = self._call(layer, outputs)
        else:
            # A bare twin, so that the clone is of Keras's own class, and is not compiled.
            outputs = keras.models.clone_model(
                keras.Model(model.input, model.output),
                input_tensors=inputs,
                clone_function=lambda layer: layer,
                call_function=self._call,
            ).output
        return keras.Model(inputs, outputs, name=name)

    def _call(self, operation: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_graph(operation):
            return self._call_nested(operation, *args, **kwargs)
        if isinstance(operation, layers.Normalization):
            shift, scale = self._rescalings.setdefault(id(operation), _as_rescalings(operation))
            return self._call(scale, self._call(shift, *args))
        source = self._source(args[0]) if args else None
        is_columnwise = isinstance(operation, _COLUMNWISE)
        if source and isinstance(operation, SparseInputDense):
            self.selectors.setdefault(source, []).append(operation)
        elif not is_columnwise:
            self._note_readers([args, kwargs], f"'{operation.name}'")
        kept = self._columns.get(source or "") if _narrows(operation) else None
        key = (id(operation), str(kept is None or kept.tolist()))
        if key in self._copies:
            outputs = self._copies[key](*args, **kwargs)
        else:
            copy = self._copies[key] = _empty_copy(operation, kept, self._name_for(operation))
            outputs = copy(*args, **kwargs)
            if copy is not operation and copy.weights:
                _fill(copy, operation, kept)
        if is_columnwise:
            self._sources[id(outputs)] = outputs, source
        return outputs

    def _call_nested(self, model: keras.Model, inputs: Any, **kwargs: Any) -> Any:
        pairs = zip(keras.tree.flatten(inputs), keras.tree.flatten(_inputs_of(model)), strict=True)
        own = [self._input(new.shape, old.dtype, old.name, self._source(new)) for new, old in pairs]
        key = (id(model), str([self._source(each) for each in own]))
        if key not in self._copies:
            packed = keras.tree.pack_sequence_as(_inputs_of(model), own)
            self._copies[key] = self._copy_on(model, packed, self._name_for(model))
        outputs = self._copies[key](inputs, **kwargs)
        for outer, inner in zip(
            keras.tree.flatten(outputs), self._copies[key].outputs, strict=True
        ):
            self._sources[id(outer)] = outer, self._source(inner)
        return outputs

    def _input(self, shape: Any, dtype: str, name: str, source: str | None) -> keras.KerasTensor:
        tensor = keras.Input(batch_shape=shape, dtype=dtype, name=name)
        self._sources[id(tensor)] = tensor, source
        return tensor

    def _name_for(self, layer: Any) -> str:
        """A layer that several inputs share may need a copy for each."""
        count = sum(key[0] == id(layer) for key in self._copies)
        return f"{layer.name}_copy_{count}" if count else layer.name

    def _source(self, tensor: object) -> str | None:
        return self._sources.get(id(tensor), (None, None))[1]

    def _note_readers(self, tensors: Any, reader: str) -> None:
        for source in filter(None, map(self._source, keras.tree.flatten(tensors))):
            self.other_readers.setdefault(source, reader)


def _is_graph(layer: object) -> bool:
    return isinstance(layer, keras.Model) and bool(getattr(layer, "inputs", None))


def _inputs_of(model: keras.Model) -> Any:
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input


def _narrows(operation: Any) -> bool:
    return isinstance(operation, SparseInputDense | layers.BatchNormalization | layers.Rescaling)


def _empty_copy(operation: Any, kept: np.ndarray | None, name: str) -> Any:
    """Or `operation` itself, if it has no weights or its config would not rebuild it."""
    weights = getattr(operation, "weights", [])
    if isinstance(operation, SparseInputDense):
        settings = {each: getattr(operation, each) for each in _DENSE_SETTINGS}
        return layers.Dense(**settings, name=name, dtype=operation.dtype_policy)
    if any(map(sparse_layer_of, weights)):
        raise ValueError(
            f"`prune` cannot see into the `call()` of layer '{operation.name}', which holds a "
            "`SparseInputDense`. Make that part a functional model."
        )
    # A `Normalization` inside it computes with constants that only `adapt()` sets.
    if (not weights and kept is None) or any(each.name == "count" for each in weights):
        return operation
    changes: dict[str, Any] = {"name": name}
    if isinstance(operation, layers.Rescaling) and kept is not None:
        changes |= {each: _narrowed(getattr(operation, each), kept) for each in ("scale", "offset")}
    try:
        return operation.from_config(operation.get_config() | changes)
    except (NotImplementedError, TypeError, ValueError):
        return operation


def _fill(copy: keras.Layer, layer: keras.Layer, kept: np.ndarray | None) -> None:
    weights = layer.get_weights()
    if kept is not None and isinstance(layer, SparseInputDense):
        weights[0] = weights[0][kept]
    elif kept is not None:
        pairs = zip(weights, copy.weights, strict=True)
        weights = [old if old.shape == new.shape else old[..., kept] for old, new in pairs]
    copy.set_weights(weights)


def _as_rescalings(layer: layers.Normalization) -> list[layers.Rescaling]:
    """Keras exports a `Normalization` to ONNX with its constants as further inputs.

    In one step, a large mean would blur the result.
    """
    mean, variance = (keras.ops.convert_to_numpy(each)[0] for each in (layer.mean, layer.variance))
    spread = np.maximum(np.sqrt(variance, dtype=float), keras.config.epsilon())
    steps = [(spread, 0), (1, mean)] if layer.invert else [(1, -mean), (1 / spread, 0)]
    return [
        layers.Rescaling(
            *(np.array(v).tolist() for v in step), name=f"{layer.name}_step_{n}", dtype=layer.dtype
        )
        for n, step in enumerate(steps, start=1)
    ]


def _narrowed(value: Any, kept: np.ndarray) -> Any:
    has_columns = np.ndim(value) and np.shape(value)[-1] > 1
    return np.asarray(value)[..., kept].tolist() if has_columns else value
