"""The cut of a kernel to `max_features` inputs.

While it lasts, the kernel follows its gradient as if the inputs were standardised, and every row
shrinks by a share of a typical step. Only a steady gradient outgrows that, so the random start and
the noise fade, and a dropped row can return. The number of rows that may stay falls geometrically.
Rows are only compared with each other, so no normalisation or rescaling above the layer undoes it.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.layers.sparse_input_dense import SparseInputDense, group_ids_of, penalty_of

# The updates that a cut takes where the length of training is not known...
USUAL_STEPS = 1000
# ...and where it is, this share of them, so that the survivors recover...
_SHARE_OF_TRAINING = 0.5
# ...within these limits. A shorter cut would settle on chance, and a longer one finds no more.
_FEWEST_STEPS, _MOST_STEPS = 200, 3000
# No input leaves in this first share of a cut: an interaction takes time to show.
_WARM_UP = 0.15
# Once the last input to stay has this multiple of the next one's score, the choice is clear...
_CLEAR_LEAD = 2
# ...and the cut goes this much faster.
_HASTE = 6
# The kernel moves as under Adam at this rate, whatever the optimizer...
_RATE = 0.01
# ...but slower with more inputs than this, whose noise would swamp the units...
_MOST_LOUD_INPUTS = 200
# ...and at most this many times faster than the optimizer moves it.
_MOST_BOOST = 10
# A first cut of fewer than the usual steps is faster, and fades the random start by e^−this.
_FADING = 3
# The share of a batch's noise that Adam's mean of gradients keeps.
_ADAM_NOISE = 0.23
# A row shrinks by this share of a typical step. More loses interactions, and less keeps noise.
_SHRINKAGE = 0.35
# The updates over which the size of an input's gradient, and so of the input, is averaged.
_MEMORY = 200
# An input on a smaller scale than this, beside a typical one, takes no larger steps for it.
_SMALLEST_SCALE = 0.1
_TINY = 1e-30


class Cut(NamedTuple):
    """The state of a cut.

    Attributes:
        progress: From 0, before and after a cut, towards 1.
        start: The number of groups that it began with.
        power: For each input, the mean square of its recent gradients.
        jitter: The part of that which is noise, as the change from the `last_gradient` shows it.
        reached: The goal that the last cut ended on, or 0.
    """

    progress: Tensor
    start: Tensor
    power: Tensor
    jitter: Tensor
    last_gradient: Tensor
    reached: Tensor


def cut_steps_within(training_steps: float) -> int:
    return int(np.clip(_SHARE_OF_TRAINING * training_steps, _FEWEST_STEPS, _MOST_STEPS))


class Rows:
    """The rows of a layer's kernel, as groups that stay or leave whole."""

    def __init__(self, layer: SparseInputDense) -> None:
        dtype = layer.kernel.dtype
        self._penalty = penalty_of(layer, dtype)
        self._leaders = group_ids_of(layer) == np.arange(layer.kernel.shape[0])
        self._is_grouped = not self._leaders.all()
        self._dtype, self.n_groups = dtype, int(self._leaders.sum())
        self.factors = self._penalty.group_mean(self._penalty.factors)
        self.penalised = ops.sign(self.factors)

    def in_use(self, kernel: Tensor) -> Tensor:
        """1 for each row of a group that is not zero, and 0 for the others."""
        sizes = self._penalty.group_mean(ops.sum(ops.abs(kernel), axis=1))
        return ops.cast(ops.not_equal(sizes, 0), self._dtype)

    def count(self, in_use: Tensor) -> Tensor:
        return ops.sum(self._of_leaders(in_use))

    def scores(self, kernel: Tensor, scales: Tensor | float = 1.0) -> Tensor:
        """Each group's norm for standardised inputs, over its penalty factor."""
        squares = self._penalty.group_mean(ops.sum(kernel * kernel, axis=1) * scales * scales)
        return ops.where(self.factors > 0, ops.sqrt(squares) / (self.factors + _TINY), 1 / _TINY)

    def ranked(self, scores: Tensor) -> Tensor:
        """The groups' scores from the highest down, and then at least one 0."""
        return ops.pad(-ops.sort(-self._of_leaders(scores)), [[0, 1]])

    def strongest(self, scores: Tensor, count: int) -> Tensor:
        """1 for the rows of the `count` best groups."""
        return ops.cast(scores > self.ranked(scores)[count], self._dtype)

    def _of_leaders(self, per_row: Tensor) -> Tensor:
        if not self._is_grouped:
            return per_row
        return per_row * ops.convert_to_tensor(self._leaders, self._dtype)


