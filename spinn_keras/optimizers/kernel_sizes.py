"""The sizes of a kernel's rows and units during a cut, where its steps alone do not hold them."""

import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.gradient_record import SHORT_MEMORY, TINY, Reading, Record
from spinn_keras.optimizers.kernel_rows import Rows

# An input on a smaller scale than this, beside a typical one, takes no larger steps for it.
SMALLEST_SCALE = 0.1
# Where an input's scale seems to grow by more than this between reviews, its row gives way.
_LARGEST_JUMP = 1.5
# Under normalisation nothing holds a unit's size, and a tiny one's gradient would drown the others.
_SMALLEST_UNIT, _FASTEST_GROWTH = 0.3, 1.3


def started(rows: Rows, reading: Reading, kernel: Tensor) -> tuple[Tensor, Tensor]:
    """A new kernel as for standardised inputs, and biases as large as a unit's input.

    With no bias, odd units such as tanh see no even effect.
    """
    is_single = rows.total(ops.ones_like(reading.scales)) == 1
    kernel = kernel / ops.where(is_single, ops.maximum(reading.scales, SMALLEST_SCALE), 1)[:, None]
    pattern = ops.convert_to_tensor(np.cos(2.4 * np.arange(kernel.shape[1])), kernel.dtype)
    size = ops.sqrt(ops.mean(_unit_sizes(kernel, reading) ** 2))
    return kernel, pattern * size - ops.sum(reading.means[:, None] * kernel, axis=0)


def tamed(earlier: Record, record: Record, kernel: Tensor) -> Tensor:
    """The kernel, with less of each row whose input has proved far larger than it seemed.

    An input that is large only in a few well-fitted rows seems small, until one of them is missed.
    """
    kept = _LARGEST_JUMP * ops.sqrt((earlier.jitter + TINY) / (record.jitter + TINY))
    return kernel * ops.where(earlier.age > SHORT_MEMORY, ops.minimum(kept, 1), 1)[:, None]


def propped_up(reading: Reading, kernel: Tensor) -> Tensor:
    sizes = _unit_sizes(kernel, reading)
    return kernel * ops.clip(_SMALLEST_UNIT / (sizes + TINY), 1, _FASTEST_GROWTH)


def gauge(rows: Rows, reading: Reading, kernel: Tensor) -> Tensor:
    """The last kernel is on the target's scale, and its steps follow if that is far from 1."""
    size = ops.sqrt(rows.count(rows.norms(kernel, reading.scales) ** 2) / kernel.shape[1])
    return ops.where(size > 0, ops.minimum(ops.maximum(size / 2, 1), 3 * size), 1)


def _unit_sizes(kernel: Tensor, reading: Reading) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(kernel * reading.scales[:, None]), axis=0))
