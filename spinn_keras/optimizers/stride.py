"""The steps of a cut between two reviews. They are linear, and take few operations."""

from typing import NamedTuple

from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.gradient_record import Tally


class Stride(NamedTuple):
    """What a review has laid down for the steps up to the next, or all zeros outside a cut.

    Attributes:
        period: The number of those steps.
        weight: That of a batch in the `Tally`'s averages.
        means, lowest_level: As in the `Reading`.
        paces, bias_pace: The steps for a mean gradient of 1, at a level of 1.
        kept: The share of each row that a step leaves.
        probe: The last step scales each row by 1 + this, so that the review sees the curvature.
    """

    period: Tensor
    weight: Tensor
    means: Tensor
    lowest_level: Tensor
    paces: Tensor
    bias_pace: Tensor
    kept: Tensor
    probe: Tensor

    def is_over(self, seen: Tensor) -> Tensor:
        """Whether the next batch is a review's."""
        return seen + 1 >= self.period

    def applied_probe(self, seen: Tensor) -> Tensor:
        return self.probe * ops.cast(self.is_over(seen), self.probe.dtype)

    def descent(self, tally: Tally) -> tuple[Tensor, Tensor]:
        """How far the kernel and the bias go down the mean gradient, as for centred inputs."""
        unit = ops.rsqrt(ops.maximum(tally.level, self.lowest_level))
        centred = tally.mean_gradient - self.means[:, None] * tally.mean_bias_gradient
        bias_step = tally.mean_bias_gradient * (self.bias_pace * unit)
        return centred * (self.paces * unit)[:, None], bias_step

    def take(self, tally: Tally, kernel: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        step, bias_step = self.descent(tally)
        new = (kernel - step) * (self.kept * (1 + self.applied_probe(tally.seen)))[:, None]
        return new, self.recentred(bias - bias_step, new - kernel)

    def unprobed(self, tally: Tally, kernel: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        new = kernel / (1 + self.applied_probe(tally.seen))[:, None]
        return new, self.recentred(bias, new - kernel)

    def recentred(self, bias: Tensor, change: Tensor) -> Tensor:
        """The bias under which a `change` of the kernel leaves the units' mean inputs alone."""
        return bias - ops.matmul(self.means[None], change)[0]
