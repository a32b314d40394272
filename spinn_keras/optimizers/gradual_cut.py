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
from spinn_keras.optimizers.evidence import Evidence
from spinn_keras.optimizers.gradient_record import NOISE_LEFT, SHORT_MEMORY, TINY, Reading, Tally
from spinn_keras.optimizers.kernel_rows import Rows
from spinn_keras.optimizers.kernel_sizes import SMALLEST_SCALE, gauge
from spinn_keras.optimizers.stride import Stride

# The updates that a cut takes where the length of training is not known...
USUAL_STEPS = 1000
# ...and where it is, this share of them, so that the survivors recover...
_SHARE_OF_TRAINING = 2 / 3
# ...within these limits. A shorter cut would settle on chance, and a longer one finds no more.
_FEWEST_STEPS, _MOST_STEPS = 200, 3000
# No input leaves in this first share of a cut: an interaction takes time to show.
_WARM_UP = 0.15
# Nor, in its first half, before this many batches at the output's present scale have ranked them.
_FEWEST_BATCHES = 40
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
# So do those of very many inputs. With no goal to thin them out, the share falls with their number,
# down to this. With less, the row of a column of zeros would underflow between two reviews.
_LEAST_KEPT_OF_MANY = 0.01
# Between these shares of the cut, the shrinkage rises to what chance gives a group.
_RISE_BEGINS, _RISE_ENDS = 0.4, 0.85
# An embedding's table learns too late to get more than this share of that.
_LEARNT = 0.7
# The shrinkage sets in from this share, as even effects grow slowly from the random start.
_ONSET = 0.3
# With no goal, the steps are this many times as long, so that their noise keeps rows from being
# memorised (longer ones drown correlated or unscaled inputs)...
_AUTO_PACE = 1.4
# ...a group is spared shrinkage down to this, and the odds grow as its standing ^ the second...
_LEAST_SHRINKAGE, _SPARING = 0.2, 1.5
# ...but less where more than this many stand out, as all do once the rows are known by heart...
_CROWD = 6
# ...and the steps die away over this last share of the cut.
_COOLING = 0.2
# A kernel with no row of this many steps has faded, as on pure noise, and shows no curvature.
_FADED = 25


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
    # Unless its layer knows better (see `recalled`), a kernel with some rows of zeros has been cut.
    is_open = (cut.reached != 0) | (count == n_groups) | (count == 0)
    has_other_weights = (cut.reached == goal) & (count > cut.start)
    return to_limit | ((goal == AUTO) & (is_under_way | (is_new & is_open) | has_other_weights))


class Stage(NamedTuple):
    """What follows from a cut's progress.

    Attributes:
        period: The steps up to the next review.
        remaining: Falls from 1 to 0 after the warm-up.
        allowed: The number of groups that may stay.
        rise: Goes from 0 to 1 as the shrinkage rises.
        onset: The share of the shrinkage that has set in. Only a first cut holds any back.
        hurry, quiet: See `_FADING` and `_MOST_LOUD_INPUTS`.
    """

    period: Tensor
    remaining: Tensor
    allowed: Tensor
    rise: Tensor
    onset: Tensor
    hurry: Tensor
    quiet: Tensor

    @classmethod
    def of(cls, rows: Rows, cut: Cut, age: Tensor, plan: Plan, goal: Tensor) -> "Stage":
        period = ops.minimum(ops.minimum(age / 5, _PERIOD), plan.steps / _FEWEST_REVIEWS)
        remaining = ops.clip((1 - cut.progress - 1 / plan.steps) / (1 - _WARM_UP), 0, 1)
        size = ops.maximum(goal, 1)
        narrowed = ops.ceil(size * (cut.start / size) ** remaining - 0.01)
        is_unsure = (age < _FEWEST_BATCHES) & (remaining > 0.5)
        allowed = ops.where(goal == AUTO, rows.count(), ops.where(is_unsure, cut.start, narrowed))
        is_first = cut.reached <= 0
        onset = ops.minimum(_ONSET + (1 - _ONSET) * cut.progress / _RISE_BEGINS, 1)
        return cls(
            ops.floor(ops.maximum(period, 1)),
            remaining,
            allowed,
            ops.clip((cut.progress - _RISE_BEGINS) / (_RISE_ENDS - _RISE_BEGINS), 0, 1),
            ops.where(is_first, onset, 1),
            ops.where(is_first, ops.maximum(USUAL_STEPS / plan.steps, 1), 1),
            _quiet(rows, allowed),
        )


