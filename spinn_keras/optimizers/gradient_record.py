"""What a kernel's gradients say of its inputs' means and scales, and of what chance can do.

A row's gradient is the bias's, weighted by that row's input. So the regression of the one on the
other gives the input's mean, and the noise that is left is in proportion to its spread.
"""

from typing import NamedTuple

from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.kernel_rows import Rows

# The time constant, in batches, of the mean gradient and of the level of its noise...
SHORT_MEMORY = 10
# ...and the share of one batch's noise that this mean keeps.
NOISE_LEFT = 0.23
# The time constants of what is known of each input, of the effects and of the stiffness.
_LONG_MEMORY, _EFFECT_MEMORY, _STIFFNESS_MEMORY = 200, 100, 50
# A model that fits its rows perfectly has no noise left. It counts as this share of the most seen.
_LOWEST_LEVEL = 0.04
# With less noise than this in the square of the mean gradient, the batches are as good as full.
_LITTLE_NOISE = 0.1
# The batches in an epoch count up to the first number, and are the second where they are unknown.
_MOST_BATCHES, _USUAL_BATCHES = 200, 50
# An input is centred if its mean makes up more than this share of its mean square.
_OFF_CENTRE = 0.05
# Normalisation leaves the bias a gradient of rounding errors, with this share of a row's square.
_ROUNDING = 1e-11
TINY = 1e-30


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return ops.matmul(matrix, vector[:, None])[:, 0]


class Tally(NamedTuple):
    """What each batch adds to: moving averages, and sums over the `seen` batches since a review.

    Attributes:
        level: The noise in the whole gradient.
        noise, bias_noise, shared_noise: The squares of a row's and the bias's, and their product.
        slope: The noise in the last batch's slope of the loss against a group's size.
        slope_noise: The squares of the earlier ones.
    """

    mean_gradient: Tensor
    mean_bias_gradient: Tensor
    level: Tensor
    seen: Tensor
    noise: Tensor
    bias_noise: Tensor
    shared_noise: Tensor
    slope: Tensor
    slope_noise: Tensor

    def after(
        self,
        rows: Rows,
        gradients: tuple[Tensor, Tensor],
        kernel: Tensor,
        means: Tensor,
        weight: Tensor,
    ) -> "Tally":
        """With the `gradients` of the kernel and the bias, which have `weight` in the averages."""
        turn, bias_turn = gradients[0] - self.mean_gradient, gradients[1] - self.mean_bias_gradient
        noise = ops.sum(turn * turn, axis=1)
        return Tally(
            self.mean_gradient + weight * turn,
            self.mean_bias_gradient + weight * bias_turn,
            self.level + weight * (ops.sum(noise) - self.level),
            self.seen + 1,
            self.noise + noise,
            self.bias_noise + ops.sum(bias_turn * bias_turn),
            self.shared_noise + _times(turn, bias_turn),
            rows.total(ops.sum(kernel * turn, axis=1) - means * _times(kernel, bias_turn)),
            self.slope_noise + self.slope * self.slope,
        )

    def emptied(self) -> "Tally":
        """With the averages, and without the sums."""
        return Tally(*self[:3], *map(ops.zeros_like, self[3:]))


class Reading(NamedTuple):
    """What a `Record` shows.

    Attributes:
        means, scales: Each input's mean and standard deviation. The scales are relative to a
            typical group's if that is above 1, or if the bias has no gradient to compare with.
        bias_scale: That of the constant 1.
        effects: How far weights of one size move the output. Those of an embedding act in step,
            and some reach units that count for little.
        unit: The size of a standardised input's mean gradient, over the root of the `Tally`'s
            level. That counts as `lowest_level` at least.
        chance: The gradient on all the rows of an input that does not matter, in that unit.
        certainty: The standard errors, on one batch, in a group's norm times its effect of 1.
        batches: Those of an epoch, or 0 if their noise tells nothing.
    """

    means: Tensor
    scales: Tensor
    bias_scale: Tensor
    effects: Tensor
    unit: Tensor
    lowest_level: Tensor
    chance: Tensor
    certainty: Tensor
    batches: Tensor


