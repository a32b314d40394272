"""The scikit-learn interface. Each estimator loads on first use, because it needs TensorFlow."""

from spinn_keras._utils.lazy import lazy_names

# The estimator of each task, and its module.
_HOMES = {
    "regression": ("SpinnRegressor", "regressor"),
    "classification": ("SpinnClassifier", "classifier"),
    "survival": ("SpinnCox", "cox"),
    "counts": ("SpinnPoisson", "poisson"),
}
ESTIMATORS = {task: name for task, (name, _) in _HOMES.items()}

__getattr__ = lazy_names(__name__, dict(_HOMES.values()))
