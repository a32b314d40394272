"""The cut of a kernel to `max_features` inputs, or under `strength="auto"` to those that matter.

While it lasts, the kernel follows its gradient as if the inputs were standardised, and every group
shrinks by a share of a typical step. Only a steady gradient outgrows that, so the random start and
the noise fade, and a dropped row can return. Steps and shrinkage are both relative to the noise in
the gradient, so no scale of the target, and no normalisation above the layer, changes the balance.

Towards `max_features`, the number of groups that may stay falls geometrically. Without it, the
shrinkage rises above the gradient that chance gives an input, and what outlasts that stays.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.layers.settings import AUTO
from spinn_keras.optimizers.gradient_record import NOISE_LEFT, TINY, Reading, Record
from spinn_keras.optimizers.kernel_rows import Rows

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
# ...but slower with more inputs than this, whose noise would swamp the units.
_MOST_LOUD_INPUTS = 200
# A first cut of fewer than the usual steps is faster, and fades the random start by e^−this.
_FADING = 3
# A row shrinks by this share of a typical step. More loses interactions, and less keeps noise.
_SHRINKAGE = 0.35
# Between these shares of the cut, the shrinkage rises to a multiple of chance...
_RISE_BEGINS, _RISE_ENDS = 0.4, 0.75
# ...which is this for a large group, plus √(the second · log(groups) / its degrees of freedom).
_MARGIN, _TAIL = 1.3, 0.6
# An embedding fits noise with its labels to this power as degrees of freedom, up to the second.
_FREEDOM_OF_LABELS, _MOST_FREEDOM = 1.4, 800
# With no goal, the strongest number shrinks 1 + this times less than the weakest, and in the
# end 1 + the second...
_CONCAVITY, _LAST_CONCAVITY = 3, 1
# ...each unit gets back this share of the size that it loses, up to the second as a factor...
_GIVEN_BACK, _MOST_GIVEN_BACK = 0.7, 1.05
# ...the steps die away over this last share of the cut...
_COOLING = 0.2
# ...and a group stays if it then has this share of the whole kernel's norm.
_SMALLEST_SHARE = 0.015
# An input on a smaller scale than this, beside a typical one, takes no larger steps for it.
_SMALLEST_SCALE = 0.1
# The bias moves by at most this many typical steps.
_LONGEST_BIAS_STEP = 6


class Plan(NamedTuple):
    """The batches that a cut takes at most, and those of an epoch, or 0 if that is not known."""

    steps: Tensor
    batches: Tensor


class Cut(NamedTuple):
    """Where a cut stands.

    Attributes:
        progress: From 0, before and after a cut, towards 1.
        start: The number of groups that it began with, or that `AUTO` has settled on.
        reached: The goal that training has last settled on: see `Values.goal`. At first it is 0.
    """

    progress: Tensor
    start: Tensor
    reached: Tensor


def cut_steps_within(training_steps: float) -> int:
    return int(np.clip(_SHARE_OF_TRAINING * training_steps, _FEWEST_STEPS, _MOST_STEPS))


def is_due(cut: Cut, goal: Tensor, count: Tensor, n_groups: Tensor) -> Tensor:
    """Whether the next step is a cut's, with `count` groups in use. Takes numbers or tensors."""
    is_new, is_under_way = cut.reached != goal, cut.progress > 0
    to_limit = (goal > 0) & (is_under_way | (count > goal) | (is_new & (count < goal)))
    # A new optimizer takes a kernel with some rows of zeros for one that has been cut.
    is_open = (cut.reached != 0) | (count == n_groups) | (count == 0)
    has_other_weights = (cut.reached == goal) & (count > cut.start)
    return to_limit | ((goal == AUTO) & (is_under_way | (is_new & is_open) | has_other_weights))


def survivors(rows: Rows, reading: Reading, kernel: Tensor, goal: Tensor) -> Tensor:
    """1 for the rows that stay if the cut ends now, and 0 for the others."""
    norms = rows.norms(kernel, reading.scales)
    scores = _scores(rows, reading, norms)
    bar = ops.take(rows.ranked(scores), ops.cast(ops.maximum(goal, 0), "int32"))
    return ops.cast(ops.where(goal > 0, scores > bar, _matters(rows, norms)), norms.dtype)


