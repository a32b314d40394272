"""The models that a network is compared with."""

from typing import TypeVar

from sklearn.base import clone

from spinn_keras.analysis.measures import MEASURES
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.search.policy import POLICY
from spinn_keras.search.space import SearchSpace

E = TypeVar("E", bound=Estimator)

# No feature enters a model under these penalties. At each, a network gains a few more units.
_BARRING_STRENGTHS = [1e9 * (1 + step) for step in range(POLICY.covariate_steps)]


def covariates_like(estimator: E) -> E:
    """The best model of the kept covariates alone: linear, or a network if `estimator` may be one.

    Against a line alone, a covariate that acts along a curve would pass for a gain of the markers.
    """
    widths = SearchSpace.from_arguments(estimator.get_params(deep=False)).hidden_units
    return lasso_like(estimator).set_params(
        hidden_units=[(), *(widths or [(POLICY.narrow_width,)])],
        strength=_BARRING_STRENGTHS,
        ridge=estimator.ridge,
        selection="best",
    )


def lasso_like(estimator: E) -> E:
    """`estimator` with no hidden layer: the same task, folds, covariates, groups and weights.

    Its strength is tuned by the task's `baseline_rule`: as a rule to the lowest validation loss,
    as in `LassoCV` and glmnet's `lambda.min`. It keeps a named `preprocess`, but no `panel_size`.
    """
    return clone(estimator).set_params(
        hidden_units=(),
        strength="auto",
        group_ratio=1.0,
        ridge=0.0,
        concavity=0.0,
        start="sparse",
        selection=MEASURES[estimator.task_].baseline_rule,
        n_restarts=1,
        average=False,
        panel_size=None,
        prefer="sparsity",
        search=None,
        verbose=0,
    )
