"""The cut of a kernel to `max_features` inputs, or under `strength="auto"` to those that matter.

While it lasts, the kernel follows its gradient as if the inputs were standardised, and every group
shrinks by a share of a typical step. Only a steady gradient outgrows that, so the random start and
the noise fade, and a dropped row can return. Steps and shrinkage are both relative to the noise in
the gradient, so no scale of the target, and no normalisation above the layer, changes the balance.

Towards `max_features`, the number of groups that may stay falls geometrically. Without it, the
shrinkage rises above the gradient that chance gives an input, but spares the groups that stand many
standard errors from zero. Those stay. A `review` works all this out for the next few steps.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.layers.settings import AUTO
from spinn_keras.optimizers.gradient_record import (
    NOISE_LEFT,
    SHORT_MEMORY,
    TINY,
    Reading,
    Record,
    Tally,
)
from spinn_keras.optimizers.kernel_rows import Rows
from spinn_keras.optimizers.stride import Stride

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
# A short first cut is faster, and towards a goal it fades the random start by e^−this.
_FADING = 3
# Reviews are up to this many steps apart, and a cut has at least the second number of them.
_PERIOD, _FEWEST_REVIEWS = 12, 50
# A row shrinks by this share of a typical step. More loses interactions, and less keeps noise.
_SHRINKAGE = 0.35
# A step leaves at least this share of a row, so that an embedding below it still learns. With much
# more, the faded rows of correlated inputs add up to a predictor, and keep the others out.
_LEAST_KEPT = 0.1
# Between these shares of the cut, the shrinkage rises to what chance gives a group...
_RISE_BEGINS, _RISE_ENDS = 0.4, 0.85
# ...in standard errors this · √(its labels) + √(the second · log(groups)).
_MARGIN, _TAIL = 1.3, 0.45
# An embedding's table learns too late to get more than this share of that.
_LEARNT = 0.7
# With no goal, the shrinkage sets in from this share, as even effects grow from the random start...
_ONSET = 0.3
# ...the steps are this many times as long, so that their noise keeps rows from being memorised
# (longer ones drown correlated inputs)...
_AUTO_PACE = 1.4
# ...a group is spared shrinkage down to this, and the odds grow as its `_standing` ^ the second...
_LEAST_SHRINKAGE, _SPARING = 0.2, 1.5
# ...but less where more than this many stand out, as all do once the rows are known by heart...
_CROWD = 6
# ...and the steps die away over this last share of the cut.
_COOLING = 0.2
# Normalisation undoes any change in the size of a row that has its units to itself, so its standard
# error seems endless, and it shrinks. Beside a signal at twice chance, a group also stays if it is
# within this factor of the largest, and the second above a typical one.
_BELOW_LARGEST, _ABOVE_TYPICAL = 20, 10
# A standard error is at least this share of the strongest group. With no noise to go by, it is the
# second, and a standing of the third is enough.
_LEAST_ERROR, _USUAL_ERROR, _NOISELESS_BAR = 0.005, 0.15, 0.04
# A probe moves the groups by this many of a batch's standard errors, and at most by the second.
_PROBE, _LARGEST_PROBE = 2, 0.5
# A kernel with no row of this many steps has faded, as on pure noise, and shows no curvature.
_FADED = 25
# Where an input's scale seems to grow by more than this between reviews, its row gives way.
_LARGEST_JUMP = 1.5
# Under normalisation nothing holds a unit's size, and a tiny one's gradient would drown the others.
_SMALLEST_UNIT, _FASTEST_GROWTH = 0.3, 1.3
# An input on a smaller scale than this, beside a typical one, takes no larger steps for it.
_SMALLEST_SCALE = 0.1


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
    impacts = norms * reading.effects
    scores = _scores(rows, impacts)
    bar = ops.take(rows.ranked(scores), ops.cast(ops.maximum(goal, 0), "int32"))
    # The standard errors are not known yet.
    reading = reading._replace(batches=0 * goal)
    standing = _standing(rows, reading, impacts, ops.ones_like(scores))
    matters = _matters(rows, reading, norms, standing)
    return ops.cast(ops.where(goal > 0, scores > bar, matters), kernel.dtype)


def started(rows: Rows, reading: Reading, kernel: Tensor) -> tuple[Tensor, Tensor]:
    """A new kernel as for standardised inputs, and biases as large as a unit's input.

    With no bias, odd units such as tanh see no even effect.
    """
    is_single = rows.total(ops.ones_like(reading.scales)) == 1
    kernel = kernel / ops.where(is_single, ops.maximum(reading.scales, _SMALLEST_SCALE), 1)[:, None]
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


def review(
    rows: Rows,
    cut: Cut,
    tally: Tally,
    reading: Reading,
    age: Tensor,
    plan: Plan,
    goal: Tensor,
    kernel: Tensor,
    is_last: bool,
) -> tuple[Stride, Cut]:
    """The steps up to the next review, and where the cut stands after them.

    The `reading` is of `age` batches. `is_last` says that no kernel lies above this one.
    """
    is_auto, scales, n_groups = goal == AUTO, reading.scales, rows.count()
    period = ops.floor(
        ops.maximum(ops.minimum(ops.minimum(age / 5, _PERIOD), plan.steps / _FEWEST_REVIEWS), 1)
    )
    remaining = ops.clip((1 - cut.progress - 1 / plan.steps) / (1 - _WARM_UP), 0, 1)
    size = ops.where(is_auto, n_groups, goal)
    allowed = ops.where(is_auto, size, ops.ceil(size * (cut.start / size) ** remaining - 0.01))
    is_over = ops.where(is_auto, remaining <= 0, allowed <= goal)
    rise = ops.clip((cut.progress - _RISE_BEGINS) / (_RISE_ENDS - _RISE_BEGINS), 0, 1)

    hurry = ops.where(cut.reached > 0, 1, ops.maximum(USUAL_STEPS / plan.steps, 1))
    fading = ops.exp(
        _FADING * (1 - hurry) / USUAL_STEPS * ops.where(is_auto, 0, ops.sign(rows.factors))
    )
    loud = allowed * kernel.shape[0] / n_groups
    quiet = ops.sqrt(ops.minimum(_MOST_LOUD_INPUTS / loud, 1))
    pace = _RATE * NOISE_LEFT * ops.sqrt(hurry) * quiet
    if is_last:
        pace = pace * _gauge(rows, kernel, scales)
    faded = _FADED * pace * kernel.shape[1] ** 0.5
    pace = pace * ops.where(is_auto, _AUTO_PACE * ops.minimum(remaining / _COOLING + 0.1, 1), 1)
    # Columns that are always zero do not count. In the end a group steps as far as one number.
    sizes = ops.maximum(rows.total(ops.cast(scales > 2 * TINY, kernel.dtype)), 1)
    paces = pace * sizes ** (-(1 + rise) / 4)
    variances = ops.maximum(scales * scales, _SMALLEST_SCALE**2 / sizes)
    stride = Stride(
        ops.where(is_over, 0, period),
        1 / ops.minimum(age + 1, SHORT_MEMORY),
        reading.means,
        reading.lowest_level,
        paces / variances / reading.unit,
        pace / ops.maximum(reading.bias_scale, _SMALLEST_SCALE) ** 2 / reading.unit,
        kept=None,
        probe=None,
    )
    kernel = kernel - stride.descent(tally)[0]

    norms = rows.norms(kernel, scales)
    impacts = norms * reading.effects
    scores = _scores(rows, impacts)
    places = ops.cast(ops.stack([allowed, size - 1, size]), "int32")
    bar, last_in, first_out = ops.unstack(ops.take(rows.ranked(scores), places), 3)
    standing = _standing(rows, reading, impacts, sizes)
    # So many inputs would learn the rows by heart while they wait for the rise.
    risen = ops.where(is_auto, ops.maximum(rise, 1 - quiet), rise)
    shrinkage = _SHRINKAGE + risen * _excess(rows, reading, sizes, is_auto)
    spared = ops.where(is_auto, _sparing(rows, standing, sizes), 0)
    shrinkage = _LEAST_SHRINKAGE + (shrinkage - _LEAST_SHRINKAGE) / (1 + spared)
    onset = ops.minimum(_ONSET + (1 - _ONSET) * cut.progress / _RISE_BEGINS, 1)
    shrinkage = shrinkage * ops.where(is_auto, onset, 1)
    shrinkage = shrinkage * ops.sqrt(sizes * kernel.shape[1]) * paces * rows.mean(rows.factors)
    # No row shrinks to nothing: a cut ends on as many as were asked for, and a checkpoint from
    # before its end is not taken for one from after it.
    kept = ops.maximum(1 - shrinkage / (norms + TINY), _LEAST_KEPT) * fading
    kept = ops.where(rows.total(ops.max(ops.abs(kernel), axis=1)) < 1e-12, 1, kept)
    stays = ops.where(is_auto, _matters(rows, reading, norms, standing) | ~is_over, scores > bar)
    # Before the first gradient, as under a last layer of zeros, there are no scores.
    kept = ops.where(age > 0, kept * ops.cast(stays, kernel.dtype), 1)
    is_probed = is_auto & ~is_over & (reading.batches > 0) & (period > 1) & (ops.max(norms) > faded)
    probe = ops.where(is_probed, _probe(rows, reading, impacts, age), 0)

    is_clear = ops.logical_not(is_auto) & (last_in > _CLEAR_LEAD * first_out)
    progress = cut.progress + ops.where(is_clear, _HASTE * period, period) / plan.steps
    return (
        stride._replace(kept=kept, probe=probe),
        Cut(ops.where(is_over, 0, progress), cut.start, ops.where(is_over, goal, cut.reached)),
    )


def _labels(rows: Rows, sizes: Tensor) -> Tensor:
    tables = rows.mean(rows.table_rows)
    return ops.where(tables > 0, tables, sizes)


def _by_chance(rows: Rows, labels: Tensor) -> Tensor:
    """The standard errors that the luckiest group of noise reaches."""
    return _MARGIN * ops.sqrt(ops.maximum(labels - 1, 1)) + ops.sqrt(_TAIL * ops.log(rows.count()))


def _excess(rows: Rows, reading: Reading, sizes: Tensor, is_auto: Tensor) -> Tensor:
    """How far the mean gradient of a row of noise can pass the first shrinkage."""
    labels = _labels(rows, sizes)
    errors = _by_chance(rows, labels)
    # The ranking deals with single numbers. A group must also outdo what it gains by its size.
    errors = ops.where(is_auto, errors, _MARGIN * ops.sqrt(labels) * (1 - 1 / labels))
    errors = ops.where(rows.table_rows > 0, _LEARNT * errors, errors)
    # However many the rows, the noise of the steps alone would keep a large group in sight.
    least = ops.where(is_auto & (rows.table_rows == 0), _SHRINKAGE * (1 - 1 / sizes), 0)
    return ops.maximum(reading.chance * errors / ops.sqrt(sizes) - _SHRINKAGE, least)


def _standing(rows: Rows, reading: Reading, impacts: Tensor, sizes: Tensor) -> Tensor:
    """A group's standard errors from zero on all the rows, over those that chance gives it."""
    shares = impacts / (ops.max(impacts) + TINY)
    errors = ops.minimum(
        impacts * reading.certainty * ops.sqrt(reading.batches), shares / _LEAST_ERROR
    )
    errors = ops.where(reading.batches > 0, errors, shares / _USUAL_ERROR)
    return errors / _by_chance(rows, _labels(rows, sizes))


