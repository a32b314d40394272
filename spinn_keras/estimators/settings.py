"""The arguments that all the estimators take."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from spinn_keras.search.searches import Search


@dataclass(kw_only=True, repr=False, eq=False)
class Settings(BaseEstimator):
    """The keyword-only arguments of the estimators. `fit` checks them.

    `strength`, `group_ratio`, `ridge`, `hidden_units`, `concavity` and `start` each take one
    value (fixed), a list (searched) or `"auto"`. The penalties apply to standardised data.

    Args:
        strength: The weight of the penalty on the first layer.
        group_ratio: From 0, the lasso, to 1, the group lasso.
        ridge: The weight of the squared norm of the upper kernels.
        hidden_units: A width, or a tuple of widths for a deeper network. `()` is a linear model.
        concavity: Divides input j's penalty by `1 + concavity · ‖θ_j ⊙ β‖`, so that strong inputs
            are shrunk less. 0 is the paper's penalty.
        start: `"sparse"` adds inputs to the empty model. `"relaxed"` does too, until they come
            as a flood of noise: from there on it keeps its inputs and only shrinks them less.
            `"dense"` sheds inputs from a model on screened ones, and finds pure interactions.
        activation: `"tanh"` or `"relu"`.
        scale: `"unit"` gives each feature unit variance. `"common"` gives all one scale, for
            features that are measured in one unit.
        groups: Features that come and go together: a label for each, lists of names or
            positions, or a dict from name to label.
        penalty_factors: A multiplier of the penalty for each feature, or a dict by name. 0
            leaves it unpenalised.
        keep: The names or positions of covariates that are always in the model, unpenalised.
        max_features: The most features that the model may use.
        cv: A number of shuffled folds, a scikit-learn splitter, or a list of splits.
        selection: `"auto"` prefers the sparser model when scores are close, `"best"` takes the
            lowest loss, and `"one_se"` the sparsest model within one standard error of it.
            For survival, `"concordance"` takes the highest concordance.
        n_restarts: The number of final fits, each from its own random start.
        average: Whether to average fits into one network, or keep the best restart.
        max_iter: The most steps of one fit at one strength.
        tol: A fit has converged when 20 steps lower the objective by less than this share.
        search: Where to search, such as `spinn_tuning.RaySearch()`. `None` is this process.
        n_jobs: The number of threads; -1 is one for each core. It never changes the result.
        random_state: The seed of the folds and of the starts.
        verbose: Whether long work shows a progress bar. `"auto"`: in a terminal or a notebook.
    """

    strength: Any = "auto"
    group_ratio: Any = "auto"
    ridge: Any = "auto"
    hidden_units: Any = "auto"
    concavity: Any = "auto"
    start: Any = "auto"
    activation: str = "tanh"
    scale: str = "unit"
    groups: Any = None
    penalty_factors: Any = None
    keep: Any = None
    max_features: int | None = None
    cv: Any = 5
    selection: str = "auto"
    n_restarts: int = 4
    average: bool = True
    max_iter: int = 10_000
    tol: float = 1e-3
    search: Search | None = None
    n_jobs: int | None = -1
    random_state: Any = None
    verbose: int | str = "auto"
