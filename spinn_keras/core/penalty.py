"""The sparse group lasso on the rows of a kernel."""

from typing import NamedTuple

import tensorflow as tf


class SparseGroupPenalty(NamedTuple):
    """`strength · Σ_j w_j · ((1 − group_ratio) · ‖θ_j‖₁ + group_ratio · ‖θ_j‖₂)`.

    θ_j is row j of a kernel of shape `(inputs, units)`. With `group_ids`, the ℓ₂ norm is taken
    over all the rows of a group, and weighted by √(rows in the group) times their mean factor.

    Attributes:
        strength: Scalar, in the kernel's dtype.
        group_ratio: Scalar: 1 is the group lasso and 0 the lasso.
        factors: The weights w, of shape `(inputs,)`.
        group_ids: Integers below `inputs`, of shape `(inputs,)`, or `None` for a group a row.
    """

    strength: tf.Tensor
    group_ratio: tf.Tensor
    factors: tf.Tensor
    group_ids: tf.Tensor | None = None

    def value(self, kernel: tf.Tensor) -> tf.Tensor:
        """The penalty at `kernel`. Never differentiate it: a zero row has no gradient."""
        lasso = self.factors * tf.reduce_sum(tf.abs(kernel), axis=1)
        # Every row carries an equal share of its group's term.
        group = self._group_weights() * self._group_norms(kernel) / self._group_sizes()
        return self.strength * tf.reduce_sum(
            (1 - self.group_ratio) * lasso + self.group_ratio * group
        )

    def prox(self, kernel: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """`argmin_z ‖z − kernel‖² / (2 · step) + value(z)`: the paper's steps (8) and (9).

        `step` is a scalar, or has shape `(inputs,)` and is equal within each group.
        """
        threshold = step * self.strength
        shrunk = _soft_threshold(kernel, threshold * (1 - self.group_ratio) * self.factors)
        norms = self._group_norms(shrunk)
        kept = tf.nn.relu(norms - threshold * self.group_ratio * self._group_weights())
        return shrunk * tf.math.divide_no_nan(kept, norms)[:, None]

    def optimality_gap(self, kernel: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """For each input, the distance from `−gradient` to its group's subdifferential.

        It is zero for every input exactly where `kernel` is stationary.
        """
        lasso = self.strength * (1 - self.group_ratio) * self.factors
        group = self.strength * self.group_ratio * self._group_weights()
        norms = self._group_norms(kernel)
        pull = tf.math.divide_no_nan(group, norms)[:, None] * kernel
        excess = tf.where(
            tf.equal(kernel, 0),
            _soft_threshold(gradient, lasso),
            gradient + lasso[:, None] * tf.sign(kernel) + pull,
        )
        distance = self._group_norms(excess)
        return tf.where(norms > 0, distance, tf.nn.relu(distance - group))

    def group_mean(self, per_row: tf.Tensor) -> tf.Tensor:
        """For each row, the mean of `per_row` over its group."""
        return self._group_sum(per_row) / self._group_sizes()

    def _group_sum(self, per_row: tf.Tensor) -> tf.Tensor:
        if self.group_ids is None:
            return per_row
        sums = tf.math.unsorted_segment_sum(per_row, self.group_ids, tf.size(self.group_ids))
        return tf.gather(sums, self.group_ids)

    def _group_sizes(self) -> tf.Tensor:
        return self._group_sum(tf.ones_like(self.factors))

    def _group_weights(self) -> tf.Tensor:
        return self.group_mean(self.factors) * tf.sqrt(self._group_sizes())

    def _group_norms(self, kernel: tf.Tensor) -> tf.Tensor:
        return tf.sqrt(self._group_sum(tf.reduce_sum(tf.square(kernel), axis=1)))


def _soft_threshold(values: tf.Tensor, row_thresholds: tf.Tensor) -> tf.Tensor:
    limit = row_thresholds[:, None]
    return values - tf.maximum(tf.minimum(values, limit), -limit)
