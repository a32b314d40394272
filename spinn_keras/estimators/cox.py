"""The estimator for censored times."""

import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.validation import check_is_fitted

from spinn_keras._utils import arguments
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.frames import Frame
from spinn_keras._utils.phrases import examples
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.core.survival import concordance, cumulative_hazards, incidence, survival
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.export import serving
from spinn_keras.export.chances import Chances, round_times
from spinn_keras.export.spellings import respelt
from spinn_keras.families.outcomes import Outcomes, check_not_times
from spinn_keras.families.survival import STRATA, TIES, Survival, causes_of
from spinn_keras.fitting.data import Data, in_order_of
from spinn_keras.fitting.estimator import Prepared
from spinn_keras.fitting.follow_up import ENTRY, Coding, check_events, follow_up
from spinn_keras.search.stages import Tuned
from spinn_keras.tables.cells import as_label


@dataclass(kw_only=True, repr=False, eq=False)
class SpinnCox(SpinnEstimator):
    """A proportional hazards model whose log hazard is a sparse-input network.

    It tunes itself on the cross-validated partial likelihood. With competing risks it has an
    output for the hazard of each cause, and they share the features.
    `y` has two columns: the time, then 1 for an event or 0 if censored. Columns that are named
    `time` and `event` may come in any order, and scikit-survival's structured arrays work too.
    `Settings` lists the other arguments, and `FittedAttributes` the other fitted attributes.

    Args:
        ties: The rule for events at one time: `"breslow"`, or `"efron"`, which shrinks the
            effects less where many tie.
        event_value: The value that stands for the event of interest, a number or a word. Of two
            values the other is censoring. Values that are neither compete with the event.
        censored_value: The value, or a list of those, that stands for censoring. By default 0 or
            a word for it, such as `"censored"` or `"alive"`.

    Attributes:
        causes_: With `event_value`, that value and then those of the competing causes.
        cumulative_hazard_: Breslow's estimate at each training time, for a risk of 0. With
            strata it is indexed by the stratum, as text, and then the time. With competing risks
            it has a column for each cause.

    Example:
        >>> fit = SpinnCox(random_state=0).fit(X, np.column_stack([time, event]))
        >>> fit.predict(X_new), fit.predict_survival(X_new, times=[365, 730])
        >>> fit = SpinnCox(event_value="relapse").fit(X, table[["years", "outcome"]], entry=entry)
        >>> fit.predict_incidence(X_new, times=[5, 10])
    """

    ties: str = "breslow"
    event_value: Hashable = None
    censored_value: Hashable | Sequence[Hashable] = None

    causes_ = tuple[Hashable, ...]()
    task_, loss_name_ = Survival.task, Survival.loss_name
    __metadata_request__fit = __metadata_request__score = {"strata": True, ENTRY: True}  # noqa: RUF012

    def fit(
        self,
        X: Features,
        y: PerRow,
        sample_weight: PerRow | None = None,
        groups: PerRow | None = None,
        *,
        strata: PerRow | None = None,
        entry: PerRow | None = None,
    ) -> Self:
        """As `Estimator.fit`.

        Args:
            strata: Rows with one label share a baseline hazard.
            entry: The time from which each row was followed, and is at risk. A third column of
                `y` that is named `entry` does the same.
        """
        data = self.gather(Data(X, y, sample_weight, groups), {"strata": strata, ENTRY: entry})
        if (gaps := pd.DataFrame(data.y).iloc[:, 2:].isna().to_numpy()).any():
            raise ValueError(f"`entry` has a missing value (NaN) in row {gaps.argmax()}.")
        return self._fit(data)

    @property
    def family(self) -> Survival:
        return Survival(arguments.option("ties", self.ties, TIES))

    @property
    def outcome_(self) -> str:
        return "competing risks" if self.n_outputs_ > 1 else self.task_

    @property
    def output_names_(self) -> list[Hashable]:
        return list(self.causes_) if self.n_outputs_ > 1 else ["log relative hazard"]

    @property
    def strata_(self) -> list[str]:
        """The labels of the training strata, if there were any."""
        index = self.cumulative_hazard_.index
        return index.unique(0).tolist() if index.nlevels > 1 else []

    @property
    def has_entry_(self) -> bool:
        """Whether the training rows had `entry`."""
        return len(self.target_names_) > 2

    def predict(self, X: Features) -> np.ndarray:
        """The risk: the log hazard of the event, less its mean over the training rows."""
        return self._outputs(X)[:, 0]

    def predict_risks(self, X: Features) -> pd.DataFrame:
        """As `predict`, with a column for each cause. The exported model gives the same."""
        return _by_row_of(X, pd.DataFrame(self._outputs(X), columns=self.output_names_))

    def predict_survival(
        self, X: Features, times: PerRow | None = None, strata: PerRow | None = None
    ) -> pd.DataFrame:
        """The chance of no event, of any cause, by each of `times`, for each row of `X`.

        By default the times are those of training. Past the last of them, in the row's stratum,
        the answer is NaN. A model with strata needs `strata`: a label for each row, or one for all.
        """
        return _by_row_of(X, self.survival_of(self._outputs(X), times, self._side_for(X, strata)))

    def predict_incidence(
        self,
        X: Features,
        times: PerRow | None = None,
        strata: PerRow | None = None,
        *,
        cause: Hashable = None,
    ) -> pd.DataFrame:
        """The chance that the event has come by each of `times`, before any competing cause.

        `times` and `strata` are as in `predict_survival`, with which the causes' chances sum to 1.

        Args:
            cause: One of `causes_`. By default the event of interest.
        """
        risks, strata = self._outputs(X), self._side_for(X, strata)
        return _by_row_of(X, self.incidence_of(risks, times, strata, cause=cause))

    def survival_of(
        self, risks: np.ndarray, times: PerRow | None = None, strata: PerRow | None = None
    ) -> pd.DataFrame:
        """As `predict_survival`, from what `predict_risks` gives, or for one cause `predict`."""
        return self._curves(survival, risks, times, strata)

    def incidence_of(
        self,
        risks: np.ndarray,
        times: PerRow | None = None,
        strata: PerRow | None = None,
        *,
        cause: Hashable = None,
    ) -> pd.DataFrame:
        """As `predict_incidence`, from the same `risks` as `survival_of`."""
        causes = list(map(as_label, self.causes_ or [1]))
        if cause is not None and as_label(cause) not in causes:
            arguments.refuse("cause", f"one of {self.causes_ or [1]}", cause)
        number = 1 if cause is None else 1 + causes.index(as_label(cause))
        return self._curves(partial(incidence, cause=number), risks, times, strata)

    def score(
        self,
        X: Features,
        y: PerRow,
        sample_weight: PerRow | None = None,
        *,
        strata: PerRow | None = None,
        entry: PerRow | None = None,
    ) -> float:
        """Harrell's concordance: the share of pairs in which the higher risk fails first.

        A pair is a row with the event of interest, and one that is at risk then. With `strata`,
        only the pairs within one of them count.
        """
        check_is_fitted(self)
        coding = Coding(self.event_value, self.censored_value, self.causes_)
        y = in_order_of(self.target_names_, y)
        data = follow_up(Data(X, y, sample_weight, side=strata), entry, coding)
        if self.has_entry_ and np.shape(data.y)[1] == 2:
            warnings.warn(
                "The model was fitted with `entry`, and is scored without it. Pass it to `score`, "
                "or as a column of `y` that is named so.",
                stacklevel=2,
            )
        outputs, tested = self._scored(data)
        if np.isnan(score := concordance(tested.y, tested.weights, outputs[:, 0], tested.side)):
            message = "No row outlives an event, so these rows cannot be scored. This gives 0.5."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
            return 0.5
        return score

    def export(
        self,
        path: str | os.PathLike[str],
        dtype: str = "auto",
        format: str = "saved_model",
        *,
        times: PerRow | None = None,
    ) -> None:
        """As `Estimator.export`. A SavedModel gives the survival and the incidences too.

        Args:
            times: Those at which it gives them. By default round ones, over the whole follow-up.
        """
        if format != "saved_model":
            if times is not None:
                raise ValueError(f"Only a SavedModel takes `times`. Received: `format={format!r}`")
            return super().export(path, dtype, format)
        check_is_fitted(self)
        arguments.option("dtype", dtype, ("auto", "float32", "float64"))
        asked = self._times(round_times(self._times(None)[-1]) if times is None else times)
        if asked.empty:
            arguments.refuse("times", "one time or more", times)
        chances = Chances.at(asked.to_numpy(), self._hazards_by_stratum(), self.strata_)
        dtype = self.predictor_.dtype if dtype == "auto" else dtype
        names = self.get_feature_names_out().tolist()
        return serving.saved_model(self.predictor_, names, path, dtype, chances)

    def gather(
        self, data: Data, per_row: Mapping[str, PerRow | None], training: Data | None = None
    ) -> Data:
        others = {name: given for name, given in per_row.items() if name != ENTRY}
        causes = causes_of(training.y) if training else []
        coding = Coding(self.event_value, self.censored_value, causes)
        data = follow_up(super().gather(data, others), per_row.get(ENTRY), coding)
        if training is None:
            return data
        y, names = pd.DataFrame(data.y), pd.DataFrame(training.y).columns
        if y.shape[1] != len(names):
            raise ValueError(
                "The training and the test rows need `entry` alike. That of the test rows goes "
                'last in `test`, as in (X, y, {"entry": values}).'
            )
        return data._replace(y=y.set_axis(names, axis=1))

    def _learn_outcomes(self, outcomes: Outcomes) -> Outcomes:
        if outcomes.side is not None:
            outcomes = outcomes._replace(side=_labels(outcomes.side))
        check_events(outcomes)
        return outcomes

    def _assemble(self, prepared: Prepared, tuned: Tuned) -> None:
        super()._assemble(prepared, tuned)
        self.causes_ = tuple(causes_of(prepared.data.y)[: self.n_outputs_])
        y, weights, strata, _ = prepared.outcomes
        risks = self.predictor_.on_selected(self.selected_values(prepared.data.X))
        counted = pd.Series(np.flatnonzero(weights))
        members = [("", counted)] if strata is None else counted.groupby(strata[counted])
        each = {
            label: cumulative_hazards(y[own], weights[own], risks[own]) for label, own in members
        }
        table = each[""] if strata is None else pd.concat(each, names=["stratum"])
        self.cumulative_hazard_ = (
            table.set_axis(self.output_names_, axis=1)
            if self.n_outputs_ > 1
            else table[1].rename("hazard")
        )

    def _curves(
        self,
        chances_of: Callable[[pd.DataFrame, np.ndarray, np.ndarray], np.ndarray],
        risks: np.ndarray,
        times: PerRow | None,
        strata: PerRow | None,
    ) -> pd.DataFrame:
        asked, risks = self._times(times), np.column_stack([np.asarray(risks, np.float64)])
        if risks.shape[1] != self.n_outputs_:
            arguments.refuse("risks", "a column for each cause, from `predict_risks`", risks.shape)
        chances = np.empty((len(risks), len(asked)))
        for baseline, rows in self._baselines(strata, len(risks)):
            own = chances_of(baseline, risks[rows], asked.to_numpy())
            chances[rows] = np.where(asked > baseline.index[-1], np.nan, own)
        chances[np.isnan(risks[:, 0])] = np.nan
        return pd.DataFrame(chances, columns=asked)

    def _times(self, times: PerRow | None) -> pd.Index:
        """By default those of training."""
        if times is None:
            return self.cumulative_hazard_.index.unique("time").sort_values()
        check_not_times("times", times)
        asked = pd.Index(np.ravel(times), dtype=float, name="time")
        if not (asked >= 0).all():
            raise ValueError(f"`times` must be numbers from 0 up. Received: {asked.tolist()}")
        return asked

    def _hazards_by_stratum(self) -> dict[str, pd.DataFrame]:
        table = pd.DataFrame(self.cumulative_hazard_)
        return {label: table.xs(label) for label in self.strata_} or {"": table}

    def _baselines(
        self, strata: PerRow | None, n_rows: int
    ) -> list[tuple[pd.DataFrame, np.ndarray]]:
        """Each baseline that is needed, and the rows that have it."""
        known, table = self.strata_, pd.DataFrame(self.cumulative_hazard_)
        if not known:
            if strata is not None:
                raise ValueError("The model was fitted without `strata`, so it has one baseline.")
            return [(table, np.arange(n_rows))]
        if strata is None:
            fault = "Each stratum has its own survival. Give "
            raise ValueError(Advice(fault, Argument("strata"), f": {examples(known)}."))
        labels = _labels(respelt(STRATA.checked(strata, n_rows).tolist(), known))
        if unknown := sorted(set(labels.tolist()) - set(known)):
            raise ValueError(
                f"The stratum {unknown[0]!r} has no baseline hazard: the training rows have only "
                f"{examples(known)}."
            )
        rows = pd.Series(labels).groupby(labels).indices
        return [(table.xs(label), own) for label, own in rows.items()]


def _by_row_of(X: Features, table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(X.index) if isinstance(X, Frame) else table


def _labels(strata: Iterable[object]) -> np.ndarray:
    """As categories are spelt, so that a fit in Python and a file agree."""
    return np.array([as_label(label) for label in strata], dtype=str)
