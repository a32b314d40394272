"""The whole job in one call: a fit, how well it predicts, how sure its list is, and a report."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from spinn_keras import _forwarders, tables
from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.analysis import comparison
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.stability import (
    Plan,
    Stability,
    check_settings,
    select_stable,
    stability_selection,
)
from spinn_keras.estimators import diagnostics
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.estimators.columns import needs_typing
from spinn_keras.estimators.data import Data, side_argument
from spinn_keras.families import Family
from spinn_keras.search.folds import Folds, draw_seed
from spinn_keras.search.preparation import check_weights, room_for_fits


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyse` found.

    Attributes:
        estimator: The network, fitted on all the training rows.
        lasso: The linear lasso, fitted on the same rows.
        evaluation: How well each predicts.
        stability: The selection frequencies, if they were asked for.
    """

    estimator: SpinnEstimator
    lasso: SpinnEstimator
    evaluation: Evaluation
    stability: Stability | None
    X: Features = field(repr=False)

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
        findings = {"evaluation": self.evaluation, "stability": self.stability}
        _forwarders.save_run(self.estimator, path, columns, X=self.X, notes=notes, **findings)


def analyse(
    estimator: SpinnEstimator,
    X: Features,
    y: PerRow,
    *,
    groups: PerRow | None = None,
    sample_weight: PerRow | None = None,
    test: Sequence[Any] | None = None,
    nested: int | None = None,
    stability: int | Mapping[str, Any] | None = None,
    **per_row: PerRow | None,
) -> Analysis:
    """Fits a clone of `estimator`, and scores it beside a linear lasso on the same rows.

    Without `test` or `nested`, the scores are those of the tuning, and optimistic. Rows with no
    target are left out, with a warning.

    Args:
        groups: A label for each row, such as its patient. Every split keeps a label on one side.
        test: `(X, y)` or `(X, y, groups)` of held-out rows. With `per_row`, a dict of their
            own comes last, as in `(X, y, {"exposure": years})`.
        nested: A number of outer folds. Each repeats the whole tuning.
        stability: A number of subsamples, or a dict of arguments of `stability_selection`.
        per_row: `exposure` or `strata`, where the estimator's `fit` takes it.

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
    estimator, family = _repeatable(estimator), estimator.family
    data = _data(family, Data(X, y, sample_weight, groups, side_argument(family, per_row)))
    # The arguments are checked before the first fit, which may take minutes.
    if len(data.y) < len(y) and pd.api.types.is_list_like(estimator.cv):
        raise ValueError("`cv` lists row numbers, so remove the rows with no target beforehand.")
    held_out = None if test is None else _test_data(family, test, data)
    outer_folds = [] if nested is None else _outer_folds(estimator, data, nested)
    plan = None if stability is None else _stability_plan(stability)

    network, lasso = comparison.pair_for(estimator, data)
    stable, fault = None, None

    def fit_network() -> comparison.Fitted:
        nonlocal stable, fault
        fitted = comparison.fit(network, data, runner, "", plain=False)
        try:
            stable = None if plan is None else select_stable(network, data, plan, runner)
        except ValueError as error:
            fault = f"The fit is kept, but has no stability selection. {error}"
        return fitted

    with estimator.running() as runner:
        fit_lasso = partial(comparison.fit, lasso, data, runner, "lasso", plain=True)
        tasks: list[Callable[[], comparison.Fitted]] = [fit_network, fit_lasso]
        tasks += comparison.outer_tasks(estimator, data, outer_folds, runner)
        main, baseline, *outer_fits = runner.executor.together(tasks, room_for_fits(data.X))
    if fault:
        warnings.warn(fault, stacklevel=2)
    network.cv = estimator.cv
    diagnostics.warn_if_empty(network, stacklevel=3)
    if held_out is not None:
        evaluation = comparison.on_test_rows(main, baseline, held_out)
    elif outer_folds:
        evaluation = comparison.on_outer_folds(outer_fits, data, outer_folds)
    else:
        evaluation = comparison.on_tuning_folds(main, baseline)
    return Analysis(network, lasso, evaluation, stable, data.X)


def _repeatable(estimator: SpinnEstimator) -> SpinnEstimator:
    """A clone with a fixed seed, so that the lasso gets the network's folds."""
    if isinstance(estimator.random_state, Integral):
        return clone(estimator)
    return clone(estimator).set_params(random_state=draw_seed(estimator.random_state))


def _data(family: Family, given: Data) -> Data:
    """`given`, checked, without its rows that have no target."""
    X, y, weights, groups, side = given
    check_consistent_length(X, y, groups)
    is_known = pd.DataFrame(y).notna().all(axis=1).to_numpy()
    if family.side and side is not None:
        side = family.side.checked(side, len(y), among=is_known)
    groups = None if groups is None else np.asarray(groups)
    data = Data(X, y, np.array(check_weights(weights, len(y))), groups, side)
    known = np.flatnonzero(is_known)
    if len(known) < len(y):
        message = f"Left out the rows with no target: {len(y) - len(known):,} of {len(y):,}."
        warnings.warn(message, stacklevel=3)
        return data.take(known)
    return data


def _test_data(family: Family, test: Sequence[Any], training: Data) -> Data:
    parts = list(test) if isinstance(test, tuple | list) else []
    per_row = parts.pop() if len(parts) > 2 and isinstance(parts[-1], Mapping) else {}
    if len(parts) not in (2, 3):
        arguments.refuse("test", "(X, y) or (X, y, groups)", type(test))
    X, y, groups = (*parts, None)[:3]
    data = _data(family, Data(X, y, None, groups, side_argument(family, per_row)))
    if family.side and (data.side is None) != (training.side is None):
        raise ValueError(
            f"The training and the test rows need `{family.side.name}` alike. Those of the test "
            f'rows go last in `test`, as in (X, y, {{"{family.side.name}": values}}).'
        )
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


def _outer_folds(estimator: SpinnEstimator, data: Data, count: int) -> Folds:
    arguments.count("nested", count, least=2)
    if pd.api.types.is_list_like(estimator.cv):
        arguments.refuse("cv", "a number of folds or a splitter, with `nested`", "a list of splits")
    return comparison.folds_of(estimator, count, data)


def _stability_plan(stability: int | Mapping[str, Any]) -> Plan:
    given = dict(stability) if isinstance(stability, Mapping) else {"n_subsamples": stability}
    defaults = stability_selection.__kwdefaults__ or {}
    plan = Plan(**{name: defaults[name] for name in Plan._fields} | given)
    check_settings(*plan)
    return plan
