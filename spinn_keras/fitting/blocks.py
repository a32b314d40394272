"""Blocks of features, such as assays: which features they hold, and the rows that lack one."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy.sparse import csr_array, hstack

from spinn_keras._utils import arguments
from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.core.matrices import Matrix
from spinn_keras.export.predictor import Levels, one_hot_sources
from spinn_keras.fitting.attributes import FittedAttributes
from spinn_keras.fitting.penalties import by_name, positions_of

_UNLISTED = "other"
# Below this z-score, that a row lacks a block says too little of its outcome to be learnt.
_TELLING = 1.5

Blocks = dict[Hashable, np.ndarray]


def blocks_of(estimator: FittedAttributes) -> Blocks:
    """The positions of each block's features. With no `blocks` there are none."""
    given: Any = by_name(estimator, estimator.blocks)
    if given is None:
        return {}
    if not is_list_like(given):
        arguments.refuse("blocks", "a label for each feature, lists of features, or a dict", given)
    if not isinstance(given, Mapping) and len(given := list(given)) and is_list_like(given[0]):
        given = dict(enumerate(given))
    labels = pd.Series(_labels(estimator, given) if isinstance(given, Mapping) else given)
    if len(labels) != estimator.n_features_in_ or labels.isna().any():
        expected = f"a label for each of the {estimator.n_features_in_:,} features"
        arguments.refuse("blocks", expected, f"{labels.count():,} labels")
    return {label: np.flatnonzero(labels == label) for label in labels.unique().tolist()}


def _labels(estimator: FittedAttributes, given: Mapping[Hashable, Any]) -> list[Hashable]:
    """From a dict of each feature's label, or of each label's features."""
    pairs = [
        pair
        for key, value in given.items()
        for pair in ([(each, key) for each in value] if is_list_like(value) else [(key, value)])
    ]
    labels: dict[int, Hashable] = {}
    places = positions_of(estimator, "blocks", [feature for feature, _ in pairs])
    for place, (feature, label) in zip(places, pairs, strict=True):
        if labels.setdefault(place, label) != label:
            raise ValueError(f"`blocks` puts {feature!r} in both {labels[place]!r} and {label!r}.")
    return [labels.get(place, _UNLISTED) for place in range(estimator.n_features_in_)]


def block_ids(blocks: Blocks, levels: Levels) -> np.ndarray | None:
    """For each column that `one_hot` makes."""
    if len(blocks) < 2:
        return None
    ids = np.empty(sum(map(len, blocks.values())), np.int32)
    for number, features in enumerate(blocks.values()):
        ids[features] = number
    return ids[one_hot_sources(len(ids), levels)]


def refuse_mixed_totals(blocks: Blocks, counted: np.ndarray, scale: str) -> None:
    """`counted` are the features in the total of a row."""
    if len(mixed := [label for label, own in blocks.items() if np.isin(own, counted).any()]) > 1:
        fault = f" divides by the total of a row, which would mix {mixed[0]!r} with {mixed[1]!r}. "
        raise ValueError(Advice(Argument("preprocess", scale), fault, "Normalise each beforehand."))


def without_telling_gaps(
    X: Matrix, blocks: Blocks, targets: np.ndarray, weights: np.ndarray, seed: int
) -> Matrix:
    """Where lacking a block goes with the outcome, such a row borrows it from a random other row.

    A block of means would be known by its look. One that is borrowed tells nothing, to any model.
    """
    rng = np.random.default_rng([seed, 2])
    for own in blocks.values():
        values = X[:, own]
        lacks = np.ravel((values != values).sum(axis=1)) == len(own)
        lenders = np.flatnonzero(~lacks & (weights > 0))
        if not (len(lenders) and _is_telling(lacks[weights > 0], targets[:, weights > 0])):
            continue
        rows = np.arange(len(lacks))
        rows[lacks] = np.resize(rng.permutation(lenders), lacks.sum())
        X = _with_columns(X, own, values[rows])
    return X


def _is_telling(lacks: np.ndarray, targets: np.ndarray) -> bool:
    varied = targets[np.ptp(targets, axis=1) > 0]
    if not (lacks.any() and len(varied)):
        return False
    return bool(np.abs(np.corrcoef(lacks, varied)[0, 1:]).max() * np.sqrt(len(lacks)) > _TELLING)


def _with_columns(X: Matrix, columns: np.ndarray, values: Matrix) -> Matrix:
    order = np.arange(X.shape[1])
    order[columns] = X.shape[1] + np.arange(len(columns))
    if isinstance(X, np.ndarray):
        return np.hstack([X, values]).take(order, axis=1)
    return csr_array(hstack([X, values]))[:, order]
