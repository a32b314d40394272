"""Reading a fitted estimator through its attributes, so that nothing here needs TensorFlow."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from spinn_keras.estimators.base import SpinnEstimator


def ranking(estimator: "SpinnEstimator") -> pd.Series:
    """The importance of each feature in use, by name, the most important first."""
    names = estimator.get_feature_names_out()
    shares = pd.Series(estimator.feature_importances_[estimator.get_support()], index=names)
    return shares.sort_values(ascending=False, kind="stable")


def recorded(estimator: "SpinnEstimator", attribute: str) -> pd.DataFrame:
    """A table that run folders of the first format lack."""
    # It raises scikit-learn's own error if there was no fit at all.
    estimator.get_support()
    if not hasattr(estimator, attribute):
        raise ValueError(
            f"This estimator has no `{attribute}`: it comes from a run folder or a search folder "
            "of an earlier release. Fit it anew to draw this plot."
        )
    return getattr(estimator, attribute)


def is_linear(estimator: "SpinnEstimator") -> bool:
    return len(estimator.predictor_.weights) == 2


def loss_name(estimator: "SpinnEstimator") -> str:
    several = estimator.n_outputs_ > 1 and not estimator.family.outputs_share_a_unit
    return f"standardised {estimator.loss_name_}" if several else estimator.loss_name_


def n_folds(estimator: "SpinnEstimator") -> int:
    return sum(bool(re.fullmatch(r"split\d+_test_score", name)) for name in estimator.cv_results_)


def loss_errors(estimator: "SpinnEstimator") -> np.ndarray:
    """The standard error over the folds of each row of `cv_results_`: NaN with one fold."""
    freedom = n_folds(estimator) - 1
    return np.asarray(estimator.cv_results_["std_test_score"]) / np.sqrt(freedom or np.nan)


def candidates(estimator: "SpinnEstimator") -> list[np.ndarray]:
    """Each candidate's rows of `cv_results_`, by rising strength. The chosen one is first."""
    rows: dict[str, list[int]] = {}
    settings = estimator.cv_results_["params"]
    for row in sorted(range(len(settings)), key=lambda row: settings[row]["strength"]):
        rows.setdefault(repr({**settings[row], "strength": None}), []).append(row)
    ordered = sorted(rows.values(), key=lambda each: estimator.best_index_ not in each)
    return [np.array(each) for each in ordered]
