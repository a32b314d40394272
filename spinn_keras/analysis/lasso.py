"""The linear lasso that a network is compared with."""

from typing import Any

from sklearn.base import clone


def lasso_like(estimator: Any) -> Any:
    """`estimator` with no hidden layer: the same task, folds, covariates, groups and weights.

    Its strength is tuned to the lowest validation loss, as in `LassoCV` and glmnet's `lambda.min`.
    For survival it is tuned to the highest concordance. With few events one outlying row can ruin
    the likelihood, and a lasso that is left empty would flatter the network.
    """
    return clone(estimator).set_params(
        hidden_units=(),
        strength="auto",
        group_ratio=1.0,
        ridge=0.0,
        concavity=0.0,
        start="sparse",
        selection="concordance" if estimator.task_ == "survival" else "best",
        n_restarts=1,
        average=False,
        search=None,
        verbose=0,
    )
