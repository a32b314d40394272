"""The base of the public estimators."""

import os

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from spinn_keras._utils.frames import Frame
from spinn_keras._utils.types import Features
from spinn_keras.analysis.fitted import explanation
from spinn_keras.fitting.containers import plain
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.runs.writing import save_run


class SpinnEstimator(Estimator):
    """An estimator that can explain and save itself."""

    def explain(self, X: Features) -> pd.DataFrame:
        """Each selected feature's Shapley value in each row, against the training means.

        With the column `baseline` they sum to the output before the link: the value, the log odds
        of the second of two classes, the log rate or the log relative hazard. With several outputs
        the columns have two levels, the output and the feature, and a softmax gives the classes.
        The values are exact, unless over twelve features feed hidden units: then they are a mean
        over fixed random orders of the features.
        """
        is_empty = np.isnan(self._outputs(X := plain(X))[:, :1])
        table = explanation(self, self.selected_values(X))
        return table.mask(np.broadcast_to(is_empty, table.shape)).set_axis(
            X.index if isinstance(X, Frame) else table.index
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the run folder that `spinn_keras.load` and `spinn predict` read."""
        check_is_fitted(self)
        save_run(self, path)
