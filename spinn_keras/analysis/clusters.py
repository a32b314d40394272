"""Votes for clusters of correlated features, which would otherwise split them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spinn_keras.search.subsample import Likeness

# A feature that fewer halves chose than this share gathers no cluster around it.
_LEAST_CENTRE = 0.05


class Cluster(NamedTuple):
    """Units, as `subsample.unit_ids` numbers them. The closest of the `stand_ins` is first."""

    centre: int
    stand_ins: np.ndarray
    frequency: float


def gather(selections: Sequence[Sequence[int]], likeness: Likeness) -> list[Cluster]:
    """The unit with the most votes takes the free ones that are like it, then the next, and so on.

    A fixed partition would cut through the neighbours of a real feature.
    """
    n_inputs = likeness.sample.problem.n_inputs
    chosen = np.zeros((len(selections), n_inputs), bool)
    for half, units in zip(chosen, selections, strict=True):
        half[list(units)] = True
    votes, free, clusters = chosen.mean(axis=0), np.ones(n_inputs, bool), []
    for centre in np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= _LEAST_CENTRE)]:
        if free[centre]:
            others = likeness.stand_ins(centre)
            others = others[free[others]]
            free[others] = free[centre] = False
            share = chosen[:, [centre, *others]].any(axis=1).mean()
            clusters.append(Cluster(int(centre), others, float(share)))
    return sorted(clusters, key=lambda cluster: -cluster.frequency)


def false_bound(clusters: Sequence[Cluster], q: int, p: int, threshold: float) -> float:
    """Shah and Samworth's, where a half picks a cluster by chance in proportion to its size."""
    sizes = np.array([1 + len(cluster.stand_ins) for cluster in clusters], int)
    sizes = sizes[sizes > 1]
    squares = np.sum(np.minimum(q * sizes, p) ** 2) + (p - sizes.sum()) * q**2
    return float(squares / p**2 / (2 * threshold - 1))
