"""The estimator for classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from spinn_keras._utils import arguments
from spinn_keras.estimators.base import SpinnEstimator


@dataclass(kw_only=True, repr=False, eq=False)
class SpinnClassifier(ClassifierMixin, SpinnEstimator):
    """A sparse-input network for two or more classes, with labels of any type.

    It tunes itself on the cross-validated log loss, and is a feature selector too.
    `Settings` lists the other arguments, and `SpinnEstimator` the attributes beside `classes_`.

    Args:
        class_weight: `"balanced"` gives each class the same total weight, and a dict gives the
            rows of each label theirs. It applies to the fit and to the validation loss.

    Example:
        >>> fit = SpinnClassifier(random_state=0).fit(X, labels)
        >>> fit.predict_proba(X_new), fit.get_feature_names_out()
    """

    class_weight: Any = None

    task_ = "classification"
    loss_name_ = "log loss"

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row."""
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, of shape `(rows, classes)`."""
        return self._outputs(X)

    def _strata(self, y: Any) -> np.ndarray:
        return np.ravel(y)

    def _row_weights(self, y: np.ndarray, sample_weight: Any) -> np.ndarray:
        weights = super()._row_weights(y, sample_weight)
        if self.class_weight is None:
            return weights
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

    def _encode_targets(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, str]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        present = self.classes_[np.unique(codes[weights > 0])]
        if len(present) < 2:
            raise ValueError(
                f"The target has only one class, {present.tolist()[0]!r}: a classifier needs two."
            )
        indicators = (np.arange(len(self.classes_))[:, None] == codes).astype(np.float64)
        return (indicators[1:], "logistic") if len(indicators) == 2 else (indicators, "multinomial")
