"""The measures of counts."""

from collections.abc import Hashable, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import kl_div

from spinn_keras.analysis.measures.base import Measures
from spinn_keras.analysis.measures.terms import Asked, Measure, Terms
from spinn_keras.families.counts import Counts
from spinn_keras.families.outcomes import Outcomes

_TINY = np.finfo(float).tiny


class CountMeasures(Measures):
    """D² and the Poisson deviance. Predictions are rates."""

    family: ClassVar[Counts] = Counts()
    explained_name = "D²"
    effect_name = "rate ratio"

    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        known = np.stack(self.family.counts_and_exposure(training))
        total, total_exposure = known @ training.weights
        counts, exposure = self.family.counts_and_exposure(tested)
        mean = total / total_exposure
        deviances, null = (
            2 * tested.weights * kl_div(counts, np.clip(rates, _TINY, 1e100) * exposure)
            for rates in (mean if predictions is None else predictions[:, 0], mean)
        )
        return {
            Measure("D²"): (null - deviances, null),
            Measure(self.family.loss_name, higher_is_better=False): (deviances, tested.weights),
        }

    def census(self, outcomes: Outcomes, asked: Asked) -> str:
        counts, _ = self.family.counts_and_exposure(outcomes)
        return f"{counts.sum():,.0f} events"

    def output_table(
        self, predictions: np.ndarray, names: Sequence[Hashable], side: np.ndarray | None
    ) -> pd.DataFrame:
        rates = predictions[:, 0]
        return pd.DataFrame({"prediction": rates if side is None else rates * side, "rate": rates})
