"""The measures of classes."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import PerRow
from spinn_keras.analysis.measures import probabilities
from spinn_keras.analysis.measures.base import Measures
from spinn_keras.analysis.measures.terms import (
    Asked,
    Calibration,
    Measure,
    OverFolds,
    Scored,
    Terms,
)
from spinn_keras.families import Classes, Link
from spinn_keras.families.outcomes import Outcomes

_LOG_LOSS = Measure("Log loss", higher_is_better=False)
_NAMES_OF_CONTROLS = ("control", "ctrl", "healthy", "negative", "normal")


def usual_case(classes: Sequence[Hashable]) -> Hashable:
    """The second of two sorted classes, unless that is named as controls are."""
    return classes[0] if str(classes[1]).lower() in _NAMES_OF_CONTROLS else classes[1]


class ClassMeasures(Measures):
    """Predictions are the probability of each of the sorted labels."""

    family = Classes()
    effect_name = "odds ratio"

    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        classes, shares = np.unique(training.y), _class_shares(training.y, training.fit_weights)
        hits, weights = np.ravel(tested.y)[:, None] == classes, tested.weights
        if not hits.any():
            raise ValueError(f"No held-out row has one of the classes {classes.tolist()}.")
        if training.reweighted is not None:
            factors = shares / np.maximum(_class_shares(training.y, training.weights), 1e-300)
            weights = weights * np.where(hits.any(axis=1), hits @ factors, 1)
        chances = np.broadcast_to(shares, hits.shape) if predictions is None else predictions
        right = hits[np.arange(len(hits)), chances.argmax(axis=1)]
        terms = {_accuracy(training): (weights * right, weights)}
        if len(classes) == 2:
            terms[probabilities.AUC] = probabilities.auc_terms(chances[:, 1], hits[:, 1], weights)
        # A class that the training rows lacked has no probability at all.
        surprise = -np.log(np.maximum((hits * chances).sum(axis=1), 1e-15))
        return terms | {_LOG_LOSS: (weights * surprise, weights)}

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        largest = _class_shares(training.y, training.fit_weights).max()
        return [(_accuracy(training), accuracies, largest), (_LOG_LOSS, losses, null_loss)]

    def asked(
        self, outcomes: Outcomes, y: PerRow, positive: Hashable, times: PerRow | None
    ) -> Asked:
        classes = np.unique(outcomes.y).tolist()
        if len(classes) != 2:
            return super().asked(outcomes, y, positive, times)._replace(names=classes)
        # A flag gives text, and 1.0 in a file is the label 1.
        numbers = pd.to_numeric(pd.Series([positive, *classes], dtype=object), errors="coerce")
        matches = [
            c for c, n in zip(classes, numbers[1:], strict=True) if c == positive or n == numbers[0]
        ]
        if positive is not None and not matches:
            fault = f" must be {classes[0]!r} or {classes[1]!r}. Received: {positive!r}"
            raise ValueError(Advice(Argument("positive"), fault))
        case = usual_case(classes) if positive is None else matches[0]
        return super().asked(outcomes, y, None, times)._replace(names=classes, case=case)

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        if scored is None:
            shares = _class_shares(training.y, training.weights)
            held_out, reference = (np.tile(shares, (len(each.y), 1)) for each in (tested, training))
            scored = Scored(held_out, reference)
        columns = self.held_out_columns(scored, training, tested, asked)
        if asked.case is not None:
            cases, threshold = tested.y == asked.case, columns["_threshold"][0]
            return probabilities.two_class_terms(columns[""], cases, tested.weights, threshold)
        chances = np.column_stack(list(columns.values())[1:])
        hits = tested.y[:, None] == asked.names
        return probabilities.many_class_terms(chances, hits, tested.weights, asked.names)

    def pooled_terms(self, columns: pd.DataFrame | None, tested: Outcomes, asked: Asked) -> Terms:
        if asked.case is None:
            return {}
        chances = np.zeros(len(tested.y)) if columns is None else columns[""].to_numpy()
        return probabilities.slope_terms(chances, tested.y == asked.case, tested.weights)

    def held_out_columns(
        self, scored: Scored, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> dict[str, np.ndarray]:
        """The chance of a case and the threshold; or the likeliest class and each one's chance."""
        # An outer fold predicts only the classes that it was trained on.
        known = np.unique(training.y).tolist()
        chances = pd.DataFrame(scored.predictions, columns=known).reindex(
            columns=asked.names, fill_value=0.0
        )
        if asked.case is None:
            columns = {f"_{name}": own.to_numpy() for name, own in chances.items()}
            return {"": chances.idxmax(axis=1).to_numpy()} | columns
        if (threshold := scored.threshold) is None:
            reference, cases = (
                scored.reference[:, known.index(asked.case)],
                training.y == asked.case,
            )
            threshold = probabilities.best_threshold(reference, cases, training.weights)
        return {"": chances[asked.case].to_numpy(), "_threshold": np.full(len(chances), threshold)}

    def calibration(self, columns: pd.DataFrame, tested: Outcomes, asked: Asked) -> Calibration:
        if asked.case is None:
            chances, hits = columns.iloc[:, 1:].to_numpy(), tested.y[:, None] == asked.names
            return Calibration(chances.ravel(), lambda own: hits.ravel()[own].mean(), "probability")
        cases, quantity = tested.y == asked.case, f"probability of {asked.case}"
        return Calibration(columns[""].to_numpy(), lambda own: cases[own].mean(), quantity)

    @property
    def effect_link(self) -> Link:
        """The odds of each class against all the others."""
        return Link("sigmoid", expit, probabilities.log_odds)

    def census(self, outcomes: Outcomes, asked: Asked) -> str:
        counts = {name: np.sum(outcomes.y == name) for name in asked.names}
        if asked.case is not None:
            n_cases, (other,) = counts.pop(asked.case), counts
            return f"{n_cases:,} cases ({asked.case}) and {counts[other]:,} controls ({other})"
        if len(counts) > 4:
            return f"{len(counts)} classes of {min(counts.values()):,} to {max(counts.values()):,}"
        return ", ".join(f"{count:,} of class {name}" for name, count in counts.items())

    def output_table(
        self, predictions: np.ndarray, names: Sequence[Hashable], side: np.ndarray | None
    ) -> pd.DataFrame:
        table = pd.DataFrame(predictions, columns=names).add_prefix("probability_")
        table.insert(0, "prediction", [names[best] for best in predictions.argmax(axis=1)])
        return table


def _class_shares(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ (y[:, None] == np.unique(y)) / weights.sum()


def _accuracy(training: Outcomes) -> Measure:
    return Measure(
        "Accuracy" if training.reweighted is None else "Weighted accuracy", is_share=True
    )
