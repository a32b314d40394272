"""The saved state of an earlier release's `ProximalOptimizer`, in today's order and shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from spinn_keras.optimizers.proximal_update import N_SETTLED, NUMBERS, OF_ROWS

# The first layout held a counter, a rate and the cut's steps; these for each layer; the wrapped
# optimizer's variables; and each layer's settings.
_N_FIRST = 3
_UNPACKED = ["earlier_rates", "n_gradients", "mean_gradient", "progress", "start", "power"]
_UNPACKED += ["jitter", "last_gradient", "reached", "set_aside"]
# The second differs from today's in each layer's variables, and in the entries of their `numbers`.
_PACKED = ["numbers", "of_rows", "mean_gradient", "set_aside", "settled"]
_PACKED_NUMBERS = ["progress", "start", "reached", None, None, None, "n_gradients", "earlier_rates"]


def upgraded(
    store: Mapping[str, Any], inner: keras.Optimizer, n_layers: int, added: Sequence[keras.Variable]
) -> Mapping[str, Any]:
    """`store` itself, unless it is such a state. A cut under way measures its gradients anew.

    `added` are the variables of the `OutputScale`, which the first layout lacks.
    """
    old = [store[str(place)] for place in range(len(store.keys()))]
    n_inner, settings = len(inner.variables), len(old) - n_layers
    if settings == _N_FIRST + n_layers * len(_UNPACKED) + n_inner:
        steps = np.asarray(old[_N_FIRST - 1]) * (inner.gradient_accumulation_steps or 1)
        new = [*old[settings - n_inner : settings], np.array([steps, 0])]
        new += [np.zeros(each.shape) for each in added]
        first, names = _N_FIRST, _UNPACKED
    elif settings == n_inner + 1 + len(added) + n_layers * len(_PACKED):
        first, names = n_inner + 1 + len(added), _PACKED
        new = old[:first]
    else:
        return store
    for place in range(first, first + n_layers * len(names), len(names)):
        layer: dict[Any, Any] = dict(zip(names, map(np.asarray, old[place:]), strict=False))
        layer |= zip(_PACKED_NUMBERS, layer.get("numbers", ()), strict=False)
        rows, units = layer["set_aside"].shape
        new += [np.array([layer.get(name, 0) for name in NUMBERS]), np.zeros((len(OF_ROWS), rows))]
        new += [layer["mean_gradient"], np.zeros(units), layer["set_aside"], np.zeros(N_SETTLED)]
    return {str(place): value for place, value in enumerate(new + old[settings:])}
