"""The linear models that a network is compared with."""

from sklearn.base import clone

from spinn_keras.estimators.base import SpinnEstimator

# No feature enters a model under this penalty.
_BARRING_STRENGTH = 1e9


def covariates_like(estimator: SpinnEstimator) -> SpinnEstimator:
    """The linear model of the kept covariates alone, with no penalty on them."""
    return lasso_like(estimator).set_params(strength=_BARRING_STRENGTH, selection="best")


def lasso_like(estimator: SpinnEstimator) -> SpinnEstimator:
    """`estimator` with no hidden layer: the same task, folds, covariates, groups and weights.

    Its strength is tuned by the family's `baseline_rule`: as a rule to the lowest validation loss,
    as in `LassoCV` and glmnet's `lambda.min`. It keeps a named `preprocess`, but no `panel_size`.
    """
    return clone(estimator).set_params(
        hidden_units=(),
        strength="auto",
        group_ratio=1.0,
        ridge=0.0,
        concavity=0.0,
        start="sparse",
        selection=estimator.family.baseline_rule,
        n_restarts=1,
        average=False,
        panel_size=None,
        prefer="sparsity",
        search=None,
        verbose=0,
    )
