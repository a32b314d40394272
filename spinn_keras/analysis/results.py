"""The result of a comparison with the lasso."""

import math
from dataclasses import dataclass
from typing import Literal

from scipy.special import stdtrit

Method = Literal["test", "nested", "tuning"]


@dataclass(frozen=True)
class Metric:
    """One measure of our model, the lasso and the constant model, on the same rows.

    Attributes:
        network: The measure of our model, whether or not it has hidden units.
        error: The standard error of `network`.
        difference_error: The standard error of `network − lasso`.
        n_draws: The independent rows, groups or folds behind them. With one they are NaN.
        interval, difference_interval: The 95% intervals of `network` and of `network − lasso`.
        covariates: The measure of the kept covariates alone, if there are any.
        gain_interval: The 95% interval of `network − covariates`.
        ranks_models: Whether the model that does better on it is thereby the better one.
        lead_interval: The 95% interval of `network − constant`.
    """

    name: str
    higher_is_better: bool
    network: float
    lasso: float
    constant: float
    error: float
    difference_error: float
    n_draws: float = math.inf
    interval: tuple[float, float] | None = None
    difference_interval: tuple[float, float] | None = None
    covariates: float | None = None
    gain_interval: tuple[float, float] | None = None
    ranks_models: bool = True
    lead_interval: tuple[float, float] | None = None

    @property
    def winner(self) -> Literal["network", "lasso"] | None:
        """`None` unless the 95% interval of their difference leaves out 0."""
        margin = stdtrit(self.n_draws - 1, 0.975) * self.difference_error
        lead = self.network - self.lasso
        sign = self._sign(self.difference_interval or (lead - margin, lead + margin))
        return "network" if sign > 0 else "lasso" if sign < 0 else None

    @property
    def gain(self) -> int:
        """1 if the model clearly beats the covariates alone, −1 if it clearly loses, or 0."""
        return self._sign(self.gain_interval) if self.gain_interval else 0

    @property
    def lead(self) -> int:
        """The same, against the constant model."""
        return self._sign(self.lead_interval) if self.lead_interval else 0

    def _sign(self, interval: tuple[float, float]) -> int:
        sign = int(interval[0] > 0) - int(interval[1] < 0)
        return sign * (1 if self.higher_is_better else -1) * self.ranks_models


@dataclass(frozen=True)
class GroupScore:
    """The headline on the held-out rows of one group. `None` where its rows cannot give it."""

    group: str
    n_rows: int
    metric: Metric | None


@dataclass(frozen=True)
class BlockScore:
    """A block's part in the model. In the headline `metric`, `lasso` is the model without it."""

    block: str
    n_features: int
    n_selected: int
    importance: float
    metric: Metric | None


@dataclass(frozen=True)
class Evaluation:
    """A model beside a lasso that was tuned on the same rows and folds.

    Attributes:
        method: `"test"`: rows that no fit saw. `"nested"`: outer folds, with all tuning repeated
            inside each. `"tuning"`: the folds that also chose the settings, which is optimistic.
        n_rows: The rows that were scored.
        n_folds: The folds that they lie in: 1 for a test set.
        metrics: The first is the headline.
        network_features, lasso_features: The number of features in use, as a mean over outer folds.
        n_repeats: The times that the outer folds were drawn.
        n_covariates: The kept covariates among those features.
        by_group: With up to 12 groups, such as sites, the score of each.
        by_block: With `blocks`, what each adds.
    """

    method: Method
    n_rows: int
    n_folds: int
    metrics: tuple[Metric, ...]
    network_features: float
    lasso_features: float
    n_repeats: int = 1
    n_covariates: float = 0
    by_group: tuple[GroupScore, ...] = ()
    by_block: tuple[BlockScore, ...] = ()

    @property
    def is_optimistic(self) -> bool:
        return self.method == "tuning"

    @property
    def basis(self) -> str:
        """Where the figures come from, as a sentence."""
        if self.method == "test":
            return f"Measured on {self.n_rows:,} test rows that played no part in the fit."
        if self.method == "nested":
            repeated = ""
            if self.n_repeats > 1:
                repeated = f", and the folds were drawn {self.n_repeats} times"
            return (
                f"Measured by nested cross-validation: each of {self.n_folds} outer folds was "
                f"predicted by models that were tuned without it{repeated}."
            )
        return (
            f"Measured on the {self.n_folds} folds that also chose the settings, so both scores "
            "are optimistic, and the model's more so."
        )

    @property
    def verdict(self) -> str:
        """Whether the model beats having no features, a lasso, and any covariates alone."""
        headline, *others = self.metrics
        sentences = [self._against_nothing(), self._against_the_lasso()]
        sentences.append(self._against_the_covariates())
        if self.network_features > self.n_covariates:
            for rival, lost in (
                ("The lasso is", [m for m in others if m.winner == "lasso" != headline.winner]),
                ("The covariates alone are", [m for m in others if m.gain < 0 <= headline.gain]),
            ):
                if lost:
                    names = " and ".join(metric.name for metric in lost[:2])
                    sentences.append(f"{rival} clearly better on {names}.")
        return " ".join(filter(None, sentences))

    @property
    def _leads(self) -> list[Metric]:
        # Two constants differ by a hair in every row alike, which a paired test would detect.
        return [each for each in self.metrics if each.lead > 0 and self.network_features]

    def _against_nothing(self) -> str:
        headline, beats = self.metrics[0], "seems to beat" if self.is_optimistic else "beats"
        if not self.network_features:
            return "The model found no features that predict: it does not beat having no features."
        if headline.n_draws < 2:
            return "A single group or fold cannot show whether the model beats having no features."
        if headline.lead > 0:
            return f"The model {beats} having no features."
        if self._leads:
            names = " and ".join(metric.name for metric in self._leads[:2])
            return f"The model {beats} having no features on {names}, but not on {headline.name}."
        if headline.lead < 0:
            return "The model predicts worse than having no features."
        return "The model does not clearly beat having no features."

    def _against_the_covariates(self) -> str:
        headline = self.metrics[0]
        if headline.covariates is None:
            return ""
        if self.network_features <= self.n_covariates:
            return "No marker adds to the covariates."
        if headline.gain > 0:
            return (
                f"The markers {'seem to add' if self.is_optimistic else 'add'} to the covariates."
            )
        if headline.gain < 0:
            return "The covariates alone predict better."
        return "The markers do not clearly add to the covariates."

    def _against_the_lasso(self) -> str:
        predicts = "seems to predict" if self.is_optimistic else "predicts"
        winner = self.metrics[0].winner
        if self.metrics[0].n_draws < 2 or math.isnan(self.metrics[0].lasso):
            return ""
        if winner == "lasso" and (self.network_features or self.lasso_features):
            return f"A linear lasso {predicts} better than the model."
        if not self._leads:
            return "A linear lasso does no better."
        if winner == "network":
            return f"The model {predicts} better than a linear lasso."
        return "The model and a linear lasso are within noise of each other."
