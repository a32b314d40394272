"""The arguments of `analyse`, checked before the first fit."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_consistent_length

from spinn_keras import tables
from spinn_keras._utils import arguments
from spinn_keras._utils.frames import Frame
from spinn_keras.analysis import leaks, subjects
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.measures.terms import Asked
from spinn_keras.analysis.stability import Plan, check_settings, stability_selection
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.fitting import screening
from spinn_keras.fitting.columns import needs_typing
from spinn_keras.fitting.data import Data, aligned, in_order_of
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.fitting.missing_codes import Codes, coded_rows, without_coded_events
from spinn_keras.search.folds import draw_seed
from spinn_keras.search.preparation import check_room_for_copy, check_weights

E = TypeVar("E", bound=Estimator)


class Checked(NamedTuple):
    """The rows that have a target, their IDs, and the number of the others."""

    data: Data
    ids: pd.Index
    n_left_out: int


def checked_data(family: Family, given: Data, codes: Codes) -> Checked:
    """`given`, checked, without its rows that have no target, or one of `codes` for it."""
    X, y, weights, groups, side = aligned(given, family.side.name if family.side else "side")
    check_consistent_length(X, y, groups)
    weights = np.array(check_weights(weights, len(y)))
    is_coded = coded_rows(family, Data(X, y, weights, side=side), codes)
    is_known = pd.DataFrame(y).notna().all(axis=1).to_numpy() & ~is_coded
    if family.side and side is not None:
        side = family.side.checked(side, len(y), among=is_known)
    groups = None if groups is None else np.asarray(groups)
    data = Data(X, y, weights, groups, side)
    known = np.flatnonzero(is_known)
    if len(known) < len(y):
        message = f"Left out the rows with no target: {len(y) - len(known):,} of {len(y):,}."
        warnings.warn(message, stacklevel=3)
        data = data.take(known)
    # A DataFrame's index, or else the positions.
    ids = X.index.to_flat_index() if isinstance(X, Frame) else pd.RangeIndex(len(y))
    return Checked(data, ids[known].rename(ids.name or "row"), len(y) - len(known))


def checked_training_data(estimator: Estimator, given: Data, codes: Codes) -> Checked:
    data, ids, n_left_out = checked_data(estimator.family, given, codes)
    if n_left_out and pd.api.types.is_list_like(estimator.cv):
        raise ValueError("`cv` lists row numbers, so remove the rows with no target beforehand.")
    check_room_for_copy(data.X)
    # Typed once, so that a column is of one kind in every outer fold.
    X = tables.typed_columns(data.X, "X") if needs_typing(data.X) else data.X
    return Checked(data._replace(X=X), ids, n_left_out)


def with_units(estimator: Estimator, data: Data) -> tuple[Data, list[str]]:
    """`data` with groups that hold its copies and repeated IDs, and a note if there are any."""
    keep = np.array(estimator.keep, object).ravel().tolist()
    units = subjects.units_of(data, estimator.family, keep)
    if units is None or units is data.groups:
        return data, []
    note = (
        "Some rows are copies of each other or share an ID. They stay together in every split, so "
        f"the {len(data.y):,} rows count as {len(pd.unique(np.ravel(units))):,} groups."
    )
    return data._replace(groups=units), [note]


def checked_test_data(
    estimator: Estimator, test: Sequence[Any], training: Data, codes: Codes
) -> Checked:
    parts = list(test) if isinstance(test, tuple | list) else []
    per_row = parts.pop() if len(parts) > 2 and isinstance(parts[-1], Mapping) else {}
    if len(parts) not in (2, 3):
        arguments.refuse("test", "(X, y) or (X, y, groups)", type(test))
    X, y, groups = (*parts, None)[:3]
    family, y = estimator.family, in_order_of(getattr(training.y, "columns", ()), y)
    y = without_coded_events(family, y, codes)
    given = estimator.gather(Data(X, y, None, groups), per_row, training)
    checked = checked_data(family, given, codes)
    data = checked.data
    if family.side and (data.side is None) != (training.side is None):
        raise ValueError(
            f"The training and the test rows need `{family.side.name}` alike. Those of the test "
            f'rows go last in `test`, as in (X, y, {{"{family.side.name}": values}}).'
        )
    if isinstance(data.X, Frame) and isinstance(training.X, Frame):
        tables.require_columns(data.X, training.X.columns.tolist(), "The test X")
    elif np.shape(data.X)[1:] != np.shape(training.X)[1:]:
        arguments.refuse("test", "rows with the columns of X", np.shape(data.X))
    if isinstance(data.y, pd.DataFrame) and isinstance(training.y, pd.DataFrame):
        tables.require_columns(data.y, training.y.columns.tolist(), "The test y")
        data = data._replace(y=data.y[training.y.columns])
    if not len(data.y):
        raise ValueError("No test row has a target.")
    first, known = (pd.DataFrame(each.y).iloc[0].tolist() for each in (data, training))
    is_alike = [isinstance(v, str) for v in first] == [isinstance(v, str) for v in known]
    if not (is_alike or family.is_censored):
        arguments.refuse("test", f"rows with a target like y's {known}", first)
    if data.groups is not None and training.groups is not None:
        shared = np.intersect1d(data.groups, training.groups).tolist()
        if shared:
            raise ValueError(f"The group {shared[0]!r} has both training and test rows.")
    leaks.refuse_copied_rows(family, training, data)
    if isinstance(data.X, Frame) and isinstance(training.X, Frame):
        subjects.refuse_shared_ids(training.X.index, data.X.index)
    screening.refuse_wild_test_values(family, training, data)
    return checked._replace(data=data)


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


def headline_names(estimator: Estimator, outcomes: Outcomes, asked: Asked) -> list[str]:
    """The names of the measures that can be the headline."""
    measures = MEASURES[estimator.task_]
    if getattr(estimator, "class_weight", None) is not None:
        outcomes = outcomes._replace(reweighted=outcomes.weights)
    terms = measures.held_out_terms(None, outcomes, outcomes)
    terms |= measures.further_terms(None, outcomes, outcomes, asked)
    return [measure.name for measure in terms if measure.ranks_models]
