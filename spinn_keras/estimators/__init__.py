"""The public estimators, `analyse` and `load`: a fit, joined to its run folder.

Each estimator loads on first use, because it needs TensorFlow.
"""

from typing import Any

from spinn_keras._utils.lazy import lazy_names
from spinn_keras.runs.estimator_names import ESTIMATORS

_MODULE_OF = {
    "SpinnClassifier": "classifier",
    "SpinnCox": "cox",
    "SpinnPoisson": "poisson",
    "SpinnRegressor": "regressor",
}

__getattr__ = lazy_names(__name__, _MODULE_OF)


def estimator_class(task: str) -> Any:
    return __getattr__(ESTIMATORS[task])
