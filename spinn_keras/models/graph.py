"""A model's graph as a flat list of calls, and how columns pass through each of them."""

from typing import Any, NamedTuple

import keras
from keras import layers

from spinn_keras.layers.origins import is_graph

# Each of their output columns depends on the same input column alone.
_COLUMNWISE = (
    layers.AlphaDropout,
    layers.BatchNormalization,
    layers.Dropout,
    layers.GaussianDropout,
    layers.GaussianNoise,
    layers.Identity,
    layers.Masking,
    layers.Normalization,
    layers.Rescaling,
)
# Keras exports no class for an operation, nor for the last layer of a `FeatureSpace`.
_COLUMNWISE_OPERATIONS = ("Cast", "NotEqual")
_JOINS = ("Concatenate", "TFDConcat")


class Call(NamedTuple):
    """One call of a layer or an operation, on symbolic tensors."""

    operation: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Any

    @property
    def inputs(self) -> list[keras.KerasTensor]:
        return tensors_in([self.args, self.kwargs])

    @property
    def first(self) -> keras.KerasTensor:
        return self.inputs[0]

    @property
    def kind(self) -> str:
        return type(self.operation).__name__

    @property
    def is_columnwise(self) -> bool:
        if isinstance(self.operation, layers.TimeDistributed):
            return isinstance(self.operation.layer, _COLUMNWISE)
        if isinstance(self.operation, keras.Layer):
            return isinstance(self.operation, _COLUMNWISE)
        return self.kind in _COLUMNWISE_OPERATIONS and len(self.inputs) == 1

    @property
    def joined(self) -> list[keras.KerasTensor]:
        """The tensors whose columns it puts side by side, if that is what it does."""
        is_join = self.kind in _JOINS and self.operation.axis in (-1, len(self.first.shape) - 1)
        return tensors_in(self.args) if is_join else []


class Graph:
    """The `calls` of a model in their order, with those of the models that it nests."""

    def __init__(self, model: keras.Model) -> None:
        self.calls: list[Call] = []
        self.inputs = keras.tree.map_structure(input_like, _inputs_of(model))
        if isinstance(self.inputs, dict):
            self.inputs = {key: _named(key, each) for key, each in self.inputs.items()}
        self.outputs = self._follow(model, self.inputs)

    def readers(self, tensor: keras.KerasTensor) -> list[Call]:
        return [call for call in self.calls if any(each is tensor for each in call.inputs)]

    def maker(self, tensor: keras.KerasTensor) -> Call | None:
        return next((call for call in self.calls if call.outputs is tensor), None)

    def is_mask(self, call: Call) -> bool:
        """Whether `call` is the reduction that gives a `Masking` layer's mask."""
        test = self.maker(call.first) if call.kind == "Any" else None
        if test is None or test.kind != "NotEqual":
            return False
        return any(isinstance(each.operation, layers.Masking) for each in self.readers(test.first))

    def embedded(self, call: Call) -> Call | None:
        """The `Embedding` of a table of codes that `call` alone reads, and flattens."""
        flattens = isinstance(call.operation, layers.Flatten | layers.Reshape)
        if not flattens or (len(call.first.shape), len(call.outputs.shape)) != (3, 2):
            return None
        maker = self.maker(call.first)
        in_order = getattr(call.operation, "data_format", "channels_last") == "channels_last"
        is_alone = len(self.readers(call.first)) == 1 and call.first.shape[1] is not None
        is_table = maker is not None and isinstance(maker.operation, layers.Embedding)
        return maker if is_table and in_order and is_alone else None

    def _follow(self, model: keras.Model, inputs: Any, training: bool | None = None) -> Any:
        """`training` is what the call of a nested model fixes for all its layers."""
        # A bare twin, so that the clone is of Keras's own class, and is not compiled.
        is_sequential = isinstance(model, keras.Sequential)
        twin = keras.Model(_inputs_of(model), model.outputs[0] if is_sequential else model.output)
        # The clone is only the way through the graph. Each of its tensors stands for one of ours.
        stand_ins = keras.tree.map_structure(input_like, _inputs_of(model))
        ours = dict(zip(map(id, tensors_in(stand_ins)), tensors_in(inputs), strict=True))
        alive = []

        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            alive.append(cloned := operation(*args, **kwargs))
            args, kwargs = replaced((args, kwargs), ours)
            is_open = isinstance(operation, keras.Layer) and kwargs.get("training") is None
            if is_open and training is not None:
                kwargs["training"] = training
            if is_graph(operation):
                made = self._follow(operation, args[0], kwargs.get("training"))
            else:
                made = operation(*args, **kwargs)
                self.calls.append(Call(operation, args, kwargs, made))
            ours.update(zip(map(id, tensors_in(cloned)), tensors_in(made), strict=True))
            return cloned

        clone = keras.models.clone_model(
            twin, input_tensors=stand_ins, clone_function=lambda layer: layer, call_function=call
        )
        return replaced(clone.output, ours)


def input_like(tensor: keras.KerasTensor, width: int | None = None) -> keras.KerasTensor:
    shape = tensor.shape if width is None else (*tensor.shape[:-1], width)
    return keras.Input(batch_shape=shape, dtype=tensor.dtype, name=tensor.name)


def _named(key: str, part: Any) -> Any:
    """An input that the user has not named is known by its key."""
    if "/" in key or not getattr(part, "name", "").startswith("keras_tensor"):
        return part
    return keras.Input(batch_shape=part.shape, dtype=part.dtype, name=key)


def tensors_in(structure: Any) -> list[keras.KerasTensor]:
    return [each for each in keras.tree.flatten(structure) if isinstance(each, keras.KerasTensor)]


def replaced(structure: Any, by_id: dict[int, Any]) -> Any:
    return keras.tree.map_structure(lambda each: by_id.get(id(each), each), structure)


def _inputs_of(model: keras.Model) -> Any:
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input