def input_scales(power: Tensor, jitter: Tensor) -> tuple[Tensor, Tensor]:
    """Each input's scale beside a typical one's, and the size of a typical gradient.

    The noise in a row's gradient is in proportion to its input. A large batch leaves little of it,
    and then the scales are drawn towards 1.
    """
    typical, typical_noise = _typical(power), _typical(jitter)
    trust = ops.minimum(typical_noise / typical, 1) ** 2 * ops.sign(ops.max(jitter))
    return (ops.sqrt(jitter) / typical_noise + _TINY) ** trust, typical


def _typical(squares: Tensor) -> Tensor:
    """The geometric mean of the roots, without the inputs that are always zero."""
    varies = ops.cast(squares > 1e-8 * ops.mean(squares), squares.dtype)
    return ops.exp(ops.sum(varies * ops.log(squares + _TINY)) / ops.maximum(ops.sum(varies), 1) / 2)


def cut_step(
    rows: Rows,
    cut: Cut,
    kernel: Tensor,
    change: Tensor,
    gradient: Tensor,
    noise: float,
    goal: Tensor,
    steps: Tensor,
) -> tuple[Tensor, Cut]:
    """One of `steps` updates towards `goal` groups, in place of the optimizer's `change`.

    `gradient` is the optimizer's mean of gradients, which keeps the share `noise` of a batch's.
    """
    age = ops.minimum(cut.progress * steps + 1, _MEMORY)
    power = cut.power + (ops.mean(gradient * gradient, axis=1) - cut.power) / age
    turn = (gradient - cut.last_gradient) * ops.sign(cut.progress)
    turns = ops.mean(turn * turn, axis=1) * (1 + noise**2) / (4 * noise**2)
    jitter = cut.jitter + (turns - cut.jitter) / age
    scales, typical = input_scales(power, jitter)
    remaining = ops.clip((1 - cut.progress - 1 / steps) / (1 - _WARM_UP), 0, 1)
    allowed = ops.ceil(goal * (cut.start / goal) ** remaining - 0.01)

    hurry = ops.where(cut.reached > 0, 1, ops.maximum(USUAL_STEPS / steps, 1))
    kernel = kernel * ops.exp(_FADING * (1 - hurry) / USUAL_STEPS * rows.penalised)[:, None]
    pace = _RATE * noise * ops.sqrt(hurry * ops.minimum(_MOST_LOUD_INPUTS / allowed, 1))
    pace = ops.minimum(pace, _MOST_BOOST * ops.sqrt(ops.mean(change * change)))
    variances = ops.maximum(scales, _SMALLEST_SCALE) ** 2
    kernel = kernel - gradient * (pace / typical / variances)[:, None]

    scores = rows.scores(kernel, scales)
    places = ops.cast(ops.stack([allowed, goal - 1, goal]), "int32")
    bar, last_in, first_out = ops.unstack(ops.take(rows.ranked(scores), places), 3)
    shrinkage = _SHRINKAGE * _ADAM_NOISE / noise * kernel.shape[1] ** 0.5 * pace
    # No row shrinks to nothing, so that the cut ends on as many as were asked for.
    kept = ops.maximum(1 - shrinkage / (scores + _TINY), 1e-3) * ops.cast(scores > bar, power.dtype)
    # Before the first gradient, as under a last layer of zeros, there are no scores.
    kept = ops.where(ops.max(power) > 0, kept, 1)
    haste = 1 + (_HASTE - 1) * ops.cast(last_in > _CLEAR_LEAD * first_out, power.dtype)
    progress = (cut.progress + haste / steps) * ops.cast(allowed > goal, power.dtype)
    reached = ops.where(allowed > goal, cut.reached, goal)
    return kernel * kept[:, None], Cut(progress, cut.start, power, jitter, gradient, reached)
