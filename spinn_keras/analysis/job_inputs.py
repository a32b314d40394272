"""The arguments of `analyse`, checked before the first fit."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from spinn_keras import tables
from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.analysis import comparison
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.measures.terms import Asked
from spinn_keras.analysis.stability import Plan, check_settings, stability_selection
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.fitting.data import Data, side_argument
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.search.folds import Folds, draw_seed
from spinn_keras.search.preparation import check_weights

E = TypeVar("E", bound=Estimator)


def checked_data(family: Family, given: Data) -> Data:
    """`given`, checked, without its rows that have no target."""
    X, y, weights, groups, side = given
    check_consistent_length(X, y, groups)
    is_known = _has_target(y)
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


def checked_test_data(family: Family, test: Sequence[Any], training: Data) -> Data:
    parts = list(test) if isinstance(test, tuple | list) else []
    per_row = parts.pop() if len(parts) > 2 and isinstance(parts[-1], Mapping) else {}
    if len(parts) not in (2, 3):
        arguments.refuse("test", "(X, y) or (X, y, groups)", type(test))
    X, y, groups = (*parts, None)[:3]
    data = checked_data(family, Data(X, y, None, groups, side_argument(family, per_row)))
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


def outer_folds(estimator: Estimator, data: Data, count: int | None, repeats: int) -> Folds:
    if arguments.count("repeats", repeats) > 1 and count is None:
        raise ValueError("`repeats` draws the outer folds anew, so it needs `nested`.")
    if count is None:
        return []
    arguments.count("nested", count, least=2)
    if pd.api.types.is_list_like(estimator.cv):
        arguments.refuse("cv", "a number of folds or a splitter, with `nested`", "a list of splits")
    return [f for n in range(repeats) for f in comparison.folds_of(estimator, count, data, n)]


def stability_plan(stability: int | Mapping[str, Any]) -> Plan:
    given = dict(stability) if isinstance(stability, Mapping) else {"n_subsamples": stability}
    defaults = stability_selection.__kwdefaults__ or {}
    plan = Plan(**{name: defaults[name] for name in Plan._fields} | given)
    check_settings(*plan)
    return plan


def repeatable(estimator: E) -> E:
    """A clone with a fixed seed, so that the lasso gets the network's folds."""
    if isinstance(estimator.random_state, Integral):
        return clone(estimator)
    return clone(estimator).set_params(random_state=draw_seed(estimator.random_state))


def row_ids(X: Features, y: PerRow) -> pd.Index:
    """Those of the rows that have a target: a DataFrame's index, or else their positions."""
    ids = X.index.to_flat_index() if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(y))
    return ids[_has_target(y)].rename("row" if ids.name is None else ids.name)


def _has_target(y: PerRow) -> np.ndarray:
    return pd.DataFrame(y).notna().all(axis=1).to_numpy()


def headline_names(estimator: Estimator, outcomes: Outcomes, asked: Asked) -> list[str]:
    """The names of the measures that can be the headline."""
    measures = MEASURES[estimator.task_]
    if getattr(estimator, "class_weight", None) is not None:
        outcomes = outcomes._replace(reweighted=outcomes.weights)
    terms = measures.held_out_terms(None, outcomes, outcomes)
    terms |= measures.further_terms(None, outcomes, outcomes, asked)
    return [measure.name for measure in terms if measure.ranks_models]
