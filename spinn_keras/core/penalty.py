"""The sparse group lasso on the rows of a kernel."""

from typing import Any, NamedTuple

from spinn_keras._utils.types import Tensor


class SparseGroupPenalty(NamedTuple):
    """`strength · Σ_j w_j · ((1 − group_ratio) · ‖θ_j‖₁ + group_ratio · ‖θ_j‖₂)`.

    θ_j is row j of a kernel of shape `(inputs, units)`. With `group_ids`, the ℓ₂ norm is taken
    over all the rows of a group, and weighted by √(rows in the group) times their mean factor.

    Attributes:
        strength: Scalar, in the kernel's dtype.
        group_ratio: Scalar: 1 is the group lasso and 0 the lasso.
        factors: The weights w, of shape `(inputs,)`.
        group_ids: Integers below `inputs`, of shape `(inputs,)`, or `None` for a group a row.
        ops: `keras.ops`, or `NUMPY_OPS`. With that, `value` and `prox` take a leading batch axis.
    """

    strength: Tensor
    group_ratio: Tensor
    factors: Tensor
    group_ids: Tensor | None
    ops: Any

    def value(self, kernel: Tensor) -> Tensor:
        """The penalty at `kernel`. Never differentiate it: a zero row has no gradient."""
        lasso = self.factors * self.ops.sum(self.ops.abs(kernel), axis=-1)
        # Every row carries an equal share of its group's term.
        group = self._group_weights() * self._group_norms(kernel) / self._group_sizes()
        return self.strength * self.ops.sum(
            (1 - self.group_ratio) * lasso + self.group_ratio * group, axis=-1
        )

    def prox(self, kernel: Tensor, step: Tensor) -> Tensor:
        """`argmin_z ‖z − kernel‖² / (2 · step) + value(z)`: the paper's steps (8) and (9).

        `step` is a scalar, or has shape `(inputs,)` and is equal within each group.
        """
        threshold, shrunk = step * self.strength, kernel
        # A tensor's value is not known while tracing.
        if not (isinstance(self.group_ratio, float) and self.group_ratio == 1):
            shrunk = self._soft_threshold(kernel, threshold * (1 - self.group_ratio) * self.factors)
        norms = self._group_norms(shrunk)
        kept = self.ops.relu(norms - threshold * self.group_ratio * self._group_weights())
        return shrunk * self.ops.divide_no_nan(kept, norms)[..., None]

    def optimality_gap(self, kernel: Tensor, gradient: Tensor) -> Tensor:
        """For each input, the distance from `−gradient` to its group's subdifferential.

        It is zero for every input exactly where `kernel` is stationary.
        """
        ops, lasso = self.ops, self.strength * (1 - self.group_ratio) * self.factors
        group = self.strength * self.group_ratio * self._group_weights()
        norms = self._group_norms(kernel)
        pull = ops.divide_no_nan(group, norms)[:, None] * kernel
        excess = ops.where(
            ops.equal(kernel, 0),
            self._soft_threshold(gradient, lasso),
            gradient + lasso[:, None] * ops.sign(kernel) + pull,
        )
        distance = self._group_norms(excess)
        return ops.where(norms > 0, distance, ops.relu(distance - group))

    def tangent(self, kernel: Tensor, concavity: Tensor) -> "SparseGroupPenalty":
        """The penalty with the slopes at `kernel` of the one that `concave_value` gives."""
        return self._replace(factors=self.factors / (1 + concavity * self._sizes(kernel)))

    def concave_value(self, kernel: Tensor, concavity: Tensor) -> Tensor:
        """`value`, with `log(1 + concavity · Ω) / concavity` in place of each row's term Ω."""
        ops, bend = self.ops, concavity * self._sizes(kernel)
        shares = ops.where(bend > 0, ops.divide_no_nan(ops.log1p(bend), bend), 1)
        return self._replace(factors=self.factors * shares).value(kernel)

    def group_sum(self, per_row: Tensor) -> Tensor:
        """For each row, the sum of `per_row` over its group."""
        if self.group_ids is None:
            return per_row
        count = self.group_ids.shape[0] or self.ops.size(self.group_ids)
        return self.ops.take(self.ops.segment_sum(per_row, self.group_ids, count), self.group_ids)

    def group_mean(self, per_row: Tensor) -> Tensor:
        """For each row, the mean of `per_row` over its group."""
        return per_row if self.group_ids is None else self.group_sum(per_row) / self._group_sizes()

    def _sizes(self, kernel: Tensor) -> Tensor:
        """Ω, the unweighted term of a row, as the mean over its group."""
        lasso = self.group_mean(self.ops.sum(self.ops.abs(kernel), axis=-1))
        group = self._group_norms(kernel) / self.ops.sqrt(self._group_sizes())
        return (1 - self.group_ratio) * lasso + self.group_ratio * group

    def _group_sizes(self) -> Tensor:
        return self.group_sum(self.ops.ones_like(self.factors))

    def _group_weights(self) -> Tensor:
        if self.group_ids is None:
            return self.factors
        return self.group_mean(self.factors) * self.ops.sqrt(self._group_sizes())

    def _group_norms(self, kernel: Tensor) -> Tensor:
        return self.ops.sqrt(self.group_sum(self.ops.sum(self.ops.square(kernel), axis=-1)))

    def _soft_threshold(self, values: Tensor, row_thresholds: Tensor) -> Tensor:
        limit = row_thresholds[..., None]
        return values - self.ops.maximum(self.ops.minimum(values, limit), -limit)
