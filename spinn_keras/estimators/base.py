"""The base of the public estimators."""

import os

from sklearn.utils.validation import check_is_fitted

from spinn_keras.fitting.estimator import Estimator
from spinn_keras.runs.writing import save_run


class SpinnEstimator(Estimator):
    """An estimator that can save itself."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the run folder that `spinn_keras.load` and `spinn predict` read."""
        check_is_fitted(self)
        save_run(self, path)
