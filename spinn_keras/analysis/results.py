"""The result of a comparison with the lasso."""

import math
from dataclasses import dataclass
from typing import Literal

from scipy.special import stdtrit


@dataclass(frozen=True)
class Metric:
    """One measure of the network, the lasso and the model with no features, on the same rows.

    Attributes:
        error: The standard error of `network`.
        difference_error: The standard error of `network − lasso`.
        n_draws: The independent rows, groups or folds behind them. With one they are NaN.
    """

    name: str
    higher_is_better: bool
    network: float
    lasso: float
    constant: float
    error: float
    difference_error: float
    n_draws: float = math.inf

    @property
    def winner(self) -> Literal["network", "lasso"] | None:
        """`None` unless a paired t test tells them apart at the 5% level."""
        lead = (self.network - self.lasso) * (1 if self.higher_is_better else -1)
        if not abs(lead) > stdtrit(self.n_draws - 1, 0.975) * self.difference_error:
            return None
        return "network" if lead > 0 else "lasso"


@dataclass(frozen=True)
class Evaluation:
    """A network beside a lasso that was tuned on the same rows and folds.

    Attributes:
        method: `"test"`: rows that no fit saw. `"nested"`: outer folds, with all tuning repeated
            inside each. `"tuning"`: the folds that also chose the settings, which is optimistic.
        n_rows: The rows that were scored.
        n_folds: The folds that they lie in: 1 for a test set.
        metrics: The first is the headline.
        network_features, lasso_features: The number of features in use, as a mean over outer folds.
    """

    method: Literal["test", "nested", "tuning"]
    n_rows: int
    n_folds: int
    metrics: tuple[Metric, ...]
    network_features: float
    lasso_features: float

    @property
    def is_optimistic(self) -> bool:
        return self.method == "tuning"

    @property
    def basis(self) -> str:
        """Where the figures come from, as a sentence."""
        if self.method == "test":
            return f"Measured on {self.n_rows:,} test rows that played no part in the fit."
        if self.method == "nested":
            return (
                f"Measured by nested cross-validation: each of {self.n_folds} outer folds was "
                "predicted by models that were tuned without it."
            )
        return (
            f"Measured on the {self.n_folds} folds that also chose the settings, so both scores "
            "are optimistic, and the network's more so."
        )

    @property
    def verdict(self) -> str:
        """Whether the network was worth it, as a sentence."""
        predicts = "seems to predict" if self.is_optimistic else "predicts"
        winner = self.metrics[0].winner
        # Two constants differ by a hair in every row alike, which a paired test would detect.
        if not self.network_features and not (self.lasso_features and winner == "lasso"):
            return "The network found no features that predict, and a linear lasso does no better."
        if winner == "network":
            return f"The network {predicts} better than a linear lasso."
        if winner == "lasso":
            return f"A linear lasso {predicts} better than the network."
        if self.metrics[0].n_draws < 2:
            return "A single group or fold cannot show whether the network or a lasso is better."
        return "The network and a linear lasso are within noise of each other."
