"""The estimator for classes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.families.classes import Classes
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.fitting.data import Data


@dataclass(kw_only=True, repr=False, eq=False)
class SpinnClassifier(ClassifierMixin, SpinnEstimator):
    """A sparse-input network for two or more classes, with labels of any type.

    It tunes itself on the cross-validated log loss, and is a feature selector too.
    `Settings` lists the other arguments, and `FittedAttributes` the attributes beside `classes_`.

    Args:
        class_weight: `"balanced"` gives each class the same total weight, and a dict gives the
            rows of each label theirs. It applies to the fit and to the validation loss.

    Example:
        >>> fit = SpinnClassifier(random_state=0).fit(X, labels)
        >>> fit.predict_proba(X_new), fit.get_feature_names_out()
    """

    class_weight: Mapping[Any, float] | str | None = None

    task_, loss_name_ = Classes.task, Classes.loss_name

    @property
    def output_names_(self) -> list[Hashable]:
        return self.classes_.tolist()

    def predict(self, X: Features) -> np.ndarray:
        """The most probable label of each row: `None` for a row with no value at all."""
        chances = self._outputs(X)
        labels, is_empty = self.classes_[chances.argmax(axis=1)], np.isnan(chances[:, 0])
        return np.where(is_empty, np.array(None), labels) if is_empty.any() else labels

    def predict_proba(self, X: Features) -> np.ndarray:
        """The probability of each of `classes_`, of shape `(rows, classes)`."""
        return self._outputs(X)

    def score(self, X: Features, y: PerRow, sample_weight: PerRow | None = None) -> float:
        """The accuracy."""
        chances, tested = self._scored(Data(X, y, sample_weight))
        labels = self.classes_[chances.argmax(axis=1)]
        return float(accuracy_score(tested.y, labels, sample_weight=tested.weights))

    def _learn_outcomes(self, outcomes: Outcomes) -> Outcomes:
        check_classification_targets(outcomes.y)
        self.classes_ = np.unique(outcomes.y)
        if self.class_weight is None:
            return outcomes
        return outcomes._replace(reweighted=self._class_weighted(outcomes.y, outcomes.weights))

    def _class_weighted(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        counted = weights > 0
        labels, codes = np.unique(y[counted], return_inverse=True)
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                arguments.number("class_weight", weight)
                if label not in y.tolist():
                    arguments.refuse("class_weight", f"for classes of {labels.tolist()}", label)
            factors = np.array([self.class_weight.get(label, 1) for label in labels.tolist()])
        else:
            arguments.option("class_weight", self.class_weight, ("balanced",))
            factors = 1 / np.bincount(codes, weights[counted])
        weighted = weights.copy()
        weighted[counted] *= factors[codes]
        if not weighted.any():
            arguments.refuse("class_weight", "positive for some class", self.class_weight)
        # Weighting a class up adds no observations.
        return weighted * (weights.sum() / weighted.sum())
