"""Brings a new model's output to the level and scale of its target, in the first steps of a cut.

An optimizer would take thousands of steps over a target that is far from zero, or a hundred times
too small or too large, and until then the gradients say nothing of the inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import keras
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.backends import fused, with_shortcut

# The output changes in an optimizer's first updates, and in this first share of a cut.
_FIRST_UPDATES, _FIRST_SHARE = 250, 0.3
# Its scale changes while the mean sign of the loss's slope, over about 4 batches, is beyond 0.75...
_MEMORY, _AGREEMENT = 4, 0.75
# ...by these factors.
_DOWN, _UP = 0.6, 2
# A bias's stride doubles while its gradient keeps this share of the last one's...
_STEADY = 0.75
# ...and is at least this share of the norm of its unit's kernel.
_SHORTEST = 1 / 64
# A stride of this share of that norm shows that the level was off, and Adam's moments are of that.
_TELLING = 0.03
# A bias rests below this share of its steepest gradient, or a rare class's would fall for ever.
_FAINT = 1e-3
# A target far from zero likely varies by this share of its level, and by the second at least.
_LIKELY_SPREAD, _LEAST_SPREAD = 0.02, 1e-3


class Level(NamedTuple):
    """The search for each output unit's bias, by the sign of its gradient as in Rprop.

    Attributes:
        last, steepest: The last gradient, and the largest size of any.
        reach: The largest norm that the unit's kernel has had. A longer stride shows that the
            target lies far from zero.
        anchor: Where the last such stride has ended. The output is scaled about this point.
    """

    stride: Tensor
    last: Tensor
    steepest: Tensor
    reach: Tensor
    anchor: Tensor

    def after(
        self, kernel: Tensor, bias: Tensor, gradient: Tensor, is_early: Tensor
    ) -> tuple[Tensor, "Level"]:
        """The bias after one more stride, and the new state."""
        norms = ops.sqrt(ops.sum(kernel * kernel, axis=tuple(range(len(kernel.shape) - 1))))
        reach = ops.maximum(self.reach, norms)
        steepest = ops.maximum(self.steepest, ops.abs(gradient))
        kept = ops.divide_no_nan(gradient, self.last)
        stride = ops.where(kept > 0, self.stride / 2, self.stride / 4)
        stride = ops.maximum(ops.where(kept > _STEADY, 2 * self.stride, stride), _SHORTEST * norms)
        stride = ops.where(is_early & (ops.abs(gradient) > _FAINT * steepest), stride, 0)
        bias = bias - ops.sign(gradient) * stride
        anchor = ops.where(stride > reach, bias, self.anchor)
        return bias, Level(stride, gradient, steepest, reach, anchor)


class OutputScale:
    """Scales a `kernel` among `variables`, and shifts its bias.

    A long shift clears the optimizer's `moments`. The large gradients of a wrong level would
    otherwise keep all other layers slow for a thousand steps.
    """

    def __init__(
        self,
        kernel: keras.Variable,
        variables: Sequence[keras.Variable],
        moments: Sequence[keras.Variable],
        add_variable: Callable[..., keras.Variable],
    ) -> None:
        place = list(map(id, variables)).index(id(kernel))
        following = variables[place + 1 : place + 3]
        biases = [it for it in following if it.name == "bias" and it.shape == kernel.shape[-1:]]
        self.weights, self._moments = (kernel, *biases[:1]), tuple(moments)
        shapes = {"output_scale": (2,), "output_level": (len(Level._fields), kernel.shape[-1])}
        self.variables = tuple(
            add_variable(shape, dtype=kernel.dtype, name=name) for name, shape in shapes.items()
        )

    def __call__(
        self,
        gradients: Mapping[int, Tensor],
        progresses: Callable[[], list[Tensor]],
        updates: Tensor,
    ) -> Tensor:
        """Says whether it has changed the output so much that earlier gradients mean nothing.

        `gradients` are by the ids of their variables, and `progresses` gives those of the cuts.
        """
        if id(self.weights[0]) not in gradients:
            return ops.zeros((), "bool")
        weights = [each for each in self.weights if id(each) in gradients]
        variables, slopes = [*self.variables, *weights], [gradients[id(each)] for each in weights]

        def adjust() -> Tensor:
            values = [ops.copy(each) for each in variables]
            is_changed, has_moved, *new = fused(_adjusted)(values, slopes, progresses(), updates)
            for variable, value in zip(variables, new, strict=True):
                variable.assign(value)
            for moment in self._moments:
                moment.assign(moment * ops.cast(~has_moved, moment.dtype))
            return is_changed

        return with_shortcut(updates >= _FIRST_UPDATES, lambda: ops.zeros((), "bool"), adjust)


def _adjusted(
    values: list[Tensor], gradients: list[Tensor], progresses: list[Tensor], updates: Tensor
) -> list[Tensor]:
    scale, levels, kernel, *biases = values
    is_early = ops.any(ops.stack([(each > 0) & (each < _FIRST_SHARE) for each in progresses]))
    is_early = is_early & (updates < _FIRST_UPDATES)
    level = Level(*ops.unstack(levels, len(Level._fields)))
    stride = level.stride
    # Of the loss, against the log of the scale.
    slope = ops.sum(kernel * gradients[0])
    if biases:
        slope = slope + ops.sum((biases[0] - level.anchor) * gradients[1])
        biases[0], level = level.after(kernel, biases[0], gradients[1], is_early)
    # While the level is far off, the gradients show nothing else.
    is_far = ops.any(level.stride > level.reach)
    # Nor may the output grow to make up for a level that is still on its way.
    is_steady = ops.any((level.stride == 2 * stride) & (stride > 0))
    trend, steepest = ops.unstack(scale, 2)
    trend = trend + (ops.sign(slope) - trend) / _MEMORY
    steepest = ops.maximum(ops.where(is_far, 0, steepest), -slope)
    # Classes that are already apart would ask for more for ever, but ever more faintly.
    grows = (trend < -_AGREEMENT) & (-slope > steepest / 2) & ~is_far & ~is_steady
    size, distance = (ops.sqrt(ops.sum(each * each)) for each in (kernel, level.anchor))
    grows = grows | (is_far & (2 * size < _LIKELY_SPREAD * distance))
    # A random start that happens to oppose the target would shrink for ever.
    shrinks = (trend > _AGREEMENT) & (size > _LEAST_SPREAD * distance)
    is_due = is_early & (grows | shrinks)
    change = ops.cast(ops.where(is_due, ops.where(grows, _UP - 1, _DOWN - 1), 0), kernel.dtype)
    return [
        is_due | is_far,
        ops.any(level.stride > _TELLING * level.reach),
        ops.stack([trend, steepest]),
        ops.stack(list(level)),
        kernel + change * kernel,
        *(bias + change * (bias - level.anchor) for bias in biases),
    ]
