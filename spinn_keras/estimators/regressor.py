"""The estimator for numeric responses."""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from spinn_keras._utils.types import Features, PerRow
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.families.numbers import Numbers
from spinn_keras.fitting.data import Data


class SpinnRegressor(RegressorMixin, SpinnEstimator):
    """A sparse-input network for one response, or for several with one shared support.

    It tunes itself by cross-validation, as `LassoCV` does, and is a feature selector too.
    `Settings` lists the arguments, and `FittedAttributes` the fitted attributes.

    Example:
        >>> fit = SpinnRegressor(random_state=0).fit(X, y)
        >>> fit.predict(X_new), fit.get_feature_names_out()
    """

    task_, loss_name_ = Numbers.task, Numbers.loss_name

    def predict(self, X: Features) -> np.ndarray:
        """The predictions, in the units of `y`: of shape `(rows,)` for one response."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def score(self, X: Features, y: PerRow, sample_weight: PerRow | None = None) -> float:
        """R², as a mean over the responses."""
        predictions, tested = self._scored(Data(X, y, sample_weight))
        return float(r2_score(tested.y, predictions, sample_weight=tested.weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
