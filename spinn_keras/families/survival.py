"""Right-censored times, under Cox's partial likelihood."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from spinn_keras._utils.types import PerRow
from spinn_keras.core.partial_likelihood import PartialLikelihood
from spinn_keras.core.survival import concordant_pairs
from spinn_keras.families.family import Family, PerFold, Scaled
from spinn_keras.families.outcomes import Column, Outcomes

STRATA = Column("strata")
TIES = ("breslow", "efron")


@dataclass(frozen=True)
class Survival(Family):
    """The output is the log hazard.

    The targets are the time's rank, the event and, if `stratified`, the stratum's number. `scaled`
    completes them for the loss.
    """

    ties: str = "breslow"
    stratified: bool = False

    task = "survival"
    loss = PartialLikelihood
    loss_name = "1 − R²"
    accuracy_name = "concordance"
    side = STRATA
    selection_rules = (*Family.selection_rules, "concordance")
    takes_several_columns = couples_rows = is_censored = True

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
        return np.stack([ranks, events, strata]), Survival(self.ties, stratified=True)

    def fold_labels(self, y: PerRow) -> np.ndarray:
        return self.arranged(y)[:, 1].astype(int)

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        ranks, events = targets[0].astype(np.intp), targets[1]
        strata = targets[2] if self.stratified else np.zeros(len(ranks))
        n_tied = np.ones(len(ranks))
        if self.ties == "efron":
            # Whole weights stand for repeated rows, which tie. Under others a row is one event.
            rows = weights if (weights == weights.round()).all() else weights > 0
            n_tied = np.bincount(ranks, rows * events)[ranks]
        return Scaled(np.stack([ranks, events, strata, n_tied]))

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> tuple[PerFold, PerFold]:
        """1 − R², from the partial likelihood that the validation rows add to the training rows'.

        On their own they would form few and small risk sets. And in this form the loss shrinks as
        a squared error does, so the search can judge both by their ratios.
        """
        added = self._gains(outputs, targets, train + test) - self._gains(outputs, targets, train)
        losses = np.exp(np.minimum(-2 * added / test.sum(axis=1), 50))
        # Each fold is scored as a stratum of its own.
        folds, rows = np.nonzero(test)
        strata = folds + len(test) * targets[2, rows] if self.stratified else folds
        times, events = targets[:2, rows]
        pairs = concordant_pairs(times, events, test[folds, rows], outputs[folds, 0, rows], strata)
        right, comparable = (np.bincount(folds, each) for each in pairs)
        concordances = right / np.where(comparable > 0, comparable, np.nan)
        return tuple(losses.tolist()), tuple(concordances.tolist())

    def output_layer(
        self, kernel: np.ndarray, bias: np.ndarray, mean_outputs: np.ndarray
    ) -> list[np.ndarray]:
        """The likelihood leaves the level of the risks open, so their mean is set to 0."""
        return [kernel, bias - mean_outputs]

    def _gains(self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each fold's partial log-likelihood of its risks, less that of equal risks."""
        loss = self.loss(np.stack([self.scaled(targets, own).targets for own in weights]), weights)
        return loss.value(np.zeros_like(outputs)) - loss.value(outputs)


def _ranks(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.unique(values[used]), values)