class Record(NamedTuple):
    """Moving averages over the last `age` batches. At an `age` of 0, they are forgotten.

    Attributes:
        peak: The highest level of the noise.
        power: For each input, the square of its mean gradient, over the level.
        jitter, bias_jitter, shared_jitter: A batch's noise, as in the `Tally`, over the level.
        effect: The noise in the loss's slope along a group's weights, over that along random ones.
        stiffness: The curvature of the loss along a direction, over the noise in its slope. It is
            the same for all directions: for a squared error, a batch's rows over twice the loss.
    """

    age: Tensor
    peak: Tensor
    power: Tensor
    jitter: Tensor
    bias_jitter: Tensor
    shared_jitter: Tensor
    effect: Tensor
    stiffness: Tensor

    def after(
        self, rows: Rows, tally: Tally, kernel: Tensor, means: Tensor, probe: Tensor
    ) -> "Record":
        """With a tally's batches. The last of them saw each row scaled by 1 + its `probe`."""
        age, level, units = self.age + tally.seen, tally.level + TINY, kernel.shape[1]

        def averaged(old: Tensor, total: Tensor) -> Tensor:
            return old + (total / level - tally.seen * old) / ops.minimum(age, _LONG_MEMORY)

        powers = ops.sum(tally.mean_gradient * tally.mean_gradient, axis=1) / level
        # It sets the size of the steps, and on full batches the level moves too fast for a lag.
        recency = ops.minimum(tally.seen / ops.minimum(age, SHORT_MEMORY), 1)
        new = self._replace(
            age=age * ops.sign(tally.level),
            peak=ops.maximum(self.peak * ops.sign(self.age), level),
            power=self.power + recency * (powers - self.power),
            jitter=averaged(self.jitter, tally.noise),
            bias_jitter=averaged(self.bias_jitter, tally.bias_noise),
            shared_jitter=averaged(self.shared_jitter, tally.shared_noise),
        )
        at_random = rows.total(ops.sum(kernel * kernel, axis=1) * new._centred(means)) / units
        # A column of rounding errors underflows here, out of the sight of `divide_no_nan`.
        effect = tally.slope_noise / (level * at_random * (tally.seen - 1) + TINY)
        # A group that has just shrunk would pass the most that is possible.
        effect = ops.minimum(effect, units * rows.total(ops.ones_like(effect)))
        weight = ops.minimum(2 * (tally.seen - 1) / ops.minimum(age, 2 * _EFFECT_MEMORY), 1)
        # A dropped group shows no effect, and with none it could never return.
        weight = weight * ops.sign(at_random)
        effect = ops.where(self.age > 0, self.effect + weight * (effect - self.effect), 1)
        probed = rows.count(probe * probe * at_random * effect) * level
        stiffness = ops.divide_no_nan(rows.count(probe * tally.slope), probed)
        weight = ops.sign(probed) * tally.seen / _STIFFNESS_MEMORY
        stiffness = (self.stiffness + weight * (stiffness - self.stiffness)) * ops.sign(self.age)
        return new._replace(effect=effect, stiffness=stiffness)

    def read(self, rows: Rows, level: Tensor, batches: Tensor, units: int) -> Reading:
        """`batches` make an epoch, or it is 0 if that is not known."""
        noisiness = NOISE_LEFT * rows.typical(self.jitter) / rows.typical(self.power)
        share = ops.minimum(noisiness, 1) ** 2
        is_drawn = ops.cast(ops.not_equal(batches, 1), share.dtype) * ops.sign(self.age)
        # Where there is little noise, each group is taken to be centred and on the same scale.
        trust = ops.minimum(share / _LITTLE_NOISE, 1) * is_drawn
        is_noisy = trust > 0.5
        means = ops.where(is_noisy, self._means(), 0)
        variances = self._centred(means)
        typical, constant = rows.typical(variances), ops.sqrt(self.bias_jitter)
        standard = ops.where(is_noisy, ops.maximum(typical, constant), typical)
        sizes = rows.total(ops.ones_like(self.power))
        scales = (ops.sqrt(variances) / standard + TINY) ** trust * sizes ** ((trust - 1) / 2)
        # All the rows have 1 / `batches` of one batch's variance. Failing that, most inputs are
        # taken not to matter, and what is steady in a typical one's gradient is chance.
        counted = ops.where(batches > 1, ops.minimum(batches, _MOST_BATCHES), _USUAL_BATCHES)
        by_noise = noisiness / ops.sqrt(counted) / NOISE_LEFT
        by_peers = ops.maximum(ops.sqrt(1 - share * is_drawn), by_noise)
        return Reading(
            means,
            scales,
            ops.where(is_noisy, constant / standard, 1),
            (self.effect + TINY) ** (trust / 2),
            standard * NOISE_LEFT / (noisiness * units**0.5 + TINY),
            _LOWEST_LEVEL * self.peak * is_drawn + TINY,
            ops.where((batches > 1) & is_noisy, by_noise, by_peers),
            ops.relu(self.stiffness) * standard * ops.sqrt(level / units),
            ops.where(is_noisy, counted, 0),
        )

    def _means(self) -> Tensor:
        means = ops.divide_no_nan(self.shared_jitter, self.bias_jitter)
        share = ops.divide_no_nan(means * self.shared_jitter, self.jitter)
        # The errors in many small means would add up.
        belief = ops.clip(share / (_OFF_CENTRE + 1 / ops.maximum(self.age, 1)) - 1, 0, 1)
        return ops.where(self.bias_jitter > _ROUNDING * self.jitter, belief * means, 0)

    def _centred(self, means: Tensor) -> Tensor:
        """The `jitter` of inputs less their `means`."""
        centred = self.jitter - means * (2 * self.shared_jitter - means * self.bias_jitter)
        return ops.maximum(centred, 1e-6 * self.jitter)
