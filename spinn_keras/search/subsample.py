"""The features that one half of the rows selects, for stability selection."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spinn_keras.core.matrices import blocks
from spinn_keras.search.study import Study
from spinn_keras.solver import policy
from spinn_keras.solver.network import Network
from spinn_keras.solver.path import Path
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.strengths import schedule

# By definition, two features stand in for each other if they share about half their variance.
STAND_IN_CORRELATION = 0.7


@dataclass(frozen=True)
class Subsample:
    """Side `number % 2` of fold `number // 2`, on which `candidate` selects at most `quota`."""

    candidate: Candidate
    quota: int
    number: int

    def run(self, study: Study) -> Iterator[tuple[int, ...]]:
        yield select_units(study.problem, self)


def unit_ids(problem: Problem) -> np.ndarray:
    """For each input, the first of the inputs that are selected with it as one unit."""
    return np.arange(problem.n_inputs) if problem.group_ids is None else problem.group_ids


class Likeness:
    """Which units of a sample stand in for each other. Groups and categories stand alone."""

    def __init__(self, sample: Sample) -> None:
        self.sample, units = sample, unit_ids(sample.problem)
        self._is_plain = (np.bincount(units)[units] == 1) & (sample.problem.factors > 0)

    def distinct(self, units: list[int]) -> list[int]:
        """`units` without those that stand in for an earlier one."""
        columns = self._unit_columns(np.array(units, np.intp))
        alike = np.abs(columns * self.sample.shares @ columns.T) >= STAND_IN_CORRELATION
        places: list[int] = []
        for place in range(len(units)):
            places += [] if alike[place, places].any() else [place]
        return [units[place] for place in places]

    def stand_ins(self, unit: int) -> np.ndarray:
        """Those of `unit`, the most like it first."""
        sizes = self.correlations(self._unit_columns(np.array([unit]))[0]) * self._is_plain
        sizes[unit] = 0
        alike = np.flatnonzero(sizes >= STAND_IN_CORRELATION)
        return alike[np.argsort(-sizes[alike], kind="stable")]

    def correlations(self, values: np.ndarray) -> np.ndarray:
        """The size of each input's correlation with the standardised `values`."""
        products = self.sample.correlate(values[None] * self.sample.shares)
        return np.abs(products[:, 0]) * self._scaling

    @cached_property
    def _scaling(self) -> np.ndarray:
        parts = blocks(self.sample.problem.n_inputs, self.sample.problem.n_rows)
        return np.concatenate([self._inverse_spreads(self.sample.columns(p)) for p in parts])

    def _unit_columns(self, units: np.ndarray) -> np.ndarray:
        """A unit that stands alone has zeros."""
        columns = self.sample.columns(units)
        return columns * (self._is_plain[units] * self._inverse_spreads(columns))[:, None]

    def _inverse_spreads(self, columns: np.ndarray) -> np.ndarray:
        """Under a common scale they are not 1."""
        return 1 / np.sqrt(np.square(columns) @ self.sample.shares + 1e-30)


def select_units(problem: Problem, subsample: Subsample) -> tuple[int, ...]:
    """The strongest penalised units of the sparsest model on the path that fills the quota.

    Of units that stand in for each other only the strongest counts: copies would crowd the rest.

    Raises:
        FloatingPointError: If a fit diverges.
    """
    fold, side = divmod(subsample.number, 2)
    sample = Sample(problem, problem.folds[fold][side])
    candidate, quota = subsample.candidate, subsample.quota
    path = Path([sample], candidate, np.random.default_rng([problem.seed, 2, subsample.number]))
    kept: list[int] = []
    likeness = Likeness(sample)
    for strength, _ in schedule(sample, candidate):
        (solution,) = path.advance(strength)
        is_explained = sample.loss(solution.outputs) <= policy.NOTHING_LEFT * sample.null_loss
        ranked = likeness.distinct(_ranked_units(problem, solution.network))
        if candidate.start == "dense":
            if len(ranked) <= quota:
                # One step can shed many, so the model before it supplies the rest.
                return tuple(likeness.distinct(list(dict.fromkeys(ranked + kept))))[:quota]
        elif len(ranked) >= quota or is_explained:
            return tuple(ranked[:quota])
        kept = ranked
    return tuple(kept[:quota])


def _ranked_units(problem: Problem, network: Network) -> list[int]:
    penalised = problem.factors[network.inputs] > 0
    units, members = np.unique(unit_ids(problem)[network.inputs[penalised]], return_inverse=True)
    merits = np.bincount(members, network.input_reach()[penalised] ** 2)
    return units[np.argsort(-merits, kind="stable")].tolist()
