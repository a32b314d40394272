"""The saved state of an earlier release's `ProximalOptimizer`, in today's order and shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from spinn_keras.optimizers.proximal_update import N_SETTLED, NUMBERS, OF_ROWS

# It held a counter, a rate and the cut's steps; these for each layer; the wrapped optimizer's
# variables; and each layer's settings.
_N_FIRST = 3
_OF_A_LAYER = ["earlier_rates", "n_gradients", "mean_gradient", "progress", "start", "power"]
_OF_A_LAYER += ["jitter", "last_gradient", "reached", "set_aside"]


def upgraded(
    store: Mapping[str, Any], inner: keras.Optimizer, n_layers: int, added: Sequence[keras.Variable]
) -> Mapping[str, Any]:
    """`store` itself, unless it is such a state. A cut under way measures its gradients anew.

    `added` are the variables of the `OutputScale`, which such a state lacks.
    """
    own = _N_FIRST + n_layers * len(_OF_A_LAYER)
    if len(store.keys()) != own + len(inner.variables) + n_layers:
        return store
    old = [np.asarray(store[str(place)]) for place in range(len(store.keys()))]
    steps = old[_N_FIRST - 1] * (inner.gradient_accumulation_steps or 1)
    new = [*old[own : own + len(inner.variables)], np.array([steps, 0])]
    new += [np.zeros(each.shape) for each in added]
    for first in range(_N_FIRST, own, len(_OF_A_LAYER)):
        layer = dict(zip(_OF_A_LAYER, old[first:], strict=False))
        numbers = np.array([layer.get(name, 0) for name in NUMBERS])
        of_rows = np.zeros((len(OF_ROWS), len(layer["power"])))
        new += [numbers, of_rows, layer["mean_gradient"], layer["set_aside"], np.zeros(N_SETTLED)]
    new += old[own + len(inner.variables) :]
    return {str(place): value for place, value in enumerate(new)}
