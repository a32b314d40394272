"""Censored times, with competing risks and late entry, under Cox's partial likelihood."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import PerRow
from spinn_keras.core.partial_likelihood import PartialLikelihood
from spinn_keras.core.survival import concordant_pairs, entries
from spinn_keras.families.family import Family, PerFold, Scaled
from spinn_keras.families.outcomes import Column, Outcomes

STRATA = Column("strata")
TIES = ("breslow", "efron")
# A column of events that has names is categorical: this, the event of interest, and its rivals.
CENSORED = "censored"
# CNSR is the name in the files of clinical trials.
_NO_EVENT_NAME = re.compile(
    r"cnsr|(?<!un)(?<!not.)[cz]ens(or|ur|ier|(?![a-z]))|(?<![a-z])(cen|lost|ltfu)(?![a-z])"
    r"|alive|living|survived|^surv(ival|ivor)?$|free$|^no.?event",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Survival(Family):
    """The outputs are the log hazards of the causes. `core.survival` describes `y`.

    The targets are the time's rank and the event of each cause; then, if `stratified`, the
    stratum's number; then, if `delayed`, the last rank before the row's entry, or −1. `scaled`
    completes them for the loss.
    """

    ties: str = "breslow"
    stratified: bool = False
    n_causes: int = 1
    delayed: bool = False

    task = "survival"
    loss = PartialLikelihood
    loss_name = "1 − R²"
    accuracy_name = "concordance"
    side = STRATA
    selection_rules = (*Family.selection_rules, "concordance")
    takes_several_columns = couples_rows = is_censored = True

    @property
    def name(self) -> str:
        traits = {
            "_efron": self.ties == "efron",
            "_stratified": self.stratified,
            "_competing": self.n_causes > 1,
            "_delayed": self.delayed,
        }
        return "cox" + "".join(word for word, applies in traits.items() if applies)

    def arranged(self, y: PerRow) -> np.ndarray:
        if isinstance(y, pd.DataFrame) and causes_of(y):
            events = y.iloc[:, 1]
            y = y.copy()
            y.isetitem(1, events.cat.codes.where(events.notna()).to_numpy(float))
        return check_array(y, dtype=np.float64, input_name="y")

    def check_meaning(self, y: PerRow) -> None:
        for name, column in y.items() if isinstance(y, pd.DataFrame) else ():
            if names_censoring(name) and column.dropna().isin([0, 1]).all():
                fault = (
                    f"The name of the column {name!r} of `y` suggests that 1 means censored. Say "
                    "which value is the event with "
                )
                raise ValueError(Advice(fault, Argument("event_value"), "."))

    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, Family]:
        y, used = outcomes.y, outcomes.weights > 0
        causes = np.arange(1, max(y[:, 1].max(), 1) + 1)
        side = np.zeros(len(y)) if outcomes.side is None else outcomes.side
        labels, strata = np.unique(side[used]), np.zeros(len(y), np.intp)
        if stratified := len(labels) > 1:
            strata = np.searchsorted(labels, side)
        # Only the order matters, and float32 would tie times that are close.
        times, firsts = np.unique(y[used, 0]), strata * (len(y) + 1)
        exits = firsts + np.searchsorted(times, y[:, 0])
        starts = firsts + np.searchsorted(times, entries(y), side="right")
        ranks, starts, firsts = np.searchsorted(np.unique(exits[used]), [exits, starts, firsts])
        targets = [ranks, *(y[:, 1] == causes[:, None]), *[strata][:stratified]]
        if delayed := bool((starts > firsts)[used].any()):
            targets.append(np.where(starts > firsts, starts - 1, -1))
        variant = Survival(self.ties, stratified, len(causes), delayed)
        return np.array(targets, np.float64), variant

    def of_output(self, y: np.ndarray, output: int, name: Hashable) -> np.ndarray:
        """For the hazard of one cause, the others censor."""
        return np.column_stack([y[:, 0], y[:, 1] == output + 1, y[:, 2:]])

    def fold_labels(self, y: PerRow) -> np.ndarray:
        """The competing causes count as one, since some may be rare."""
        return self.arranged(y)[:, 1].clip(max=2).astype(int)

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        ranks, events, strata, missed = self._parted(targets)
        n_tied = np.ones_like(events)
        if self.ties == "efron":
            # Whole weights stand for repeated rows, which tie. Under others a row is one event.
            rows = weights if (weights == weights.round()).all() else weights > 0
            n_tied = np.array([np.bincount(ranks, rows * own)[ranks] for own in events])
        return Scaled(np.vstack([ranks, strata, missed, events, n_tied]))

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.zeros(self.n_causes)

    def chance_share(self, targets: np.ndarray, weights: np.ndarray) -> float:
        """A censored row tells little, so the criterion counts the events."""
        n_events = (self._parted(targets)[1] @ weights).sum()
        return float(np.log(max(n_events, 1)) / weights.sum())

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> tuple[PerFold, PerFold]:
        """1 − R², from the partial likelihood that the validation rows add to the training rows'.

        On their own they would form few and small risk sets. And in this form the loss shrinks as
        a squared error does, so the search can judge both by their ratios. The concordance is that
        of the event of interest.
        """
        whole, trained = (self._loss_on(targets, rows) for rows in (train + test, train))
        gains = _gains(whole, outputs) - _gains(trained, outputs)
        added = np.sum(gains * whole.cause_weights, axis=1)
        losses = np.exp(np.minimum(-2 * added / test.sum(axis=1), 50))
        ranks, events, strata, missed = self._parted(targets)
        y = np.column_stack([ranks, events[0], *[missed][: self.delayed]])
        # Each fold is scored as a stratum of its own.
        folds, rows = np.nonzero(test)
        apart = folds + len(test) * strata[rows]
        pairs = concordant_pairs(y[rows], test[folds, rows], outputs[folds, 0, rows], apart)
        right, comparable = (np.bincount(folds, each) for each in pairs)
        concordances = right / np.where(comparable > 0, comparable, np.nan)
        return tuple(losses.tolist()), tuple(concordances.tolist())

    def output_layer(
        self, kernel: np.ndarray, bias: np.ndarray, mean_outputs: np.ndarray
    ) -> list[np.ndarray]:
        """The likelihood leaves the level of the risks open, so their mean is set to 0."""
        return [kernel, bias - mean_outputs]

    def _parted(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The ranks, the events, the strata and the ranks before entry, whether stored or not."""
        ranks, end = targets[0].astype(np.intp), 1 + self.n_causes
        strata = targets[end] if self.stratified else np.zeros(len(ranks))
        missed = targets[-1] if self.delayed else np.full(len(ranks), -1)
        return ranks, targets[1:end], strata, missed

    def _loss_on(self, targets: np.ndarray, weights: np.ndarray) -> PartialLikelihood:
        scaled = np.stack([self.scaled(targets, own).targets for own in weights])
        return PartialLikelihood(scaled, weights)


def _gains(loss: PartialLikelihood, outputs: np.ndarray) -> np.ndarray:
    """For each fold and cause, the partial log-likelihood of its risks, less that of equal ones."""
    return loss.by_cause(np.zeros_like(outputs)) - loss.by_cause(outputs)


def names_censoring(name: Hashable) -> bool:
    """Whether 1, in a column of that name, may well mean that there was no event."""
    return isinstance(name, str) and _NO_EVENT_NAME.search(name) is not None


def causes_of(y: PerRow) -> list[Hashable]:
    """The names of the causes, the event of interest first, if `y` has them."""
    if not isinstance(y, pd.DataFrame) or y.shape[1] < 2:
        return []
    names = getattr(y.dtypes.iloc[1], "categories", None)
    return names[1:].tolist() if names is not None and CENSORED in names[:1] else []