def _sparing(rows: Rows, standing: Tensor, sizes: Tensor) -> Tensor:
    """The odds of the shrinkage that a group is spared to that which it gets."""
    crowding = ops.maximum(rows.count(ops.minimum(standing, 1) ** 4) / _CROWD, 1)
    # Many columns can stand out by fitting noise, and must not be spared for that.
    luck = ops.where(rows.table_rows > 0, 1, sizes**0.25)
    return (standing / crowding / luck) ** _SPARING


def _matters(rows: Rows, reading: Reading, norms: Tensor, standing: Tensor) -> Tensor:
    impacts = norms * reading.effects
    bar = ops.cast(ops.where(reading.batches > 0, 1.0, _NOISELESS_BAR), impacts.dtype)
    large = ops.maximum(ops.max(norms) / _BELOW_LARGEST, rows.typical(norms**2) * _ABOVE_TYPICAL)
    is_large = (norms > large) & (ops.max(standing) > 2)
    return (standing > bar) | is_large | (impacts >= ops.max(impacts)) | (rows.factors == 0)


def _probe(rows: Rows, reading: Reading, impacts: Tensor, age: Tensor) -> Tensor:
    """A small change of each group's size, up or down as if at random."""
    errors = reading.certainty * ops.sqrt(rows.count(impacts * impacts))
    draws = np.random.default_rng(0).uniform(0, 2 * np.pi, impacts.shape[0])
    turns = rows.total(rows.leaders * ops.convert_to_tensor(draws, impacts.dtype))
    signs = ops.sign(ops.sin(turns * age))
    return signs * ops.minimum(_PROBE / (errors + TINY), _LARGEST_PROBE)


def _scores(rows: Rows, impacts: Tensor) -> Tensor:
    factors = rows.mean(rows.factors)
    return ops.where(factors > 0, impacts / (factors + TINY), 1 / TINY)


def _unit_sizes(kernel: Tensor, reading: Reading) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(kernel * reading.scales[:, None]), axis=0))


def _gauge(rows: Rows, kernel: Tensor, scales: Tensor) -> Tensor:
    """The last kernel is on the target's scale, and its steps follow if that is far from 1."""
    size = ops.sqrt(rows.count(rows.norms(kernel, scales) ** 2) / kernel.shape[1])
    return ops.where(size > 0, ops.minimum(ops.maximum(size / 2, 1), 3 * size), 1)