class Verdict(NamedTuple):
    """What one kind of cut does with the groups until the next review.

    Attributes:
        shrinkage: As a share of a typical step.
        kept: The share of each row that a step then leaves: 0 for a group that is out.
        speed: How fast the cut goes on, beside its plan.
    """

    shrinkage: Tensor
    kept: Tensor
    speed: Tensor
    is_over: Tensor


def survivors(rows: Rows, reading: Reading, kernel: Tensor, goal: Tensor) -> Tensor:
    """1 for the rows that stay if the cut ends now, and 0 for the others."""
    # The standard errors are not known yet.
    evidence = Evidence(
        rows, reading._replace(batches=0 * goal), kernel, ops.ones_like(rows.factors)
    )
    (bar,) = evidence.ranked(ops.maximum(goal, 0))
    matters = evidence.matters(_quiet(rows, rows.count()))
    return ops.cast(ops.where(goal > 0, evidence.scores > bar, matters), kernel.dtype)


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
    is_auto, stage, units = goal == AUTO, Stage.of(rows, cut, age, plan, goal), kernel.shape[1]
    usual_pace = _RATE * NOISE_LEFT * ops.sqrt(stage.hurry) * stage.quiet
    if is_last:
        usual_pace = usual_pace * gauge(rows, reading, kernel)
    cooling = ops.minimum(stage.remaining / _COOLING + 0.1, 1)
    pace = usual_pace * ops.where(is_auto, _AUTO_PACE * cooling, 1)
    # Columns that are always zero do not count. In the end a group steps as far as one number.
    sizes = ops.maximum(rows.total(ops.cast(reading.scales > 2 * TINY, kernel.dtype)), 1)
    paces = pace * sizes ** (-(1 + stage.rise) / 4)
    stride = _descent(reading, age, sizes, paces, pace)
    kernel = kernel - stride.descent(tally)[0]

    evidence = Evidence(rows, reading, kernel, sizes)
    both = _against_chance(evidence, stage), _towards_limit(evidence, stage, goal)
    verdict = Verdict(*(ops.where(is_auto, *pair) for pair in zip(*both, strict=True)))
    typical_steps = ops.sqrt(sizes * units) * paces
    shrinkage = verdict.shrinkage * stage.onset * typical_steps * rows.mean(rows.factors)
    # No row shrinks to nothing: a cut ends on as many as were asked for, and a checkpoint from
    # before its end is not taken for one from after it.
    of_many = ops.maximum(_LEAST_KEPT * stage.quiet**2, _LEAST_KEPT_OF_MANY)
    least = ops.where(is_auto & (rows.table_rows == 0), of_many, _LEAST_KEPT)
    kept = ops.maximum(1 - shrinkage / (evidence.norms + TINY), least) * verdict.kept
    kept = ops.where(rows.total(ops.max(ops.abs(kernel), axis=1)) < 1e-12, ops.sign(kept), kept)
    # Before the first gradient, as under a last layer of zeros, there are no scores.
    kept = ops.where(age > 0, kept, 1)

    period = ops.where(verdict.is_over, 0, stage.period)
    has_faded = ops.max(evidence.norms) <= _FADED * usual_pace * units**0.5
    is_probed = is_auto & (reading.batches > 0) & (period > 1) & ~has_faded
    probe = ops.where(is_probed, evidence.probe(age), 0)
    progress = ops.where(verdict.is_over, 0, cut.progress + verdict.speed * period / plan.steps)
    return (
        stride._replace(period=period, kept=kept, probe=probe),
        Cut(progress, cut.start, ops.where(verdict.is_over, goal, cut.reached)),
    )


