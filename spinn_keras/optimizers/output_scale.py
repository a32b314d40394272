"""Brings a new model's output to the level and scale of its target, and keeps it there.

An optimizer would take thousands of steps over a target that is far from zero, or a hundred times
too small or too large, and until then the gradients say nothing of the inputs. Nor do they where
each of its steps moves the output by more than the target varies.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import keras
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.backends import fused, with_shortcut
from spinn_keras.optimizers.cut_status import only_cut
from spinn_keras.optimizers.output_level import Level, unit_norms
from spinn_keras.optimizers.proximal_update import ProximalUpdate

# The output changes in an optimizer's first updates, and in this first share of a cut.
_FIRST_UPDATES, _FIRST_SHARE = 250, 0.3
# Its scale changes while the mean sign of the loss's slope, over about 4 batches, is beyond 0.75...
_MEMORY, _AGREEMENT = 4, 0.75
# ...by these factors.
_DOWN, _UP = 0.6, 2
# A target far from zero likely varies by this share of its level, and by the second at least.
_LIKELY_SPREAD, _LEAST_SPREAD = 0.02, 1e-4
# The optimizer moves a unit's kernel, or its bias, by at most this share of that kernel's norm.
_LONGEST_STEP = 0.05


class Change(NamedTuple):
    """What a step has done to an output.

    Attributes:
        is_large: Whether the earlier gradients now mean nothing.
        factor: That by which its kernel was scaled.
    """

    is_large: Tensor
    factor: Tensor


class OutputScale:
    """Scales a `kernel` among `variables` about the output's mean, and shifts its bias.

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
        before: Mapping[int, Tensor],
        gradients: Mapping[int, Tensor],
        cuts: Sequence[ProximalUpdate],
        updates: Tensor,
    ) -> Change:
        """Follows the optimizer's step from the weights `before`. Both mappings are by id."""
        kernel, levels = self.weights[0], self.variables[1]
        weights = [each for each in self.weights if id(each) in gradients]
        variables = [*self.variables, *weights]

        def leave() -> Change:
            return Change(ops.zeros((), "bool"), ops.ones((), kernel.dtype))

        def adjust() -> Change:
            values = [ops.copy(each) for each in variables]
            starts, slopes = ([own[id(each)] for each in weights] for own in (before, gradients))
            progresses, may_limit = [it.progress for it in cuts], only_cut(it.layer for it in cuts)
            is_large, factor, is_far, *new = fused(_adjusted)(
                values, starts, slopes, progresses, may_limit, updates
            )
            for variable, value in zip(variables, new, strict=True):
                variable.assign(variable.constraint(value) if variable.constraint else value)
            for moment in self._moments:
                moment.assign(moment * ops.cast(~is_far, moment.dtype))
            return Change(is_large, factor)

        if id(kernel) not in gradients:
            return leave()
        return with_shortcut(_is_at_rest(levels, updates), leave, adjust)


def _is_at_rest(levels: Tensor, updates: Tensor) -> Tensor:
    """Whether the first updates are over, and as many have needed no limit. Checking takes time."""
    limited_at = ops.max(levels[Level._fields.index("limited_at")])
    return ops.cast(updates, levels.dtype) >= limited_at + _FIRST_UPDATES


def _adjusted(
    values: list[Tensor],
    before: list[Tensor],
    gradients: list[Tensor],
    progresses: list[Tensor],
    may_limit: Tensor,
    updates: Tensor,
) -> list[Tensor]:
    (scale, levels, *after), norms = values, unit_norms(before[0])
    # Zeros stand in for a bias that is not trained.
    (kernel, bias), stepped, slopes = (
        (*each, ops.zeros_like(norms))[:2] for each in (before, after, gradients)
    )
    is_early = ops.any(ops.stack([(each > 0) & (each < _FIRST_SHARE) for each in progresses]))
    is_early = is_early & (updates < _FIRST_UPDATES)
    earlier = Level(*ops.unstack(levels, len(Level._fields)))
    level, slope = earlier.read(kernel, norms, bias, slopes, is_early)
    # While the level is far off, the gradients show nothing else.
    is_far = ops.any(level.stride > norms)
    factor, scale = _rescaling(scale, slope, earlier, level, norms, is_far)
    factor = ops.where(is_early, factor, 1)

    longest = ops.where(is_far, 0, _LONGEST_STEP * norms)
    longest = ops.where(may_limit & ~_is_at_rest(levels, updates), longest, float("inf"))
    new_kernel, new_bias, is_limited = _limited((kernel, bias), stepped, longest)
    new_bias = new_bias - ops.sign(level.last) * level.stride
    level = level._replace(
        limited_at=ops.where(is_limited, ops.cast(updates, levels.dtype), level.limited_at),
        mean=level.mean + (new_bias - bias),
    )
    weights = factor * new_kernel, new_bias + (factor - 1) * (new_bias - level.mean)
    is_large = ops.not_equal(factor, 1) | is_far
    return [is_large, factor, is_far, scale, ops.stack(list(level)), *weights[: len(before)]]


def _limited(
    before: Sequence[Tensor], after: Sequence[Tensor], longest: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The kernel and the bias after steps of at most `longest`, and the units that went further."""
    # Weights of zero do not count: they have been dropped, or have yet to start.
    kernel_step = (after[0] - before[0]) * ops.sign(before[0])
    lengths = unit_norms(kernel_step), ops.abs(after[1] - before[1])
    kernel, bias = (
        ops.where(length > longest, old + (new - old) * ops.divide_no_nan(longest, length), new)
        for old, new, length in zip(before, after, lengths, strict=True)
    )
    return kernel, bias, ops.maximum(*lengths) > longest


def _rescaling(
    scale: Tensor, slope: Tensor, earlier: Level, level: Level, norms: Tensor, is_far: Tensor
) -> tuple[Tensor, Tensor]:
    """The factor for the output, and the new `scale`: its slope's trend and steepest fall."""
    trend, steepest = ops.unstack(scale, 2)
    trend = trend + (ops.sign(slope) - trend) / _MEMORY
    size, distance = (ops.sqrt(ops.sum(each * each)) for each in (norms, level.mean))
    # A random start that happens to oppose the target would shrink for ever.
    shrinks = (trend > _AGREEMENT) & (size > _LEAST_SPREAD * distance)
    steepest = ops.maximum(ops.where(is_far | shrinks, 0, steepest), -slope)
    # The output may not grow to make up for a level that is still on its way.
    is_steady = ops.any((level.stride == 2 * earlier.stride) & (earlier.stride > 0))
    # Classes that are already apart would ask for more for ever, but ever more faintly.
    grows = (trend < -_AGREEMENT) & (-slope > steepest / 2) & ~is_far & ~is_steady
    grows = grows | (is_far & (2 * size < _LIKELY_SPREAD * distance))
    factor = ops.where(grows, _UP, ops.where(shrinks, _DOWN, ops.ones_like(trend)))
    return factor, ops.stack([trend, steepest])
