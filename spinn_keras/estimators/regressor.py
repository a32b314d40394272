"""The estimator for numeric responses."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from spinn_keras.estimators.base import SpinnEstimator


class SpinnRegressor(RegressorMixin, SpinnEstimator):
    """A sparse-input network for one response, or for several with one shared support.

    It tunes itself by cross-validation, as `LassoCV` does, and is a feature selector too.
    `Settings` lists the arguments, and `SpinnEstimator` the fitted attributes.

    Example:
        >>> fit = SpinnRegressor(random_state=0).fit(X, y)
        >>> fit.predict(X_new), fit.get_feature_names_out()
    """

    task_ = "regression"
    loss_name_ = "MSE"

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, in the units of `y`: of shape `(rows,)` for one response."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _encode_targets(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, str]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y.reshape(len(y), -1).T, "squared_error"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