def _quiet(rows: Rows, allowed: Tensor) -> Tensor:
    loud = allowed * rows.factors.shape[0] / rows.count()
    return ops.sqrt(ops.minimum(_MOST_LOUD_INPUTS / loud, 1))


def _descent(reading: Reading, age: Tensor, sizes: Tensor, paces: Tensor, pace: Tensor) -> Stride:
    """A stride that only goes down the gradient: the rows at `paces`, and the bias at `pace`."""
    variances = ops.maximum(reading.scales * reading.scales, SMALLEST_SCALE**2 / sizes)
    return Stride(
        period=None,
        weight=1 / ops.minimum(age + 1, SHORT_MEMORY),
        means=reading.means,
        lowest_level=reading.lowest_level,
        paces=paces / variances / reading.unit,
        bias_pace=pace / ops.maximum(reading.bias_scale, SMALLEST_SCALE) ** 2 / reading.unit,
        kept=None,
        probe=None,
    )


def _towards_limit(evidence: Evidence, stage: Stage, goal: Tensor) -> Verdict:
    size = ops.maximum(goal, 1)
    bar, last_in, first_out = evidence.ranked(stage.allowed, size - 1, size)
    # The ranking deals with single numbers. A group must also outdo what it gains by its size.
    excess = ops.relu(_excess(evidence, evidence.by_size()))
    fading = ops.exp(_FADING * (1 - stage.hurry) / USUAL_STEPS * ops.sign(evidence.rows.factors))
    return Verdict(
        _SHRINKAGE + stage.rise * excess,
        ops.where(evidence.scores > bar, fading, 0),
        ops.where(last_in > _CLEAR_LEAD * first_out, _HASTE, ops.ones_like(goal)),
        stage.allowed <= goal,
    )


def _against_chance(evidence: Evidence, stage: Stage) -> Verdict:
    # However many the rows, the noise of the steps alone would keep a large group in sight.
    least = ops.where(evidence.rows.table_rows == 0, _SHRINKAGE * (1 - 1 / evidence.sizes), 0)
    excess = ops.maximum(_excess(evidence, evidence.by_chance), least)
    # So many inputs would learn the rows by heart while they wait for the rise.
    shrinkage = _SHRINKAGE + ops.maximum(stage.rise, 1 - stage.quiet) * excess
    shrinkage = _LEAST_SHRINKAGE + (shrinkage - _LEAST_SHRINKAGE) / (1 + _sparing(evidence))
    is_over = stage.remaining <= 0
    stays = ops.cast(evidence.matters(stage.quiet) | ~is_over, shrinkage.dtype)
    return Verdict(shrinkage, stays, ops.ones_like(stage.rise), is_over)


def _excess(evidence: Evidence, errors: Tensor) -> Tensor:
    """How far a mean gradient of so many standard `errors` passes the first shrinkage."""
    errors = ops.where(evidence.rows.table_rows > 0, _LEARNT * errors, errors)
    return evidence.reading.chance * errors / ops.sqrt(evidence.sizes) - _SHRINKAGE


def _sparing(evidence: Evidence) -> Tensor:
    """The odds of the shrinkage that a group is spared to that which it gets."""
    rows, standing = evidence.rows, evidence.standing
    crowding = ops.maximum(rows.count(ops.minimum(standing, 1) ** 4) / _CROWD, 1)
    # Many columns can stand out by fitting noise, and must not be spared for that.
    luck = ops.where(rows.table_rows > 0, 1, evidence.sizes**0.25)
    return (standing / crowding / luck) ** _SPARING
