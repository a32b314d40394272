"""Pairs of complementary halves of the rows."""

from copy import deepcopy

import numpy as np
import pandas as pd

from spinn_keras._utils.types import PerRow
from spinn_keras.fitting.data import Data
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.search.folds import draw_seed
from spinn_keras.search.preparation import check_weights


def on_halves(fit: Estimator, data: Data, n_pairs: int) -> Estimator:
    """An unfitted twin of `fit` whose folds are pairs of complementary halves."""
    rows = np.flatnonzero(check_weights(data.weights, len(data.y)))
    seed, labels = draw_seed(deepcopy(fit.random_state)), fit.family.fold_labels(data.y)
    halves = _halves(rows, data.groups, labels, n_pairs, np.random.default_rng(seed))
    changes = {"cv": halves, "random_state": seed, "max_features": None, "panel_size": None}
    return type(fit)(**fit.get_params(deep=False) | changes)


def _halves(
    rows: np.ndarray,
    groups: PerRow | None,
    strata: np.ndarray | None,
    n_pairs: int,
    rng: np.random.Generator,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splits of `rows` in two, with whole groups dealt in turn within each stratum."""
    labels = rows if groups is None else np.ravel(groups)[rows]
    owners, distinct = pd.factorize(labels, use_na_sentinel=False)
    if len(distinct) < 2:
        raise ValueError("Stability selection needs two rows, or groups of rows, to make halves.")
    rarest = np.full(len(distinct), len(rows))
    if strata is not None:
        codes = pd.factorize(strata[rows], use_na_sentinel=False)[0]
        # A group with several labels goes by its rarest, which a half could most easily lack.
        np.minimum.at(rarest, owners, np.bincount(codes).argsort(kind="stable").argsort()[codes])
    pairs = []
    for _ in range(n_pairs):
        turns = np.lexsort((rng.random(len(distinct)), rarest)).argsort()
        first = turns[owners] % 2 == 0
        pairs.append((rows[first], rows[~first]))
    return pairs
