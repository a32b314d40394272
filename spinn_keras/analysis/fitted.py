"""Reading a fitted estimator through its attributes, so that nothing here needs TensorFlow."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spinn_keras.analysis.measures import MEASURES

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator

_PART_NAMES = {"network": "sparse-input network", "linear": "direct path", "wide": "wide layer"}


def ranking(estimator: "Estimator") -> pd.Series:
    """The importance of each feature in use, by name, the most important first.

    Kept covariates come last, with shares of their own: no penalty shrinks them, so even those of
    pure noise would outweigh the markers.
    """
    names = estimator.get_feature_names_out()
    shares = pd.Series(estimator.feature_importances_[estimator.get_support()], index=names)
    is_kept = shares.index.isin(estimator.kept_features_)
    roles = (shares[own] / (shares[own].sum() or 1) for own in (~is_kept, is_kept))
    return pd.concat([each.sort_values(ascending=False, kind="stable") for each in roles])


def recorded(estimator: "Estimator", attribute: str) -> pd.DataFrame:
    """A table that run folders of earlier releases lack."""
    # It raises scikit-learn's own error if there was no fit at all.
    estimator.get_support()
    if not hasattr(estimator, attribute):
        raise ValueError(
            f"This estimator has no `{attribute}`: it comes from a run folder or a search folder "
            "of an earlier release. Fit it anew to draw this plot."
        )
    return getattr(estimator, attribute)


def is_linear(estimator: "Estimator") -> bool:
    """Whether no feature changes the effect of another."""
    return all(len(part.weights) == 2 for part in estimator.predictor_.parts)


def is_blend(estimator: "Estimator") -> bool:
    """Whether the model has a list's heads, and so is not just the best network."""
    return list(estimator.parts_) != ["network"]


def model_summary(estimator: "Estimator") -> str:
    names = _PART_NAMES | ({"network": "sparse linear model"} if is_linear(estimator) else {})
    return " + ".join(
        f"{names[kind]} on {size:,} {'feature' if size == 1 else 'features'}"
        for kind, size in estimator.parts_.items()
    )


def network_row(estimator: "Estimator") -> int:
    """The best network's row of `cv_results_`."""
    row, keys = estimator.best_index_, _keys(estimator)
    return keys.index(keys[row]) if is_blend(estimator) else row


def loss_name(estimator: "Estimator") -> str:
    several = estimator.n_outputs_ > 1 and not MEASURES[estimator.task_].outputs_share_a_unit
    return f"standardised {estimator.loss_name_}" if several else estimator.loss_name_


def n_folds(estimator: "Estimator") -> int:
    return sum(bool(re.fullmatch(r"split\d+_test_score", name)) for name in estimator.cv_results_)


def loss_errors(estimator: "Estimator") -> np.ndarray:
    """The standard error over the folds of each row of `cv_results_`: NaN with one fold."""
    freedom = n_folds(estimator) - 1
    return np.asarray(estimator.cv_results_["std_test_score"]) / np.sqrt(freedom or np.nan)


def candidates(estimator: "Estimator") -> list[np.ndarray]:
    """Each candidate's rows of `cv_results_`, by rising strength. The best network's is first."""
    rows: dict[str, list[int]] = {}
    keys, best = _keys(estimator), network_row(estimator)
    for row in sorted(range(len(keys) - is_blend(estimator)), key=lambda row: keys[row][1]):
        rows.setdefault(keys[row][0], []).append(row)
    return [np.array(each) for each in sorted(rows.values(), key=lambda each: best not in each)]


def _keys(estimator: "Estimator") -> list[tuple[str, float]]:
    """The candidate and the strength of each row."""
    settings = estimator.cv_results_["params"]
    ranked = estimator.cv_results_.get("ranked", [False] * len(settings))
    pairs = zip(settings, ranked, strict=True)
    return [(repr([{**each, "strength": None}, ranks]), each["strength"]) for each, ranks in pairs]
