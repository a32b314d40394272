"""Brings a new model's output to the scale of its target, in the first steps of a cut.

An optimizer would take thousands of steps over a target that is a hundred times too small or too
large, and until then the gradients say nothing of the inputs.
"""

from collections.abc import Callable, Mapping, Sequence

import keras
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.backends import fused, with_shortcut

# The scale changes in an optimizer's first updates, and in this first share of a cut.
_FIRST_UPDATES, _FIRST_SHARE = 150, 0.3
# It changes while the mean sign of the loss's slope, over about 4 batches, is beyond 0.75...
_MEMORY, _AGREEMENT = 4, 0.75
# ...by these factors.
_DOWN, _UP = 0.6, 1.2


class OutputScale:
    """Scales the last kernel among `variables`, with its bias."""

    def __init__(
        self, variables: Sequence[keras.Variable], add_variable: Callable[..., keras.Variable]
    ) -> None:
        last = max(place for place, each in enumerate(variables) if each.name == "kernel")
        biases = [each for each in variables[last + 1 : last + 3] if each.name == "bias"]
        self.weights = (variables[last], *biases[:1])
        self._state = add_variable((2,), dtype="float32", name="output_scale")

    def __call__(
        self,
        gradients: Mapping[int, Tensor],
        progresses: Callable[[], list[Tensor]],
        updates: Tensor,
    ) -> Tensor:
        """Says whether it has changed the scale.

        `gradients` are by the ids of their variables, and `progresses` gives those of the cuts.
        """
        weights = [each for each in self.weights if id(each) in gradients]
        variables, slopes = [self._state, *weights], [gradients[id(each)] for each in weights]

        def rescale() -> Tensor:
            state, *values = map(ops.copy, variables)
            is_rescaled, *new = fused(_rescaled)(state, values, slopes, progresses(), updates)
            for variable, value in zip(variables, new, strict=True):
                variable.assign(value)
            return is_rescaled

        return with_shortcut(updates >= _FIRST_UPDATES, lambda: ops.zeros((), "bool"), rescale)


def _rescaled(
    state: Tensor,
    weights: list[Tensor],
    gradients: list[Tensor],
    progresses: list[Tensor],
    updates: Tensor,
) -> list[Tensor]:
    # Of the loss, against the log of the scale.
    slope = ops.zeros((), "float32")
    for weight, gradient in zip(weights, gradients, strict=True):
        slope = slope + ops.cast(ops.sum(weight * gradient), "float32")
    trend, steepest = ops.unstack(state, 2)
    trend = trend + (ops.sign(slope) - trend) / _MEMORY
    steepest = ops.maximum(steepest, -slope)
    # Classes that are already apart would ask for more for ever, but ever more faintly.
    grows = (trend < -_AGREEMENT) & (-slope > steepest / 2)
    is_early = ops.any(ops.stack([(each > 0) & (each < _FIRST_SHARE) for each in progresses]))
    is_due = is_early & (updates < _FIRST_UPDATES) & (grows | (trend > _AGREEMENT))
    scaled = [ops.where(is_due, ops.where(grows, _UP * w, _DOWN * w), w) for w in weights]
    return [is_due, ops.stack([trend, steepest]), *scaled]
