"""The features that one half of the rows selects, for stability selection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spinn_keras._utils.executor import MapFunction
from spinn_keras.search.policy import POLICY
from spinn_keras.search.study import Study
from spinn_keras.solver.network import Network
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.strengths import schedule


@dataclass(frozen=True)
class Subsample:
    """Side `number % 2` of fold `number // 2`, on which `candidate` selects at most `quota`."""

    candidate: Candidate
    quota: int
    number: int

    def run(self, study: Study, map_parts: MapFunction) -> Iterator[tuple[int, ...]]:
        yield from map_parts(partial(select_units, study.problem), [self])


def unit_ids(problem: Problem) -> np.ndarray:
    """For each input, the first of the inputs that are selected with it as one unit."""
    return np.arange(problem.n_inputs) if problem.group_ids is None else problem.group_ids


def select_units(problem: Problem, subsample: Subsample) -> tuple[int, ...]:
    """The strongest penalised units of the sparsest model on the path that fills the quota.

    Raises:
        FloatingPointError: If a fit diverges.
    """
    fold, side = divmod(subsample.number, 2)
    sample = Sample(problem, problem.folds[fold][side])
    candidate, quota = _for_ranking(subsample.candidate), subsample.quota
    sample = sample.ranked() if candidate.ranked else sample
    path = Path(sample, candidate, np.random.default_rng([problem.seed, 2, subsample.number]))
    kept: list[int] = []
    for strength, _ in schedule(sample, candidate):
        solution = path.advance(strength)
        if not np.isfinite(solution.objective):
            raise FloatingPointError(f"{subsample} diverged at strength {strength:.3g}.")
        ranked = _ranked_units(problem, solution.network)
        if candidate.start == "dense":
            if len(ranked) <= quota:
                # One step can shed many, so the model before it supplies the rest.
                return tuple(dict.fromkeys(ranked + kept))[:quota]
        elif len(ranked) >= quota or sample.unexplained(solution.outputs) <= POLICY.nothing_left:
            return tuple(ranked[:quota])
        kept = ranked
    return tuple(kept[:quota])


def _for_ranking(candidate: Candidate) -> Candidate:
    """`candidate` without its guards against noise, which here are the quota's job.

    A concave penalty keeps whichever inputs came first, so halves agree less on the real ones.
    """
    if candidate.start == "dense":
        return replace(candidate, concavity=min(candidate.concavity, POLICY.ranking_concavity))
    return replace(candidate, start="sparse", concavity=0.0)


def _ranked_units(problem: Problem, network: Network) -> list[int]:
    penalised = problem.factors[network.inputs] > 0
    units, members = np.unique(unit_ids(problem)[network.inputs[penalised]], return_inverse=True)
    merits = np.bincount(members, network.input_reach()[penalised] ** 2)
    return units[np.argsort(-merits, kind="stable")].tolist()
