"""Two classes or more, under the log loss."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import Fold, PerRow
from spinn_keras.families import class_measures
from spinn_keras.families.family import (
    Asked,
    Calibration,
    Family,
    Link,
    Measure,
    OverFolds,
    PerFold,
    Scored,
    Terms,
    Wording,
    fold_means,
)
from spinn_keras.families.outcomes import Column, Outcomes

if TYPE_CHECKING:
    import tensorflow as tf

_LOG_LOSS = Measure("Log loss", higher_is_better=False)
# No class has a chance of 0 or 1, even if a fold lacks it.
_RAREST = 1e-4
_NAMES_OF_CONTROLS = ("control", "ctrl", "healthy", "negative", "normal")


def _centred_logs(chances: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(chances, np.finfo(float).tiny))
    return logs - logs.mean(axis=1, keepdims=True)


class Classes(Family):
    """The targets are an indicator for each of the sorted labels."""

    name = "multinomial"
    task = "classification"
    loss_name = "log loss"
    accuracy_name = "accuracy"
    link = Link("softmax", partial(softmax, axis=1), _centred_logs)
    target = Column("y")
    wording = Wording(
        "one of {} classes",
        one_output="Probability of {}",
        all_outputs="Probability",
        linked="log odds",
        on_interactions=", though all flatten near 0 and 1",
        effect="odds ratio",
    )

    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, Family]:
        classes, codes = np.unique(outcomes.y, return_inverse=True)
        present = classes[np.unique(codes[outcomes.fit_weights > 0])]
        if len(present) < 2:
            raise ValueError(
                f"The target has only one class, {present.tolist()[0]!r}: a classifier needs two."
            )
        indicators = (np.arange(len(classes))[:, None] == codes).astype(np.float64)
        return (indicators[1:], TwoClasses()) if len(classes) == 2 else (indicators, Classes())

    def fold_labels(self, y: PerRow) -> np.ndarray:
        return np.ravel(y)

    def row_losses(
        self, outputs: "tf.Tensor", targets: "tf.Tensor", weights: "tf.Tensor"
    ) -> "tf.Tensor":
        import tensorflow as tf

        return tf.reduce_logsumexp(outputs, axis=-2) - tf.reduce_sum(targets * outputs, axis=-2)

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.log(np.clip(targets @ shares, _RAREST, 1 - _RAREST))

    def residuals(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return targets - (targets @ shares)[:, None]

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]
    ) -> tuple[PerFold, PerFold]:
        losses, _ = super().validate(outputs, targets, weights, folds)
        return losses, fold_means(self._is_right(outputs, targets), weights, folds)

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
            terms[class_measures.AUC] = class_measures.auc_terms(chances[:, 1], hits[:, 1], weights)
        # A class that the training rows lacked has no probability at all.
        surprise = -np.log(np.maximum((hits * chances).sum(axis=1), 1e-15))
        return terms | {_LOG_LOSS: (weights * surprise, weights)}

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        largest = _class_shares(training.y, training.fit_weights).max()
        return [(_accuracy(training), accuracies, largest), (_LOG_LOSS, losses, null_loss)]

    def asked(
        self, outcomes: Outcomes, names: Sequence[str], positive: Hashable, times: PerRow | None
    ) -> Asked:
        classes = np.unique(outcomes.y).tolist()
        if len(classes) != 2:
            return super().asked(outcomes, classes, positive, times)
        # A flag gives text, and 1.0 in a file is the label 1.
        numbers = pd.to_numeric(pd.Series([positive, *classes], dtype=object), errors="coerce")
        matches = [
            c for c, n in zip(classes, numbers[1:], strict=True) if c == positive or n == numbers[0]
        ]
        if positive is not None and not matches:
            fault = f" must be {classes[0]!r} or {classes[1]!r}. Received: {positive!r}"
            raise ValueError(Advice(Argument("positive"), fault))
        usual = classes[0] if str(classes[1]).lower() in _NAMES_OF_CONTROLS else classes[1]
        case = usual if positive is None else matches[0]
        return super().asked(outcomes, classes, None, times)._replace(case=case)

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        if scored is None:
            shares = _class_shares(training.y, training.weights)
            scored = Scored(*(np.tile(shares, (len(each.y), 1)) for each in (tested, training)))
        columns = self.held_out_columns(scored, training, tested, asked)
        if asked.case is not None:
            cases, threshold = tested.y == asked.case, columns["_threshold"][0]
            return class_measures.two_class_terms(columns[""], cases, tested.weights, threshold)
        chances = np.column_stack(list(columns.values())[1:])
        hits = tested.y[:, None] == asked.names
        return class_measures.many_class_terms(chances, hits, tested.weights, asked.names)

    def pooled_terms(self, columns: pd.DataFrame | None, tested: Outcomes, asked: Asked) -> Terms:
        if asked.case is None:
            return {}
        chances = np.zeros(len(tested.y)) if columns is None else columns[""].to_numpy()
        return class_measures.slope_terms(chances, tested.y == asked.case, tested.weights)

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
        reference = scored.reference[:, known.index(asked.case)]
        threshold = class_measures.best_threshold(
            reference, training.y == asked.case, training.weights
        )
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
        return Link("sigmoid", expit, class_measures.log_odds)

    def misfit(self, predictions: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        hits = outcomes.y[:, None] == np.unique(outcomes.y)
        return hits - predictions, predictions * (1 - predictions)

    def census(self, outcomes: Outcomes, asked: Asked) -> str:
        counts = {name: np.sum(outcomes.y == name) for name in asked.names}
        if asked.case is not None:
            n_cases, (other,) = counts.pop(asked.case), counts
            return f"{n_cases:,} cases ({asked.case}) and {counts[other]:,} controls ({other})"
        if len(counts) > 4:
            return f"{len(counts)} classes of {min(counts.values()):,} to {max(counts.values()):,}"
        return ", ".join(f"{count:,} {name}" for name, count in counts.items())

    def output_table(
        self, predictions: np.ndarray, names: Sequence[Hashable], side: np.ndarray | None
    ) -> pd.DataFrame:
        table = pd.DataFrame(predictions, columns=names).add_prefix("probability_")
        table.insert(0, "prediction", [names[best] for best in predictions.argmax(axis=1)])
        return table

    def telling_outputs(self, n_outputs: int) -> range:
        """Of two classes, the first is the mirror of the second."""
        return range(n_outputs == 2, n_outputs)

    def _is_right(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1) == targets.argmax(axis=0)


class TwoClasses(Classes):
    """One output is enough: the log odds of the second class."""

    name = "logistic"

    def row_losses(
        self, outputs: "tf.Tensor", targets: "tf.Tensor", weights: "tf.Tensor"
    ) -> "tf.Tensor":
        import tensorflow as tf

        return tf.reduce_sum(tf.nn.softplus(outputs) - targets * outputs, axis=-2)

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        mean = np.clip(targets @ shares, _RAREST, 1 - _RAREST)
        return np.log(mean / (1 - mean))

    def output_layer(
        self, kernel: np.ndarray, bias: np.ndarray, mean_outputs: np.ndarray
    ) -> list[np.ndarray]:
        """A softmax over (0, logit) gives both classes' probabilities."""
        return [np.concatenate([np.zeros_like(each), each], axis=-1) for each in (kernel, bias)]

    def _is_right(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs[:, 0] > 0) == targets[0]


def _class_shares(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ (y[:, None] == np.unique(y)) / weights.sum()


def _accuracy(training: Outcomes) -> Measure:
    return Measure(
        "Accuracy" if training.reweighted is None else "Weighted accuracy", is_share=True
    )
