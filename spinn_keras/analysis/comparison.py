"""The three ways to score a network beside the lasso: tuning folds, test rows, outer folds."""

import dataclasses
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_limits

from spinn_keras.analysis import metrics
from spinn_keras.analysis.lasso import lasso_like
from spinn_keras.analysis.results import Evaluation, Metric
from spinn_keras.estimators.diagnostics import EmptyModelWarning
from spinn_keras.search.folds import Folds, make_folds


class Data(NamedTuple):
    """The arguments of `fit`, in its order."""

    X: Any
    y: Any
    weights: np.ndarray
    groups: Any

    @property
    def outcomes(self) -> metrics.Outcomes:
        return metrics.Outcomes(self.y, self.weights)

    def take(self, rows: np.ndarray) -> "Data":
        X = self.X.tocsr() if issparse(self.X) else self.X
        parts = (X, *self[1:])
        return Data._make(None if part is None else _safe_indexing(part, rows) for part in parts)


def folds_of(estimator: Any, cv: Any, data: Data) -> Folds:
    strata = estimator._strata(data.y)
    labels = np.asarray(data.y) if strata is None else strata
    seed = estimator.random_state
    return make_folds(cv, data.X, labels, data.groups, stratify=strata is not None, seed=seed)


def fit_pair(network: Any, data: Data) -> tuple[Any, Any]:
    """Fits `network` and its lasso, at once: each leaves a core idle while it compiles."""
    cv = network.cv
    if hasattr(cv, "split") and not isinstance(cv, str):
        # A splitter with no seed would give each of them other folds.
        network.cv = folds_of(network, cv, data)
    lasso = lasso_like(network)
    # Not through `fit`, which would warn of an empty lasso as if it were the user's model.
    fit_lasso = partial(lasso._fit, *data)
    beside = ThreadPoolExecutor(1)
    try:
        with threadpool_limits(1, "blas"):
            if network._n_threads() > 1:
                fit_lasso = partial(beside.submit(fit_lasso).result)
            network.fit(*data)
            fit_lasso()
    finally:
        beside.shutdown(wait=False)
        network.cv = cv
    return network, lasso


def on_tuning_folds(network: Any, lasso: Any, data: Data) -> Evaluation:
    def per_fold(what: str) -> np.ndarray:
        rows = [pd.DataFrame(fit.cv_results_).iloc[fit.best_index_] for fit in (network, lasso)]
        return np.array([row.filter(regex=rf"split\d+_test_{what}") for row in rows], float)

    losses, null = -per_fold("score"), -network.null_score_
    if network.task_ == "survival":
        found = [_over_folds("Concordance", True, per_fold("concordance"), 0.5)]
    elif network.task_ == "classification":
        largest = metrics.class_shares(network, data.outcomes).max()
        found = [_over_folds(metrics.accuracy_name(network), True, per_fold("accuracy"), largest)]
        found.append(_over_folds("Log loss", False, losses, null))
    else:
        found = [_over_folds("R²", True, 1 - losses / (null or 1), 0.0)]
        found += [_over_folds("MSE", False, losses, null)] * (network.n_outputs_ == 1)
    sizes = _sizes([network, lasso])
    return Evaluation("tuning", len(data.y), losses.shape[1], tuple(found), *sizes)


def on_test_rows(network: Any, lasso: Any, data: Data, test: Data) -> Evaluation:
    terms = metrics.row_terms([network, lasso], data.outcomes, test.X, test.outcomes)
    found = metrics.summarise([terms], test.groups)
    return Evaluation("test", len(test.y), 1, found, *_sizes([network, lasso]))


def on_outer_folds(estimator: Any, data: Data, folds: Folds) -> Evaluation:
    """Tunes a network and a lasso anew on the training rows of each fold."""
    terms, sizes = [], []
    for number, (train, test) in enumerate(folds, start=1):
        training, tested = data.take(train), data.take(test)
        network = clone(estimator).set_params(search=_search_for(estimator.search, number))
        if isinstance(weights := getattr(network, "class_weight", None), Mapping):
            # All the rows of a rare class can lie in one fold.
            present = np.ravel(training.y).tolist()
            network.class_weight = {label: weights[label] for label in weights if label in present}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", EmptyModelWarning)
            fits = list(fit_pair(network, training))
        terms.append(metrics.row_terms(fits, training.outcomes, tested.X, tested.outcomes))
        sizes.append(_sizes(fits))
    scored = np.concatenate([test for _, test in folds])
    found = metrics.summarise(terms, None if data.groups is None else data.groups[scored])
    return Evaluation("nested", len(scored), len(folds), found, *np.mean(sizes, axis=0).tolist())


def _over_folds(name: str, higher: bool, values: np.ndarray, constant: float) -> Metric:
    error, difference_error = pd.DataFrame([values[0], values[0] - values[1]]).sem(axis=1)
    errors = (error or np.nan, difference_error, values.shape[1])
    network, lasso = values.mean(axis=1).tolist()
    return Metric(name, higher, network, lasso, float(constant), *errors)


def _sizes(fits: list[Any]) -> list[float]:
    return [float(fit.get_support().sum()) for fit in fits]


def _search_for(search: Any, number: int) -> Any:
    """A search folder belongs to one fit, so each outer fold has its own inside it."""
    if not (dataclasses.is_dataclass(search) and getattr(search, "storage_path", None)):
        return search
    settings: Any = search
    return dataclasses.replace(
        settings, storage_path=Path(settings.storage_path, f"outer-{number}")
    )
