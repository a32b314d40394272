"""Whether a layer needs a cut, by its kernel and by what it remembers of the last one."""

import zlib
from collections.abc import Iterable

import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.layers.settings import AUTO, Values
from spinn_keras.layers.sparse_input_dense import SparseInputDense, group_ids_of, n_groups_in_use
from spinn_keras.optimizers.gradual_cut import Cut, is_due

# The progress of a cut that starts again.
_BEGUN = 1e-4


def goal_of(layer: SparseInputDense) -> float:
    return float(Values(*layer.settings.row()).goal(_n_groups(layer), np.where))


def needs_cut(layer: SparseInputDense, cut: Cut) -> bool:
    return bool(is_due(cut, goal_of(layer), n_groups_in_use(layer), _n_groups(layer)))


def remember_end(layer: SparseInputDense, cut: Cut) -> None:
    has_ended = cut.reached == AUTO and cut.progress <= 0
    layer.cut_memory.kept_all = bool(has_ended and cut.start == _n_groups(layer))


def remember_haste(layer: SparseInputDense) -> None:
    layer.cut_memory.hasty = _checksum(layer)


def recalled(layer: SparseInputDense, cut: Cut) -> Cut:
    """Where training begins: at an optimizer's `cut` itself, unless the layer knows better."""
    memory, checksum, n_groups = layer.cut_memory, _checksum(layer), _n_groups(layer)
    if not needs_cut(layer, cut):
        cut = Cut(_BEGUN, n_groups, 0) if checksum == memory.hasty else cut
    elif memory.kept_all and checksum != memory.uncut and _could_be_finished(layer):
        cut = Cut(0, n_groups, AUTO)
    elif cut.progress <= 0:
        memory.uncut = checksum
    remember_end(layer, cut)
    return cut


def _could_be_finished(layer: SparseInputDense) -> bool:
    """`set_weights` passes the layer by, so it may have been given the weights of a new one."""
    is_new = layer.bias is not None and not ops.convert_to_numpy(layer.bias).any()
    return goal_of(layer) == AUTO and n_groups_in_use(layer) == _n_groups(layer) and not is_new


def _checksum(layer: SparseInputDense) -> int:
    # A kernel can be finished for one goal, and the start of a cut to another.
    return zlib.crc32(np.append(ops.convert_to_numpy(layer.kernel), goal_of(layer)).tobytes())


def _n_groups(layer: SparseInputDense) -> int:
    return len(np.unique(group_ids_of(layer)))


def only_cut(layers: Iterable[SparseInputDense]) -> Tensor:
    """Whether each selects by a cut alone. A penalty needs the optimizer's true steps."""
    settings = [layer.settings.values("float32") for layer in layers]
    return ops.all(ops.stack([~it.is_uncut & (it.strength <= 0) for it in settings]))
