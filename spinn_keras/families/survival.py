"""Right-censored times, under Cox's partial likelihood."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from spinn_keras._utils.types import Fold, PerRow
from spinn_keras.core.survival import concordance, concordant_pairs
from spinn_keras.families.family import Family, PerFold, Scaled
from spinn_keras.families.outcomes import Column, Outcomes

if TYPE_CHECKING:
    import tensorflow as tf

STRATA = Column("strata")
TIES = ("breslow", "efron")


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
    selection_rules = (*Family.selection_rules, "concordance")
    takes_several_columns = couples_rows = erratic_loss = True

    @property
    def stratified(self) -> bool:
        return self.most_times is not None

    @property
    def name(self) -> str:
        name = "cox_efron" if self.ties == "efron" else "cox"
        return f"{name}_stratified" if self.stratified else name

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
