"""The search for the bias of each output unit, and for the mean of what the unit gives."""

from collections.abc import Sequence
from typing import NamedTuple

from keras import ops

from spinn_keras._utils.types import Tensor

# A stride doubles while the gradient keeps this share of the last one's...
_STEADY = 0.75
# ...and is at least this share of the norm of its unit's kernel.
_SHORTEST = 1 / 64
# A bias rests below this share of its steepest gradient, or a rare class's would fall for ever.
_FAINT = 1e-3
# The mean takes this share of the correction that one batch asks for.
_TRUST = 0.5


def by_unit(values: Tensor) -> Tensor:
    """The sum over each output unit's share of a kernel."""
    return ops.sum(values, axis=tuple(range(len(values.shape) - 1)))


def unit_norms(kernel: Tensor) -> Tensor:
    return ops.sqrt(by_unit(kernel * kernel))


class Level(NamedTuple):
    """Where the search stands. It goes by the sign of the bias's gradient, as Rprop does.

    Attributes:
        last, steepest: The last gradient, and the largest size of any.
        limited_at: The last update at which the optimizer's step was too long for the unit.
        mean: That of the unit's output, before any activation.
    """

    stride: Tensor
    last: Tensor
    steepest: Tensor
    limited_at: Tensor
    mean: Tensor

    def read(
        self,
        kernel: Tensor,
        norms: Tensor,
        bias: Tensor,
        gradients: Sequence[Tensor],
        is_early: Tensor,
    ) -> tuple["Level", Tensor]:
        """The state after one batch, and the slope of its loss against the log of the scale."""
        gradient = gradients[1]
        offset = ops.where(self.steepest > 0, self.mean - bias, 0)
        slopes = by_unit(kernel * gradients[0]) - offset * gradient
        # An error in the mean adds that multiple of the bias's gradient to a slope. So the
        # regression of the one on the other corrects it, by a bounded step.
        noise = ops.divide_no_nan(slopes, 2 * norms + ops.abs(offset)) ** 2
        offset = offset + _TRUST * slopes * ops.divide_no_nan(gradient, gradient**2 + noise)

        steepest = ops.maximum(self.steepest, ops.abs(gradient))
        kept = ops.divide_no_nan(gradient, self.last)
        stride = ops.where(kept > 0, self.stride / 2, self.stride / 4)
        stride = ops.maximum(ops.where(kept > _STEADY, 2 * self.stride, stride), _SHORTEST * norms)
        is_clear = ops.abs(gradient) > _FAINT * ops.minimum(steepest, norms)
        stride = ops.where(is_early & is_clear, stride, 0)
        return Level(stride, gradient, steepest, self.limited_at, bias + offset), ops.sum(slopes)
