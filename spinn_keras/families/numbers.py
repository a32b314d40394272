"""One numeric response or several, under the squared error."""

import numpy as np
from sklearn.utils import check_array

from spinn_keras.core.losses import SquaredError
from spinn_keras.core.matrices import column_moments
from spinn_keras.families.family import Family, PerFold, Scaled
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.families.wild_values import wild_rows


class Numbers(Family):
    """The targets are the responses. Several have no common unit, so each counts by its spread."""

    name = "squared_error"
    task = "regression"
    loss = SquaredError
    loss_name = "MSE"
    takes_several_columns = True

    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, Family]:
        y = check_array(outcomes.y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y.reshape(len(y), -1).T, self

    def wild_rows(self, outcomes: Outcomes) -> list[np.ndarray]:
        return [wild_rows(column) for column in self.encode(outcomes)[0]]

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        mean, scaling = column_moments(targets, weights / weights.sum())
        scale = np.divide(1, scaling, out=np.ones(len(targets)), where=scaling > 0)
        return Scaled((targets - mean[:, None]) / scale[:, None], mean, scale)

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return targets @ shares

    def deviance_gain(self, old_loss: float, new_loss: float, n_outputs: int) -> float:
        return n_outputs * np.log((old_loss + 1e-12) / (new_loss + 1e-12))

    def chance_share(self, targets: np.ndarray, weights: np.ndarray) -> float:
        """The luck of unrelated responses averages out."""
        standard = self.scaled(targets, weights).targets * np.sqrt(weights / weights.sum())
        correlations = standard @ standard.T
        spread = np.linalg.norm(correlations) / (np.trace(correlations) or 1)
        return super().chance_share(targets, weights) * float(spread or 1)

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> tuple[PerFold, PerFold]:
        if len(targets) > 1:
            unit = np.reshape(self.scaled(targets, (train + test).max(axis=0)).scale, (-1, 1))
            outputs, targets = outputs / unit, targets / unit
        return super().validate(outputs, targets, train, test)
