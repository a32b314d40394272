"""What can go wrong around a sparse layer without any sign, and its cure."""

import warnings
from collections.abc import Sequence

import keras
import numpy as np

from spinn_keras.layers.sparse_input_dense import SparseInputDense, sparse_layer_of

_NORMALISATION_WEIGHTS = ("gamma", "beta", "scale")
# A kernel under this share of its first size that still has most of its rows has only been scaled.
_COLLAPSED = 0.2


def warn_of_escapes(variables: Sequence[keras.Variable]) -> None:
    """Warns where the trainable `variables` after a kernel can undo its shrinkage at no cost."""
    for place, layer in enumerate(map(sparse_layer_of, variables)):
        if layer is None or not _selects_by_penalty(layer):
            continue
        later = variables[place + 1 :]
        normalising = [each for each in later if each.name in _NORMALISATION_WEIGHTS]
        free = [
            each
            for each in later
            if each.name == "kernel" and each.regularizer is None and not sparse_layer_of(each)
        ]
        if normalising:
            cause = f"the normalisation of '{normalising[0].path}' restores any scale"
            cure = "remove the normalisation"
        elif free:
            cause = f"'{free[0].path}' has no ridge, and can grow to make up for a tiny kernel"
            cure = 'give every layer above it a `kernel_regularizer`, such as "l2"'
        else:
            continue
        warnings.warn(
            f"Layer '{layer.name}' can escape its penalty and keep inputs that do not matter: "
            f"{cause}. Leave `strength` out, give `max_features` in its place, or {cure}.",
            stacklevel=2,
        )


def warn_if_collapsed(layer: SparseInputDense) -> None:
    """The sign of an escape that the variables do not show, as through a `UnitNormalization`."""
    norms = layer.input_norms()
    if not _selects_by_penalty(layer) or np.mean(norms > 0) <= 0.5:
        return
    first = keras.ops.convert_to_numpy(layer.kernel_initializer(layer.kernel.shape))
    if np.linalg.norm(norms) < _COLLAPSED * np.linalg.norm(first):
        warnings.warn(
            f"Layer '{layer.name}' can escape its penalty: its kernel has shrunk as a whole, and "
            f"{np.count_nonzero(norms)} of {len(norms)} inputs are left. Normalisation after it, "
            "or layers above it with no ridge, make up for that. Leave `strength` out, or give "
            "`max_features` in its place.",
            stacklevel=2,
        )


def active_input_logs(model: keras.Model) -> dict[str, int]:
    """`active_inputs` and, like Keras's `loss` for several outputs, each layer's share of it."""
    layers = [layer for layer in map(sparse_layer_of, model.weights) if layer is not None]
    counts = [int((layer.input_norms() > 0).sum()) for layer in layers]
    logs = {"active_inputs": sum(counts)} if layers else {}
    if len(layers) > 1:
        for layer, count in zip(layers, counts, strict=True):
            key = f"{layer.name}_active_inputs"
            logs[key] = logs.get(key, 0) + count
    return logs


def _selects_by_penalty(layer: SparseInputDense) -> bool:
    return not layer.max_features and layer.strength not in (0, "auto")
