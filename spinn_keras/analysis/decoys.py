"""A threshold of stability that is calibrated on features which cannot matter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.analysis.clusters import Cluster
from spinn_keras.search.subsample import unit_ids
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.sample import Sample

# With one decoy for each feature, a rate of 20% could never be shown for fewer than five finds.
_COPIES = 3
# Below this, features that merely lie near real ones come in, and no decoy does that.
_LOWEST_THRESHOLD = 0.4
# Past this many values there is one decoy for each, and past the second none.
_MOST_TRIPLED, _MOST_VALUES = 5_000_000, 100_000_000


def with_decoys(problem: Problem, groups: np.ndarray | None) -> tuple[Problem, int]:
    """`problem` with further inputs, and their number for each penalised one.

    They are the penalised inputs with their rows shuffled, all alike and in whole `groups`, so
    they are as correlated with each other and within a group as the real ones.
    """
    size = problem.n_inputs * problem.n_rows
    if size > _MOST_VALUES:
        fault = f" needs a dense copy of the table, which may have {_MOST_VALUES:,} values."
        raise ValueError(Advice(Argument("fdr"), fault))
    copies, rng = _COPIES if size <= _MOST_TRIPLED else 1, np.random.default_rng([problem.seed, 4])
    owners = (
        np.arange(problem.n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    )
    values, real = Sample(problem).columns(slice(None)), np.flatnonzero(problem.factors > 0)
    blocks = [values]
    for _ in range(copies):
        order = np.empty(problem.n_rows, np.intp)
        order[np.argsort(owners)] = np.argsort(rng.permutation(owners.max() + 1)[owners])
        blocks.append(values[real][:, order])

    def extended(ids: np.ndarray) -> np.ndarray:
        firsts = np.unique(ids[real], return_index=True, return_inverse=True)
        starts = problem.n_inputs + len(real) * np.arange(copies)[:, None]
        return np.append(ids, starts + firsts[1][firsts[2]]).astype(ids.dtype)

    extra = {
        "features": np.vstack(blocks),
        "factors": np.append(problem.factors, np.tile(problem.factors[real], copies)),
        "group_ids": None if problem.group_ids is None else extended(unit_ids(problem)),
        "feature_ids": None if problem.feature_ids is None else extended(problem.feature_ids),
    }
    return replace(problem, **extra, gaps=None, intake=None), copies  # type: ignore[arg-type]


def calibrate(
    real: Sequence[Cluster], decoys: Sequence[Cluster], copies: int, fdr: float
) -> tuple[float, float]:
    """The lowest threshold whose estimated false-discovery rate is within `fdr`, and that rate.

    The estimate is (1 + decoys) / (copies · features) above it. If none will do, it is infinite.
    """
    for threshold in sorted({c.frequency for c in real if c.frequency >= _LOWEST_THRESHOLD}):
        found, false = (sum(c.frequency >= threshold for c in each) for each in (real, decoys))
        if (rate := (1 + false) / copies / found) <= fdr:
            return threshold, rate
    return np.inf, 0.0