def cut_step(
    rows: Rows,
    cut: Cut,
    record: Record,
    plan: Plan,
    goal: Tensor,
    kernel: Tensor,
    bias_gradient: Tensor,
    is_last: bool,
) -> tuple[Tensor, Tensor, Cut]:
    """The next kernel, in place of the optimizer's, and a further step for the bias.

    `record` ends with this batch's gradient. `is_last` says that no kernel lies above this one.
    """
    reading, is_auto, dtype = record.read(rows, plan.batches), goal == AUTO, kernel.dtype
    scales, n_groups = reading.scales, rows.count()
    remaining = ops.clip((1 - cut.progress - 1 / plan.steps) / (1 - _WARM_UP), 0, 1)
    size = ops.where(is_auto, n_groups, goal)
    allowed = ops.where(is_auto, size, ops.ceil(size * (cut.start / size) ** remaining - 0.01))
    rise = ops.clip((cut.progress - _RISE_BEGINS) / (_RISE_ENDS - _RISE_BEGINS), 0, 1)

    hurry = ops.where(cut.reached > 0, 1, ops.maximum(USUAL_STEPS / plan.steps, 1))
    fading = ops.exp(_FADING * (1 - hurry) / USUAL_STEPS * ops.sign(rows.factors))
    kernel = kernel * fading[:, None]
    loud = allowed * kernel.shape[0] / n_groups
    pace = _RATE * NOISE_LEFT * ops.sqrt(hurry * ops.minimum(_MOST_LOUD_INPUTS / loud, 1))
    pace = pace * ops.where(is_auto, ops.minimum((1.02 - cut.progress) / _COOLING, 1), 1)
    if is_last:
        pace = pace * _gauge(rows, kernel, scales)
    # Columns that are always zero do not count. In the end a group steps as far as one number.
    sizes = ops.maximum(rows.total(ops.sign(record.power)), 1)
    paces = pace * sizes ** (-(1 + rise) / 4)
    variances = ops.maximum(scales * scales, _SMALLEST_SCALE**2 / sizes)
    kernel = kernel - record.mean_gradient / reading.unit * (paces / variances)[:, None]

    norms = rows.norms(kernel, scales)
    scores = _scores(rows, reading, norms)
    places = ops.cast(ops.stack([allowed, size - 1, size]), "int32")
    bar, last_in, first_out = ops.unstack(ops.take(rows.ranked(scores), places), 3)
    shrinkage = _threshold(rows, reading, sizes, rise, is_auto) * kernel.shape[1] ** 0.5 * paces
    # Many labels reach a large norm by fitting noise, and must not be spared for that.
    per_label = norms / ops.sqrt(ops.maximum(sizes, rows.mean(rows.table_rows)))
    concavity = _CONCAVITY + rise * (_LAST_CONCAVITY - _CONCAVITY)
    relief = ops.where(is_auto, concavity * per_label / (ops.max(norms) + TINY), 0)
    shrinkage = shrinkage * rows.mean(rows.factors) / (1 + relief)
    # No row shrinks to nothing: a cut ends on as many as were asked for, and a checkpoint from
    # before its end is not taken for one from after it.
    kept = ops.maximum(1 - shrinkage / (norms + TINY), 1e-3)
    kept = ops.where(rows.total(ops.max(ops.abs(kernel), axis=1)) < 1e-12, 1, kept)
    kernel = kernel * _lost_size(kernel, scales, kept) ** ops.where(is_auto, _GIVEN_BACK * rise, 0)

    is_clear = ops.logical_not(is_auto) & (last_in > _CLEAR_LEAD * first_out)
    progress = cut.progress + (1 + (_HASTE - 1) * ops.cast(is_clear, dtype)) / plan.steps
    is_over = ops.where(is_auto, progress >= 1, allowed <= goal)
    stays = ops.where(is_auto, _matters(rows, norms * kept) | ~is_over, scores > bar)
    # Before the first gradient, as under a last layer of zeros, there are no scores.
    kept = ops.where(record.age > 0, kept * ops.cast(stays, dtype), 1)
    limit = _LONGEST_BIAS_STEP
    return (
        kernel * kept[:, None],
        -pace * ops.clip(bias_gradient / reading.unit, -limit, limit),
        Cut(ops.where(is_over, 0, progress), cut.start, ops.where(is_over, goal, cut.reached)),
    )


def _threshold(
    rows: Rows, reading: Reading, sizes: Tensor, rise: Tensor, is_auto: Tensor
) -> Tensor:
    """The mean gradient, in typical ones, that a group needs to hold its ground."""
    learnt = ops.minimum(rows.mean(rows.table_rows) ** _FREEDOM_OF_LABELS, _MOST_FREEDOM)
    freedom = ops.maximum(sizes, learnt)
    tail = ops.sqrt(_TAIL * ops.log(rows.count()) / freedom)
    alone = reading.chance * (_MARGIN + tail) - _SHRINKAGE
    # The ranking deals with single numbers. A group must also outdo what it gains by its size.
    ranked = ops.maximum(reading.chance * _MARGIN - _SHRINKAGE, 0) * (1 - 1 / freedom)
    extra = rise * ops.where(is_auto, alone, ranked) * ops.sqrt(freedom)
    return ops.maximum(_SHRINKAGE * ops.sqrt(sizes) + extra, 0)


def _lost_size(kernel: Tensor, scales: Tensor, kept: Tensor) -> Tensor:
    """The factor by which each unit's input shrinks if the rows keep these shares.

    Under normalisation no gradient opposes that loss, and true inputs would sink into the noise.
    """
    squares = ops.square(kernel * scales[:, None])
    before, after = ops.sum(squares, axis=0), ops.sum(squares * ops.square(kept)[:, None], axis=0)
    return ops.minimum(ops.sqrt((before + TINY) / (after + TINY)), _MOST_GIVEN_BACK)


def _scores(rows: Rows, reading: Reading, norms: Tensor) -> Tensor:
    factors = rows.mean(rows.factors)
    return ops.where(factors > 0, norms * reading.effects / (factors + TINY), 1 / TINY)


def _matters(rows: Rows, norms: Tensor) -> Tensor:
    bar = ops.minimum(_SMALLEST_SHARE * ops.sqrt(rows.count(norms * norms)), ops.max(norms) / 2)
    return (norms > bar) | (rows.factors == 0)


def _gauge(rows: Rows, kernel: Tensor, scales: Tensor) -> Tensor:
    """The last kernel is on the target's scale, and its steps follow if that is far from 1."""
    size = ops.sqrt(rows.count(rows.norms(kernel, scales) ** 2) / kernel.shape[1])
    return ops.where(size > 0, ops.minimum(ops.maximum(size / 2, 1), 3 * size), 1)
