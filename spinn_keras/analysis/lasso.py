"""The models that a fit is compared with."""

from typing import TypeVar

from sklearn.base import clone

from spinn_keras.analysis.measures import MEASURES
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.search.space import NARROW, SearchSpace
from spinn_keras.solver.strengths import BARRING_STRENGTH

E = TypeVar("E", bound=Estimator)


def covariates_like(estimator: E) -> E:
    """The best model of the kept covariates alone: linear, or a network if `estimator` may be one.

    Against a line alone, a covariate that acts along a curve would pass for a gain of the markers.
    """
    widths = SearchSpace.from_arguments(estimator.get_params(deep=False)).hidden_units
    return lasso_like(estimator).set_params(
        hidden_units=[(), *(widths or [NARROW])],
        strength=BARRING_STRENGTH,
        ridge=estimator.ridge,
        start="dense",
        selection="best",
    )


def lasso_like(estimator: E) -> E:
    """`estimator` with no hidden layer: the same task, folds, covariates, groups and weights.

    Its strength is tuned by the task's `baseline_rule`: as a rule to the lowest validation loss,
    as in `LassoCV` and glmnet's `lambda.min`. It reads raw values, unless `preprocess` names a
    scale, and has no `panel_size` or `blocks`.
    """
    preprocess = "none" if estimator.preprocess == "auto" else estimator.preprocess
    return clone(estimator).set_params(
        hidden_units=(),
        strength="auto",
        group_ratio=1.0,
        ridge=0.0,
        concavity=0.0,
        start="sparse",
        direct=True,
        shrinkage=0.0,
        preprocess=preprocess,
        selection=MEASURES[estimator.task_].baseline_rule,
        n_restarts=1,
        average=False,
        blocks=None,
        panel_size=None,
        prefer="sparsity",
        search=None,
        verbose=0,
    )
