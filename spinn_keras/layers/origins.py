"""Where the columns of a symbolic tensor come from."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

__all__ = ["groups_of"]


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


def origin_of(tensor: keras.KerasTensor) -> tuple[Any, list[keras.KerasTensor]]:
    """The operation that made `tensor`, and what it read. Keras has no public way to ask."""
    if not hasattr(tensor, "_keras_history"):
        return None, []
    operation, node, _ = tensor._keras_history
    return operation, list(operation._inbound_nodes[node].input_tensors)


def table_rows(tensor: keras.KerasTensor) -> np.ndarray:
    """For each column, the labels of the trainable `Embedding` that it comes from, or 0."""
    operation, sources = origin_of(tensor)
    width = _width(tensor)
    if isinstance(operation, keras.layers.Embedding):
        return np.full(width, operation.input_dim * operation.trainable)
    is_dense = hasattr(operation, "kernel")
    if sources and not is_dense and sum(map(_width, sources)) == width:
        return np.concatenate([table_rows(each) for each in sources])
    return np.zeros(width, int)


def _width(tensor: keras.KerasTensor) -> int:
    return int(np.prod([size or 1 for size in tensor.shape[1:]]))
