"""From `keep`, `groups` and `penalty_factors`, by name or position, to the solver's arrays."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from spinn_keras import tables
from spinn_keras._utils import arguments
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.core.groups import resolve_factors, resolve_groups
from spinn_keras.export.predictor import Levels, one_hot_sources
from spinn_keras.fitting.attributes import FittedAttributes
from spinn_keras.fitting.settings import PerFeature
from spinn_keras.solver.problem import BARRING_FACTOR


def penalty_settings(estimator: FittedAttributes, levels: Levels) -> dict[str, Any]:
    """The `factors`, `max_features`, `group_ids` and `feature_ids` of the problem."""
    factors = np.minimum(feature_factors(estimator), BARRING_FACTOR)
    limit = {"max_features": _most_features(estimator, factors)}
    group_ids = resolve_groups(_groups(estimator), factors)
    if not levels:
        return {"factors": factors, "group_ids": group_ids} | limit
    sources = one_hot_sources(len(factors), levels)
    labels = sources if group_ids is None else group_ids[sources]
    # All factors are 1 here, so that an unpenalised feature's indicators stay together too.
    group_ids = resolve_groups(labels.tolist(), np.ones(len(labels)))
    return {"factors": factors[sources], "group_ids": group_ids, "feature_ids": sources} | limit


def _most_features(estimator: FittedAttributes, factors: np.ndarray) -> int | None:
    n_kept, most, size = int(np.sum(factors == 0)), estimator.max_features, estimator.panel_size
    if size is None:
        return None if most is None else arguments.count("max_features", most, max(1, n_kept))
    if most is not None:
        raise ValueError(
            Advice("Give ", Argument("panel_size"), " or ", Argument("max_features"), ", not both.")
        )
    if arguments.count("panel_size", size) > (free := len(factors) - n_kept):
        fault = f" is {size}, and there are only {free:,} features to choose from."
        raise ValueError(Advice(Argument("panel_size"), fault))
    return int(size) + n_kept


def feature_factors(estimator: FittedAttributes) -> np.ndarray:
    given, n_features = by_name(estimator, estimator.penalty_factors), estimator.n_features_in_
    if isinstance(given, Mapping):
        positions = positions_of(estimator, "penalty_factors", list(given))
        listed = dict(zip(positions, given.values(), strict=True))
        given = [listed.get(position, 1.0) for position in range(n_features)]
    factors = resolve_factors(given, n_features)
    if (keep := estimator.keep) is not None:
        named = list(keep) if isinstance(keep, Iterable) and is_list_like(keep) else [keep]
        factors[positions_of(estimator, "keep", named)] = 0
    return factors


def by_name(estimator: FittedAttributes, given: PerFeature | None) -> PerFeature | None:
    """A Series that is indexed by feature names means them, in whatever order it comes."""
    names = getattr(estimator, "feature_names_in_", [])
    return (
        given.to_dict() if isinstance(given, pd.Series) and given.index.isin(names).all() else given
    )


def _groups(estimator: FittedAttributes) -> Any:
    """`groups`, with its names turned into positions."""
    given = by_name(estimator, estimator.groups)
    if isinstance(given, Mapping):
        members: dict[Hashable, list[Hashable]] = {}
        for key, value in given.items():
            label, features = (key, value) if is_list_like(value) else (value, [key])
            members.setdefault(label, []).extend(features)
        given = list(members.values()) or None
    if not (isinstance(given, list | tuple) and all(map(is_list_like, given))):
        return given
    positions = iter(positions_of(estimator, "groups", [each for group in given for each in group]))
    return [[next(positions) for _ in group] for group in given]


def positions_of(estimator: FittedAttributes, argument: str, features: list[Any]) -> list[int]:
    if names := [feature for feature in features if isinstance(feature, str)]:
        if not hasattr(estimator, "feature_names_in_"):
            arguments.refuse(argument, "given by position, since X has no column names", names[0])
        table = pd.DataFrame(np.empty((0, estimator.n_features_in_)))
        table.columns = estimator.feature_names_in_
        tables.require_columns(table, names, f"`{argument}`: X")
        features = [table.columns.get_loc(f) if isinstance(f, str) else f for f in features]
    last = estimator.n_features_in_ - 1
    for each in features:
        if isinstance(each, bool) or not isinstance(each, Integral) or not 0 <= int(each) <= last:
            arguments.refuse(argument, f"names of columns, or positions from 0 to {last}", each)
    return features
