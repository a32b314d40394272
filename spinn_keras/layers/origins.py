"""Where the columns of a symbolic tensor come from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

__all__ = ["groups_of"]

# The `table_rows` of the inputs of a nested model, by their ids.
Given = Mapping[int, np.ndarray]


def groups_of(features: keras.utils.FeatureSpace | Mapping[str, keras.KerasTensor]) -> list[str]:
    """The `groups` of a `SparseInputDense` that reads `features`: each column's feature, by name.

    Args:
        features: An adapted `FeatureSpace`, or a dict of the tensors that you concatenate, in
            that order. A crossed feature is a group of its own.

    Example:

    ```python
    selector = SparseInputDense(32, "relu", groups=groups_of(feature_space))
    hidden = selector(feature_space.get_encoded_features())
    ```
    """
    parts: Any = features
    if isinstance(features, keras.utils.FeatureSpace):
        parts = features.get_encoded_features()
        if features.output_mode == "concat":
            names = sorted(features.features) + sorted(each.name for each in features.crosses)
            parts = dict(zip(names, origin_of(parts)[1], strict=True))
    if not isinstance(parts, Mapping) or not all(hasattr(v, "shape") for v in parts.values()):
        raise ValueError(
            "`groups_of` needs a `keras.utils.FeatureSpace`, or a dict of tensors. "
            f"Received: {type(features).__name__}"
        )
    return [name for name, part in parts.items() for _ in range(part.shape[-1])]


def has_mask(tensor: keras.KerasTensor) -> bool:
    """By the attribute that Keras's guide to masking gives."""
    return getattr(tensor, "_keras_mask", None) is not None


def origin_of(tensor: keras.KerasTensor) -> tuple[Any, list[keras.KerasTensor]]:
    """The operation that made `tensor`, and what it read. Keras has no public way to ask."""
    if not hasattr(tensor, "_keras_history"):
        return None, []
    operation, node, _ = tensor._keras_history
    return operation, list(operation._inbound_nodes[node].input_tensors)


def is_graph(layer: object) -> bool:
    return isinstance(layer, keras.Model) and bool(getattr(layer, "inputs", None))


def table_rows(tensor: keras.KerasTensor, given: Given) -> np.ndarray:
    """For each column, the labels of the trainable `Embedding` that it comes from, or 0."""
    operation, sources = origin_of(tensor)
    width = _width(tensor)
    if id(tensor) in given:
        return np.resize(given[id(tensor)], width)
    if isinstance(operation, keras.layers.Embedding):
        return np.full(width, operation.input_dim * operation.trainable)
    if is_graph(operation):
        output = _inner_output(operation, tensor)
        return np.resize(table_rows(output, _passed(operation, sources, given)), width)
    is_dense = hasattr(operation, "kernel")
    is_pooled = len(sources) == 1 and sources[0].shape[-1:] == (width,)
    if sources and not is_dense and (is_pooled or sum(map(_width, sources)) == width):
        return np.concatenate([table_rows(each, given) for each in sources])[:width]
    return np.zeros(width, int)


def calls_in(model: keras.Model, given: Given) -> Iterator[tuple[Any, keras.KerasTensor, Given]]:
    """Each operation of a graph and of those that it nests, with the first tensor that it reads."""
    for _, operation, sources in _upstream(model.outputs, model.inputs):
        if is_graph(operation):
            yield from calls_in(operation, _passed(operation, sources, given))
        elif sources:
            yield operation, sources[0], given


def heads_of(model: keras.Model) -> list[keras.Variable]:
    """The last trainable kernel before each output of a graph, unless it leads to another's too."""
    kernels = [each for each in model.trainable_variables if each.name == "kernel"]
    outputs = model.outputs if is_graph(model) else []
    paths = [[it for it in kernels if id(it) in ids] for ids in map(_weights_before, outputs)]
    hidden = {id(kernel) for path in paths for kernel in path[:-1]}
    last = {id(path[-1]) for path in paths if path}
    return [each for each in kernels if id(each) in last - hidden]


def _weights_before(output: keras.KerasTensor) -> set[int]:
    ids = set[int]()
    for tensor, operation, _ in _upstream([output]):
        if is_graph(operation):
            ids |= _weights_before(_inner_output(operation, tensor))
        else:
            ids.update(map(id, getattr(operation, "weights", ())))
    return ids


def _upstream(
    outputs: Sequence[keras.KerasTensor], ends: Sequence[keras.KerasTensor] = ()
) -> Iterator[tuple[keras.KerasTensor, Any, list[keras.KerasTensor]]]:
    """Once each, `outputs` and the tensors between them and the `ends`, with their origins."""
    pending, seen = list(outputs), set(map(id, ends))
    while pending:
        if id(tensor := pending.pop()) in seen:
            continue
        seen.add(id(tensor))
        operation, sources = origin_of(tensor)
        pending += sources
        yield tensor, operation, sources


def _inner_output(model: keras.Model, tensor: keras.KerasTensor) -> keras.KerasTensor:
    """The output of a nested `model` that its call gave as `tensor`."""
    return model.outputs[tensor._keras_history.tensor_index]


def _passed(model: keras.Model, sources: list[keras.KerasTensor], given: Given) -> Given:
    # A mask may follow the inputs.
    pairs = zip(model.inputs, sources, strict=False)
    return {id(inner): table_rows(outer, given) for inner, outer in pairs}


def _width(tensor: keras.KerasTensor) -> int:
    return int(np.prod([size or 1 for size in tensor.shape[1:]]))
