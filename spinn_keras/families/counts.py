"""Counts of events, with an optional exposure, under the Poisson likelihood."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import kl_div

from spinn_keras._utils.types import Fold, PerRow
from spinn_keras.families.family import Family, Link, PerFold, Scaled
from spinn_keras.families.outcomes import Column, Outcomes

if TYPE_CHECKING:
    import tensorflow as tf

EXPOSURE = Column("exposure", "a number above 0", lambda values: values > 0)
_TINY = np.finfo(float).tiny


class Counts(Family):
    """The targets are the count and the log of the exposure. The output is the log of the rate."""

    name = "poisson"
    task = "counts"
    loss_name = "Poisson deviance"
    link = Link("exponential", np.exp, lambda rates: np.log(np.maximum(rates, _TINY)))
    target = Column("y", "a count of at least 0", lambda values: values >= 0)
    side = EXPOSURE

    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, Family]:
        counts, exposure = self.counts_and_exposure(outcomes)
        if not counts @ outcomes.weights:
            raise ValueError("Every count in `y` is 0: there is no rate to predict.")
        return np.stack([counts, np.log(exposure)]), self

    def counts_and_exposure(self, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        counts = self.target.checked(outcomes.y, len(outcomes.y))
        return counts, np.ones(len(counts)) if outcomes.side is None else outcomes.side

    def fold_labels(self, y: PerRow) -> np.ndarray | None:
        """Where events are rare, each fold gets its share of them."""
        has_any = self.target.checked(y, len(y)) > 0
        return has_any if has_any.mean() < 0.5 else None

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        """The mean rate goes into the exposure, so that the constant model's output is 0."""
        counts, offsets = targets
        total = counts @ weights or 0.5
        log_rate = np.log(total / (np.exp(offsets) @ weights))
        return Scaled(np.stack([counts, offsets + log_rate]), log_rate)

    def row_losses(
        self, outputs: "tf.Tensor", targets: "tf.Tensor", weights: "tf.Tensor"
    ) -> "tf.Tensor":
        """Half the deviance, in a form that keeps float32 exact enough for large counts."""
        import tensorflow as tf

        counts, offsets = targets[0], targets[1]
        log_counts = tf.math.log(tf.where(counts > 0, counts, tf.ones_like(counts)))
        excess = tf.minimum(outputs[..., 0, :] + (offsets - log_counts), 50)
        return tf.where(counts > 0, counts * (tf.math.expm1(excess) - excess), tf.exp(excess))

    def working_responses(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The log of each count over its expectation, both raised so that a 0 has one."""
        counts, expected = targets[0], np.exp(targets[1])
        raised = np.sqrt(expected @ shares)
        logs = np.log((counts + raised) / (expected + raised)) * (1 + 1 / raised)
        return (logs - logs @ shares)[None]

    def loss_unit(self, targets: np.ndarray, shares: np.ndarray) -> float:
        """The constant model's loss, to the nearest power of 2."""
        loss = kl_div(targets[0], np.exp(targets[1])) @ shares
        return 2.0 ** round(np.log2(max(loss, 1e-6)))

    def deviance_gain(self, old_loss: float, new_loss: float, n_outputs: int) -> float:
        """Counts often vary more than Poisson's, and then only the ratio of deviances counts."""
        return min(2 * (old_loss - new_loss), np.log((old_loss + 1e-12) / (new_loss + 1e-12)))

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]
    ) -> tuple[PerFold, PerFold]:
        halves, _ = super().validate(outputs, targets, weights, folds)
        return tuple(2 * half for half in halves), ()
