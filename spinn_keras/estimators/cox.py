"""The estimator for censored times."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_consistent_length

from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.search.preparation import check_weights
from spinn_keras.solver.survival import concordance, cumulative_hazard


class SpinnCox(SpinnEstimator):
    """A proportional hazards model whose log hazard is a sparse-input network.

    It tunes itself on the cross-validated partial likelihood, with Breslow's rule for tied times.
    `y` has two columns: the time, then 1 for an event or 0 if censored. Columns that are named
    `time` and `event` may come in any order, and scikit-survival's structured arrays work too.
    `Settings` lists the arguments, and `SpinnEstimator` the other fitted attributes.

    Attributes:
        cumulative_hazard_: Breslow's estimate at each training time, for a risk of 0.

    Example:
        >>> fit = SpinnCox(random_state=0).fit(X, np.column_stack([time, event]))
        >>> fit.predict(X_new), fit.predict_survival(X_new, times=[365, 730])
    """

    task_ = "survival"
    loss_name_ = "1 − R²"

    def predict(self, X: Any) -> np.ndarray:
        """The risk: the log hazard, less its mean over the training rows."""
        return self._outputs(X)[:, 0]

    def predict_survival(self, X: Any, times: Any = None) -> pd.DataFrame:
        """The chance to outlive each of `times`, with a row for each row of `X`.

        By default the times are those of training. Past the last of them the answer is NaN.
        """
        chances = self.survival_of(self.predict(X), times)
        return chances.set_axis(X.index) if isinstance(X, pd.DataFrame) else chances

    def survival_of(self, risks: np.ndarray, times: Any = None) -> pd.DataFrame:
        """As `predict_survival`, from the risks that `predict` gives."""
        known = self.cumulative_hazard_
        times = known.index if times is None else pd.Index(np.ravel(times), dtype=float)
        if not (times >= 0).all():
            raise ValueError(f"`times` must be numbers from 0 up. Received: {times.tolist()}")
        hazard = np.append(0.0, known)[known.index.searchsorted(times, side="right")]
        hazard[times > known.index[-1]] = np.nan
        chances = np.exp(-np.outer(np.exp(np.minimum(risks, 500)), hazard))
        return pd.DataFrame(chances, columns=times.rename("time"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance: the share of pairs in which the higher risk fails first."""
        risks, (times, events) = self.predict(X), self._as_target(y).T
        check_consistent_length(risks, times)
        return concordance(times, events, check_weights(sample_weight, len(times)), risks)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        super()._fit(X, y, sample_weight, groups)
        weights = check_weights(sample_weight, len(y))
        used = weights > 0
        times, events = self._as_target(y)[used].T
        times, hazard = cumulative_hazard(times, events, weights[used], self.predict(X)[used])
        self.cumulative_hazard_ = pd.Series(hazard, pd.Index(times, name="time"), name="hazard")

    def _as_target(self, y: Any) -> np.ndarray:
        if isinstance(y, np.ndarray) and y.dtype.names:
            y = pd.DataFrame(y)
        if np.ndim(y) != 2 or np.shape(y)[1] != 2:
            raise ValueError(
                f"`y` must have two columns, the time and the event. Received: shape {np.shape(y)}"
            )
        if isinstance(y, pd.DataFrame) and (
            str(y.columns[0]).lower() == "event" or pd.api.types.is_bool_dtype(y.dtypes.iloc[0])
        ):
            y = y.iloc[:, ::-1]
        y = check_array(y, dtype=np.float64, input_name="y")
        for column, wrong, rule in (
            (1, ~np.isin(y[:, 1], (0, 1)), "The event, the second column of `y`, must be 0 or 1"),
            (0, y[:, 0] < 0, "The time, the first column of `y`, must not be negative"),
        ):
            if wrong.any():
                row = wrong.argmax()
                raise ValueError(f"{rule}. Received: {y[row, column]:g} in row {row}")
        return y

    def _strata(self, y: Any) -> np.ndarray:
        return self._as_target(y)[:, 1].astype(int)

    def _encode_targets(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, str]:
        if (n_events := np.count_nonzero(y[:, 1] * weights)) < 2:
            raise ValueError(f"A survival model needs two events or more, and `y` has {n_events}.")
        # Only the order matters, and float32 would tie times that are close.
        ranks = np.searchsorted(np.unique(y[weights > 0, 0]), y[:, 0])
        return np.stack([ranks, y[:, 1]]), "cox"
