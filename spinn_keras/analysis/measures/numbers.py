"""The measures of numeric responses."""

import numpy as np

from spinn_keras.analysis.measures.base import Measures
from spinn_keras.analysis.measures.terms import Asked, Measure, OverFolds, Scored, Terms
from spinn_keras.families.numbers import Numbers
from spinn_keras.families.outcomes import Outcomes


class NumberMeasures(Measures):
    """R², and for one response the mean squared error."""

    family = Numbers()
    explained_name = "R²"
    outputs_share_a_unit = False

    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        known, y = (np.asarray(o.y, float).reshape(len(o.y), -1) for o in (training, tested))
        if y.shape[1] != known.shape[1] or not np.isfinite(y).all():
            raise ValueError(
                "The test responses must be finite, and have the training ones' columns."
            )
        mean = np.average(known, 0, training.weights)
        variances = np.average((known - mean) ** 2, 0, training.weights) if len(mean) > 1 else 1.0
        units = np.where(variances > 0, variances, 1)
        errors, null = (
            tested.weights * ((y - each) ** 2 / units).mean(1)
            for each in (mean if predictions is None else predictions, mean)
        )
        terms = {Measure("R²"): (null - errors, null)}
        return terms | ({Measure("MSE", False): (errors, tested.weights)} if len(mean) == 1 else {})

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        """The R² of each of several responses."""
        if len(asked.names) == 1:
            return {}
        y, mean = tested.y.astype(float), np.average(training.y.astype(float), 0, training.weights)
        errors, nulls = (
            tested.weights * ((y - each) ** 2).T
            for each in (mean if scored is None else scored.predictions, mean)
        )
        return {
            Measure(f"R² of {name}", ranks_models=False): (null - error, null)
            for name, error, null in zip(asked.names, errors, nulls, strict=True)
        }

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        measures = super().fold_measures(losses, accuracies, null_loss, training)
        return measures if training.y.size == len(training.y) else measures[:1]
