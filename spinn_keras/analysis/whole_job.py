"""The whole job in one call: a fit, how well it predicts, how sure its list is, and a report."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_consistent_length, check_random_state

from spinn_keras import tables
from spinn_keras._utils import arguments
from spinn_keras.analysis import comparison
from spinn_keras.analysis.comparison import Data
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.stability import Stability, check_settings, stability_selection
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.estimators.columns import needs_typing
from spinn_keras.runs.writing import save_run
from spinn_keras.search.folds import Folds
from spinn_keras.search.preparation import check_weights


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyse` found.

    Attributes:
        estimator: The network, fitted on all the training rows.
        lasso: The linear lasso, fitted on the same rows.
        evaluation: How well each predicts.
        stability: The selection frequencies, if they were asked for.
    """

    estimator: Any
    lasso: Any
    evaluation: Evaluation
    stability: Stability | None
    X: Any = field(repr=False)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        notes: Sequence[str] = (),
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        """Writes the run folder, with the full report.

        Args:
            notes: Sentences about the data, for the report.
            columns: Column names to record. `spinn predict` copies the column `columns["id"]`.
        """
        if columns is None and isinstance(self.X, pd.DataFrame):
            columns = {"id": self.X.index.name}
        findings: dict[str, Any] = {"evaluation": self.evaluation, "stability": self.stability}
        save_run(self.estimator, path, columns, X=self.X, notes=notes, **findings)


def analyse(
    estimator: SpinnEstimator,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    test: Sequence[Any] | None = None,
    nested: int | None = None,
    stability: int | Mapping[str, Any] | None = None,
) -> Analysis:
    """Fits a clone of `estimator`, and scores it beside a linear lasso on the same rows.

    Without `test` or `nested`, the scores are those of the tuning, and optimistic. Rows with no
    target are left out, with a warning.

    Args:
        groups: A label for each row, such as its patient. Every split keeps a label on one side.
        test: `(X, y)` or `(X, y, groups)` of held-out rows.
        nested: A number of outer folds. Each repeats the whole tuning.
        stability: A number of subsamples, or a dict of arguments of `stability_selection`.

    Example:
        >>> result = analyse(SpinnClassifier(keep=["age"]), X, y, nested=5, stability=100)
        >>> result.evaluation.verdict, result.stability.selected
        >>> result.save("run")
    """
    if not isinstance(estimator, SpinnEstimator):
        arguments.refuse("estimator", "a spinn-keras estimator, such as SpinnRegressor", estimator)
    if test is not None and nested is not None:
        raise ValueError("Give `test` or `nested`, not both.")
    # Typed once, so that a column is of one kind in every outer fold.
    X = tables.typed_columns(X, "X") if needs_typing(X) else X
    estimator, data = _repeatable(estimator), _data(X, y, groups, sample_weight)
    # The arguments are checked before the first fit, which may take minutes.
    if len(data.y) < len(y) and pd.api.types.is_list_like(estimator.cv):
        raise ValueError("`cv` lists row numbers, so remove the rows with no target beforehand.")
    held_out = None if test is None else _test_data(test, data)
    outer_folds = None if nested is None else _outer_folds(estimator, data, nested)
    settings = None if stability is None else _stability_settings(stability)

    network, lasso = comparison.fit_pair(clone(estimator), data)
    if held_out is not None:
        evaluation = comparison.on_test_rows(network, lasso, data, held_out)
    elif outer_folds is not None:
        evaluation = comparison.on_outer_folds(estimator, data, outer_folds)
    else:
        evaluation = comparison.on_tuning_folds(network, lasso, data)
    stable = None
    if settings is not None:
        rows = {"groups": data.groups, "sample_weight": data.weights}
        try:
            stable = stability_selection(network, data.X, data.y, **rows, **settings)
        except ValueError as error:
            warnings.warn(f"The fit is kept, but has no stability selection. {error}", stacklevel=2)
    return Analysis(network, lasso, evaluation, stable, data.X)


def _repeatable(estimator: Any) -> Any:
    """A clone with a fixed seed, so that the lasso gets the network's folds."""
    if isinstance(estimator.random_state, Integral):
        return clone(estimator)
    seed = int(check_random_state(estimator.random_state).randint(2**31 - 1))
    return clone(estimator).set_params(random_state=seed)


def _data(X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Data:
    check_consistent_length(X, y, groups)
    weights = np.array(check_weights(sample_weight, len(y)))
    data = Data(X, y, weights, None if groups is None else np.asarray(groups))
    known = np.flatnonzero(pd.DataFrame(y).notna().all(axis=1))
    if len(known) < len(y):
        message = f"Left out the rows with no target: {len(y) - len(known):,} of {len(y):,}."
        warnings.warn(message, stacklevel=3)
        return data.take(known)
    return data


def _test_data(test: Sequence[Any], training: Data) -> Data:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        arguments.refuse("test", "(X, y) or (X, y, groups)", type(test))
    data = _data(*test)
    if isinstance(data.X, pd.DataFrame) and isinstance(training.X, pd.DataFrame):
        tables.require_columns(data.X, training.X.columns.tolist(), "The test X")
    elif np.shape(data.X)[1:] != np.shape(training.X)[1:]:
        arguments.refuse("test", "rows with the columns of X", np.shape(data.X))
    if isinstance(data.y, pd.DataFrame) and isinstance(training.y, pd.DataFrame):
        tables.require_columns(data.y, training.y.columns.tolist(), "The test y")
        data = data._replace(y=data.y[training.y.columns])
    if not len(data.y):
        raise ValueError("No test row has a target.")
    first, known = (pd.DataFrame(each.y).iloc[0].tolist() for each in (data, training))
    if [isinstance(v, str) for v in first] != [isinstance(v, str) for v in known]:
        arguments.refuse("test", f"rows with a target like y's {known}", first)
    if data.groups is not None and training.groups is not None:
        shared = np.intersect1d(data.groups, training.groups).tolist()
        if shared:
            raise ValueError(f"The group {shared[0]!r} has both training and test rows.")
    return data


def _outer_folds(estimator: Any, data: Data, count: int) -> Folds:
    arguments.count("nested", count, least=2)
    if pd.api.types.is_list_like(estimator.cv):
        arguments.refuse("cv", "a number of folds or a splitter, with `nested`", "a list of splits")
    return comparison.folds_of(estimator, count, data)


def _stability_settings(stability: int | Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(stability) if isinstance(stability, Mapping) else {"n_subsamples": stability}
    defaults = dict(stability_selection.__kwdefaults__ or {})
    del defaults["groups"], defaults["sample_weight"]
    check_settings(**defaults | settings)
    return settings
