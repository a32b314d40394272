"""Right-censored times, under Cox's partial likelihood."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import Fold, PerRow
from spinn_keras.core.survival import concordance, concordant_pairs, cumulative_hazard
from spinn_keras.families import survival_measures
from spinn_keras.families.family import (
    Asked,
    Calibration,
    Family,
    Measure,
    OverFolds,
    PerFold,
    Scaled,
    Scored,
    Terms,
    Wording,
)
from spinn_keras.families.outcomes import Column, Outcomes

if TYPE_CHECKING:
    import tensorflow as tf

STRATA = Column("strata")
TIES = ("breslow", "efron")
_CONCORDANCE = Measure("Concordance", of_pairs=True, is_share=True)


@dataclass(frozen=True)
class Survival(Family):
    """The output is the log hazard.

    The targets are the time's rank, the event and, if `stratified`, the stratum's number. For
    Efron's `ties`, `scaled` adds the number of events at the row's time.

    Attributes:
        most_times: With strata, a bound on the distinct times of one. The loss's graph grows with
            its log.
    """

    ties: str = "breslow"
    most_times: int | None = None

    task = "survival"
    loss_name = "1 − R²"
    accuracy_name = "concordance"
    side = STRATA
    wording = Wording(
        "time to event",
        one_output="Log relative hazard",
        on_effects="Higher means earlier events: a rise of 0.7 doubles the hazard.",
        on_loss="R² is a pseudo-R², from the cross-validated partial likelihood.",
        on_side="Each label of {} has its own baseline hazard. Rows are compared only within one.",
        effect="hazard ratio",
    )
    selection_rules = (*Family.selection_rules, "concordance")
    # With few events one outlying row can ruin the likelihood, and leave a lasso empty.
    baseline_rule = "concordance"
    takes_several_columns = couples_rows = erratic_loss = True

    @property
    def stratified(self) -> bool:
        return self.most_times is not None

    @property
    def name(self) -> str:
        return "cox" + "_efron" * (self.ties == "efron") + "_stratified" * self.stratified

    def arranged(self, y: PerRow) -> np.ndarray:
        if isinstance(y, np.ndarray) and y.dtype.names:
            y = pd.DataFrame(y)
        if np.ndim(y) != 2 or np.shape(y)[1] != 2:
            raise ValueError(
                f"`y` must have two columns, the time and the event. Received: shape {np.shape(y)}"
            )
        if isinstance(y, pd.DataFrame) and (
            str(y.columns[0]).lower() == "event" or pd.api.types.is_bool_dtype(y.dtypes.iloc[0])
        ):
            y = y.iloc[:, ::-1]
        values = check_array(y, dtype=np.float64, input_name="y")
        times, events = values.T
        for column, wrong, rule in (
            (1, ~np.isin(events, (0, 1)), "The event, the second column of `y`, must be 0 or 1"),
            (0, times < 0, "The time, the first column of `y`, must not be negative"),
        ):
            if wrong.any():
                row = wrong.argmax()
                raise ValueError(f"{rule}. Received: {values[row, column]:g} in row {row}")
        return values

    def outcome_names(self, y: PerRow) -> list[str]:
        return ["time", "event"]

    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, Family]:
        (times, events), used = outcomes.y.T, outcomes.weights > 0
        if (n_events := np.count_nonzero(events * used)) < 2:
            raise ValueError(f"A survival model needs two events or more, and `y` has {n_events}.")
        # Only the order matters, and float32 would tie times that are close.
        ranks = _ranks(times, used)
        if outcomes.side is None or len(labels := np.unique(outcomes.side[used])) == 1:
            return np.stack([ranks, events]), Survival(self.ties)
        strata = np.searchsorted(labels, outcomes.side)
        if not concordant_pairs(times, events, outcomes.weights, 0 * times, strata)[1].any():
            raise ValueError(
                f"No row outlives an event of its own stratum, so there is nothing to learn: "
                f"`strata` has {len(labels):,} labels for {len(times):,} rows."
            )
        ranks = _ranks(strata * (len(times) + 1) + ranks, used)
        longest = pd.Series(ranks[used]).groupby(strata[used]).nunique().max()
        # One of a few bounds, since each costs a compilation.
        most_times = 16 ** math.ceil(math.log(longest + 1, 16))
        return np.stack([ranks, events, strata]), Survival(self.ties, most_times)

    def fold_labels(self, y: PerRow) -> np.ndarray:
        return self.arranged(y)[:, 1].astype(int)

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        if self.ties == "breslow":
            return Scaled(targets)
        # Whole weights stand for repeated rows, which tie. Under others a row is one event.
        rows = weights if (weights == weights.round()).all() else weights > 0
        ranks = targets[0].astype(int)
        return Scaled(np.vstack([targets, np.bincount(ranks, rows * targets[1])[ranks]]))

    def row_losses(
        self, outputs: "tf.Tensor", targets: "tf.Tensor", weights: "tf.Tensor"
    ) -> "tf.Tensor":
        import tensorflow as tf

        from spinn_keras.core.losses import Strata, cox, tied_sum

        ranks, events = tf.cast(targets[0], tf.int32), targets[1]
        strata = Strata(tf.cast(targets[2], tf.int32), self.most_times) if self.most_times else None
        n_tied = targets[-1] if self.ties == "efron" else None
        saturated = events * tf.math.log(tied_sum(weights * events, ranks) + 1e-30)
        return cox(outputs[0], ranks, events, weights, strata, n_tied) - saturated

    def unexplained(self, loss: float, null_loss: float) -> float:
        return np.exp(2 * (loss - null_loss))

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]
    ) -> tuple[PerFold, PerFold]:
        """1 − R², from the partial likelihood that the validation rows add to the training rows'.

        On their own they would form few and small risk sets. And in this form the loss shrinks as
        a squared error does, so the search can judge both by their ratios.
        """
        losses, concordances, gain = [], [], _gain(self)
        for risks, fold in zip(outputs, folds, strict=True):
            train, test = (weights * np.bincount(side, minlength=len(weights)) for side in fold)
            both, alone = (
                gain(risks, self.scaled(targets, each).targets, each)
                for each in (train + test, train)
            )
            losses.append(math.exp(min(-2 * float(both - alone) / test.sum(), 50)))
            rows = np.flatnonzero(test)
            (times, events), strata = (
                targets[:2, rows],
                targets[2, rows] if self.stratified else None,
            )
            concordances.append(concordance(times, events, test[rows], risks[0, rows], strata))
        return tuple(losses), tuple(concordances)

    def chance_accuracy_deviation(self, targets: np.ndarray, weights: np.ndarray) -> float:
        return 1 / math.sqrt(12 * targets[1] @ weights)

    def output_layer(
        self, kernel: np.ndarray, bias: np.ndarray, mean_outputs: np.ndarray
    ) -> list[np.ndarray]:
        """The likelihood leaves the level of the risks open, so their mean is set to 0."""
        return [kernel, bias - mean_outputs]

    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        times, events = tested.y.T
        risks = np.zeros(len(times)) if predictions is None else predictions[:, 0]
        return {_CONCORDANCE: concordant_pairs(times, events, tested.weights, risks, tested.side)}

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        scored = accuracies[:, ~np.isnan(accuracies).any(axis=0)]
        return [(_CONCORDANCE, scored if scored.size else np.full_like(accuracies, 0.5), 0.5)]

    def subject(self, target_names: Sequence[str], n_outputs: int) -> str:
        return self.wording.subject

    def asked(
        self, outcomes: Outcomes, names: Sequence[str], positive: Hashable, times: PerRow | None
    ) -> Asked:
        """By default the time is about that by which half of the events have happened."""
        asked, (seen, events) = super().asked(outcomes, names, positive, None), outcomes.y.T
        if not events.any():
            return asked
        first, last, middle = seen[events > 0].min(), seen.max(), np.median(seen[events > 0])
        if times is None:
            rounded = float(f"{middle:.2g}")
            return asked._replace(times=(rounded if first <= rounded < last else float(first),))
        given = tuple(dict.fromkeys(np.ravel(times).astype(float).tolist()))
        if not given or not all(first <= time < last for time in given):
            span = f"from the first event, at {first:g}, to before the last time, {last:g}"
            raise ValueError(
                Advice(Argument("times"), f" must lie {span}. Received: {list(given)}")
            )
        return asked._replace(times=given)

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        scored = scored or Scored(*(np.zeros((len(each.y), 1)) for each in (tested, training)))
        found = (survival_measures.timed_terms(t, scored, training, tested) for t in asked.times)
        return {measure: terms for each in found for measure, terms in each.items()}

    def held_out_columns(
        self, scored: Scored, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> dict[str, np.ndarray]:
        return {"": scored.predictions[:, 0]} | {
            f"_survival_{time:.15g}": survival_measures.survival_at(time, scored, training, tested)
            for time in asked.times
        }

    def calibration(self, columns: pd.DataFrame, tested: Outcomes, asked: Asked) -> Calibration:
        def observe(own: np.ndarray) -> float:
            times, events = tested.y[own].T
            return 1 - float(survival_measures.kaplan_meier(times, events, asked.times[0]))

        risks = 1 - columns.iloc[:, 1].to_numpy()
        return Calibration(risks, observe, f"risk of an event by {asked.times[0]:.15g}")

    def misfit(self, predictions: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        """Martingale residuals, and the expected events."""
        (times, events), risks = outcomes.y.T, predictions[:, 0].clip(-50, 50)
        expected, strata = np.exp(risks), 0 * times if outcomes.side is None else outcomes.side
        for own in pd.Series(strata).groupby(strata).indices.values():
            seen, hazard = cumulative_hazard(
                times[own], events[own], outcomes.weights[own], risks[own]
            )
            expected[own] *= hazard[np.searchsorted(seen, times[own])]
        return (events - expected)[:, None], expected[:, None]

    def census(self, outcomes: Outcomes, asked: Asked) -> str:
        return f"{outcomes.y[:, 1].sum():,.0f} events"


def _ranks(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.unique(values[used]), values)


@cache
def _gain(family: Survival) -> Callable[..., "tf.Tensor"]:
    """The partial log-likelihood of some risks, less that of equal risks."""
    import tensorflow as tf

    def gain(risks: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        null, fitted = (family.row_losses(each, targets, weights) for each in (0 * risks, risks))
        return tf.reduce_sum(weights * (null - fitted))

    # As a graph, because its many small steps would take longer than the fits that it scores.
    signature = [tf.TensorSpec([None] * rank, tf.float64) for rank in (2, 2, 1)]
    return tf.function(gain, input_signature=signature, autograph=False)
