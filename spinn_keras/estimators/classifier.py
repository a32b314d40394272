"""The estimator for classes."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from spinn_keras.estimators.base import SpinnEstimator


class SpinnClassifier(ClassifierMixin, SpinnEstimator):
    """A sparse-input network for two or more classes, with labels of any type.

    It tunes itself on the cross-validated log loss, and is a feature selector too.
    `SpinnEstimator` lists the arguments and the fitted attributes, beside `classes_`.

    Example:
        >>> fit = SpinnClassifier(random_state=0).fit(X, labels)
        >>> fit.predict_proba(X_new), fit.get_feature_names_out()
    """

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row."""
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, of shape `(rows, classes)`."""
        return self._outputs(X)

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
