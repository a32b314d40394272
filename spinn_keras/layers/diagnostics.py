"""What can go wrong around a sparse layer without any sign, and its cure."""

import warnings
from collections.abc import Sequence

import keras

from spinn_keras.layers.sparse_input_dense import sparse_layer_of

_NORMALISATION_WEIGHTS = ("gamma", "beta", "scale")


def warn_of_escapes(variables: Sequence[keras.Variable]) -> None:
    """Warns where the trainable `variables` after a kernel can undo its shrinkage at no cost."""
    for place, layer in enumerate(map(sparse_layer_of, variables)):
        if layer is None or layer.max_features or not layer.strength:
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
            f"{cause}. Give it `max_features` in place of `strength`, use `fit_path`, or {cure}.",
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
