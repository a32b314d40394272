"""Counts of events, with an optional exposure, under the Poisson likelihood."""

import numpy as np

from spinn_keras._utils.types import PerRow
from spinn_keras.core.losses import Poisson
from spinn_keras.families.family import Family, Link, PerFold, Scaled
from spinn_keras.families.outcomes import Column, Outcomes
from spinn_keras.families.wild_values import wild_counts

EXPOSURE = Column("exposure", "a number above 0", lambda values: values > 0)
_TINY = np.finfo(float).tiny


class Counts(Family):
    """The targets are the count and the log of the exposure. The output is the log of the rate."""

    name = "poisson"
    task = "counts"
    loss = Poisson
    loss_name = "Poisson deviance"
    link = Link("exponential", np.exp, lambda rates: np.log(np.maximum(rates, _TINY)))
    target = Column("y", "a count of at least 0", lambda values: values >= 0, holds_counts=True)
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

    def wild_rows(self, outcomes: Outcomes) -> list[np.ndarray]:
        """By the rates, shrunk so that one event in a short exposure is nothing special."""
        counts, exposure = self.counts_and_exposure(outcomes)
        return [wild_counts(counts / (exposure + exposure.sum() / np.count_nonzero(counts)))]

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        """The mean rate goes into the exposure, so that the constant model's output is 0."""
        counts, offsets = targets
        total = counts @ weights or 0.5
        log_rate = np.log(total / (np.exp(offsets) @ weights))
        return Scaled(np.stack([counts, offsets + log_rate]), log_rate)

    def loss_unit(self, null_loss: float) -> float:
        """The constant model's loss, to the nearest power of 2."""
        return 2.0 ** round(np.log2(max(null_loss, 1e-6)))

    def deviance_gain(self, old_loss: float, new_loss: float, n_outputs: int) -> float:
        """Counts often vary more than Poisson's, and then only the ratio of deviances counts."""
        return min(2 * (old_loss - new_loss), np.log((old_loss + 1e-12) / (new_loss + 1e-12)))

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> tuple[PerFold, PerFold]:
        halves, _ = super().validate(outputs, targets, train, test)
        return tuple(2 * half for half in halves), ()
