"""The estimator for censored times."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.exceptions import UndefinedMetricWarning

from spinn_keras._utils import arguments
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.core.survival import concordance, cumulative_hazard
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.export.spellings import respelt
from spinn_keras.families.outcomes import Outcomes, check_not_times
from spinn_keras.families.survival import STRATA, TIES, Survival
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.estimator import Prepared
from spinn_keras.search.stages import Tuned
from spinn_keras.tables.cells import as_label
from spinn_keras.tables.table import examples


@dataclass(kw_only=True, repr=False, eq=False)
class SpinnCox(SpinnEstimator):
    """A proportional hazards model whose log hazard is a sparse-input network.

    It tunes itself on the cross-validated partial likelihood.
    `y` has two columns: the time, then 1 for an event or 0 if censored. Columns that are named
    `time` and `event` may come in any order, and scikit-survival's structured arrays work too.
    `Settings` lists the other arguments, and `FittedAttributes` the other fitted attributes.

    Args:
        ties: The rule for events at one time: `"breslow"`, or `"efron"`, which shrinks the
            effects less where many tie.

    Attributes:
        cumulative_hazard_: Breslow's estimate at each training time, for a risk of 0. With
            strata it is indexed by the stratum, as text, and then the time.

    Example:
        >>> fit = SpinnCox(random_state=0).fit(X, np.column_stack([time, event]))
        >>> fit.predict(X_new), fit.predict_survival(X_new, times=[365, 730])
    """

    ties: str = "breslow"

    task_, loss_name_ = Survival.task, Survival.loss_name
    __metadata_request__fit = __metadata_request__score = {"strata": True}  # noqa: RUF012

    def fit(
        self,
        X: Features,
        y: PerRow,
        sample_weight: PerRow | None = None,
        groups: PerRow | None = None,
        *,
        strata: PerRow | None = None,
    ) -> Self:
        """As `Estimator.fit`. Rows with one label in `strata` share a baseline hazard."""
        return self._fit(Data(X, y, sample_weight, groups, strata))

    @property
    def family(self) -> Survival:
        return Survival(arguments.option("ties", self.ties, TIES))

    @property
    def output_names_(self) -> list[Hashable]:
        return ["log relative hazard"]

    @property
    def strata_(self) -> list[str]:
        """The labels of the training strata, if there were any."""
        index = self.cumulative_hazard_.index
        return index.unique(0).tolist() if index.nlevels > 1 else []

    def predict(self, X: Features) -> np.ndarray:
        """The risk: the log hazard, less its mean over the training rows."""
        return self._outputs(X)[:, 0]

    def predict_survival(
        self, X: Features, times: PerRow | None = None, strata: PerRow | None = None
    ) -> pd.DataFrame:
        """The chance to outlive each of `times`, with a row for each row of `X`.

        By default the times are those of training. Past the last of them, in the row's stratum,
        the answer is NaN. A model with strata needs `strata`: a label for each row, or one for all.
        """
        chances = self.survival_of(self.predict(X), times, self._side_for(X, strata))
        return chances.set_axis(X.index) if isinstance(X, pd.DataFrame) else chances

    def survival_of(
        self, risks: np.ndarray, times: PerRow | None = None, strata: PerRow | None = None
    ) -> pd.DataFrame:
        """As `predict_survival`, from the risks that `predict` gives."""
        check_not_times("times", times)
        known = self.cumulative_hazard_.index.unique("time").sort_values()
        asked = known if times is None else pd.Index(np.ravel(times), dtype=float, name="time")
        if not (asked >= 0).all():
            raise ValueError(f"`times` must be numbers from 0 up. Received: {asked.tolist()}")
        hazards = np.empty((len(risks), len(asked)))
        for baseline, rows in self._baselines(strata, len(risks)):
            hazard = np.append(0.0, baseline)[baseline.index.searchsorted(asked, side="right")]
            hazards[rows] = np.where(asked > baseline.index[-1], np.nan, hazard)
        ratios = np.exp(np.minimum(risks, 500))
        return pd.DataFrame(np.exp(-ratios[:, None] * hazards), columns=asked)

    def score(
        self,
        X: Features,
        y: PerRow,
        sample_weight: PerRow | None = None,
        *,
        strata: PerRow | None = None,
    ) -> float:
        """Harrell's concordance: the share of pairs in which the higher risk fails first.

        With `strata`, only the pairs within one of them count.
        """
        outputs, tested = self._scored(Data(X, y, sample_weight, side=strata))
        (times, events), risks = tested.y.T, outputs[:, 0]
        if np.isnan(score := concordance(times, events, tested.weights, risks, tested.side)):
            message = "No row outlives an event, so these rows cannot be scored. This gives 0.5."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
            return 0.5
        return score

    def _learn_outcomes(self, outcomes: Outcomes) -> Outcomes:
        return outcomes if outcomes.side is None else outcomes._replace(side=_labels(outcomes.side))

    def _assemble(self, prepared: Prepared, tuned: Tuned) -> None:
        super()._assemble(prepared, tuned)
        y, weights, strata, _ = prepared.outcomes
        risks = self.predictor_.on_selected(self.selected_values(prepared.data.X))[:, 0]
        rows = pd.DataFrame(
            {"times": y[:, 0], "events": y[:, 1], "weights": weights, "risks": risks}
        )
        rows, baselines = rows[weights > 0], {}
        for label, own in [("", rows)] if strata is None else rows.groupby(strata[weights > 0]):
            times, hazard = cumulative_hazard(*own.to_numpy().T)
            baselines[label] = pd.Series(hazard, pd.Index(times, name="time"), name="hazard")
        self.cumulative_hazard_ = (
            baselines[""] if strata is None else pd.concat(baselines, names=["stratum"])
        )

    def _baselines(self, strata: PerRow | None, n_rows: int) -> list[tuple[pd.Series, np.ndarray]]:
        """Each baseline hazard that is needed, and the rows that have it."""
        known = self.strata_
        if not known:
            if strata is not None:
                raise ValueError("The model was fitted without `strata`, so it has one baseline.")
            return [(self.cumulative_hazard_, np.arange(n_rows))]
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
        return [(self.cumulative_hazard_[label], own) for label, own in rows.items()]


def _labels(strata: Iterable[object]) -> np.ndarray:
    """As categories are spelt, so that a fit in Python and a file agree."""
    return np.array([as_label(label) for label in strata], dtype=str)
