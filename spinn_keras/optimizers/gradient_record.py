"""What the recent gradients of a kernel say of its inputs' scales, and of what chance can do."""

from typing import NamedTuple

from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.kernel_rows import Rows

# The time constant, in batches, of the mean gradient and of the level of its noise...
_SHORT_MEMORY = 10
# ...and the share of one batch's noise that this mean keeps.
NOISE_LEFT = 0.23
# The time constants of what is known of each input, and of each group's effect.
_LONG_MEMORY, _EFFECT_MEMORY = 200, 100
# A model that fits its rows perfectly has no noise left. It counts as this share of the most seen.
_LOWEST_LEVEL = 0.04
# With less noise than this in the square of the mean gradient, the batches are as good as full.
_LITTLE_NOISE = 0.1
# The batches in an epoch count up to the first number, and are the second where they are unknown.
_MOST_BATCHES, _USUAL_BATCHES = 200, 50
TINY = 1e-30


class Reading(NamedTuple):
    """What a `Record` shows.

    Attributes:
        scales: Each input's root mean square, beside a typical group's.
        effects: How far weights of one size move the output. Those of an embedding act in step,
            and some reach units that count for little.
        unit: The size of a typical standardised input's mean gradient.
        chance: The gradient on all the rows of an input that does not matter, in that unit.
    """

    scales: Tensor
    effects: Tensor
    unit: Tensor
    chance: Tensor


class Record(NamedTuple):
    """Moving averages over the last `age` batches.

    Attributes:
        level: The noise in the whole gradient, and `peak` its highest value.
        power: For each input, the square of its mean gradient, over the `level`.
        jitter: The part of that which is noise.
        effect: The noise in the loss's slope along a group's weights, for weights of one size.
    """

    age: Tensor
    level: Tensor
    peak: Tensor
    power: Tensor
    jitter: Tensor
    effect: Tensor
    mean_gradient: Tensor

    def after(self, rows: Rows, gradient: Tensor, kernel: Tensor) -> "Record":
        """With one more batch. At an `age` of 0, all that came before is forgotten."""
        age, remembers = self.age + 1, ops.sign(self.age)

        def averaged(old: Tensor, new: Tensor, memory: int) -> Tensor:
            weight = 1 / ops.minimum(age, memory)
            return (1 - weight) * old + weight * new

        turn = gradient - self.mean_gradient * remembers
        mean = averaged(self.mean_gradient, gradient, _SHORT_MEMORY)
        noise = ops.mean(turn * turn, axis=1) * NOISE_LEFT**2
        level = averaged(self.level, ops.sum(noise) + TINY, _SHORT_MEMORY)
        new = self._replace(
            age=age * ops.cast(level > 2 * TINY, age.dtype),
            level=level,
            peak=ops.maximum(self.peak * remembers, level),
            power=averaged(self.power, ops.mean(mean * mean, axis=1) / level, _LONG_MEMORY),
            jitter=averaged(self.jitter, noise / level, _LONG_MEMORY),
            mean_gradient=mean,
        )
        squares = rows.total(ops.sum(kernel * kernel, axis=1) * new.jitter) * level
        slopes = rows.total(ops.sum(kernel * turn, axis=1))
        effect = ops.divide_no_nan(slopes * slopes, squares)
        return new._replace(effect=averaged(self.effect, effect, _EFFECT_MEMORY))

    def read(self, rows: Rows, batches: Tensor) -> Reading:
        """`batches` make an epoch, or it is 0 if that is not known."""
        power, noise = rows.typical(self.power), rows.typical(self.jitter)
        share = ops.minimum(noise / power, 1) ** 2
        is_drawn = ops.cast(ops.not_equal(batches, 1), share.dtype) * ops.sign(self.age)
        # The noise in a row's gradient is in proportion to its input. Where there is little of
        # it, each group is taken to be on the same scale.
        trust = ops.minimum(share / _LITTLE_NOISE, 1) * is_drawn
        sizes = rows.total(ops.ones_like(self.power))
        scales = (ops.sqrt(self.jitter) / noise + TINY) ** trust * sizes ** ((trust - 1) / 2)
        level = ops.maximum(self.level, _LOWEST_LEVEL * self.peak * is_drawn)
        # All the rows have 1 / `batches` of one batch's variance. Failing that, most inputs are
        # taken not to matter, and what is steady in a typical one's gradient is chance.
        counted = ops.where(batches > 1, ops.minimum(batches, _MOST_BATCHES), _USUAL_BATCHES)
        by_noise = ops.sqrt(share / counted) / NOISE_LEFT
        by_peers = ops.maximum(ops.sqrt(1 - share * is_drawn), by_noise)
        chance = ops.where((batches > 1) & (trust > 0.5), by_noise, by_peers)
        effects = (self.effect + TINY) ** (trust / 2)
        return Reading(scales, effects, power * ops.sqrt(level) + TINY, chance)
