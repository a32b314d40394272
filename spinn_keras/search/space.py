"""Which candidates a search tries."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from spinn_keras._utils import arguments
from spinn_keras._utils.executor import Executor
from spinn_keras.search.cross_validation import CrossValidation, Score, gather_scores
from spinn_keras.search.selection import preferred
from spinn_keras.search.study import Study
from spinn_keras.solver.problem import Candidate, Problem

_CONCAVITY = 20.0
_MEMBERS = 5


@dataclass(frozen=True)
class SearchSpace:
    """The values to try of each setting. `None` stands for `"auto"`."""

    strength: tuple[float, ...] | None = None
    group_ratio: tuple[float, ...] | None = None
    ridge: tuple[float, ...] | None = None
    hidden_units: tuple[tuple[int, ...], ...] | None = None
    concavity: tuple[float, ...] | None = None
    start: tuple[str, ...] | None = None
    average: bool = True

    @classmethod
    def from_arguments(cls, given: Mapping[str, Any]) -> "SearchSpace":
        """Checks and reads the estimator's arguments of the same names."""
        checks: dict[str, Callable[[str, Any], Any]] = {
            "strength": arguments.number,
            "group_ratio": partial(arguments.number, most=1),
            "ridge": arguments.number,
            "hidden_units": arguments.widths,
            "concavity": arguments.number,
            "start": partial(arguments.option, options=("sparse", "relaxed", "dense")),
        }
        values = {
            name: arguments.choices(name, given.get(name, "auto"), check)
            for name, check in checks.items()
        }
        average = arguments.option("average", given.get("average", True), (True, False))
        return cls(**values, average=average)

    def explore(self, study: Study, executor: Executor, most: int | None = None) -> list[Score]:
        """Scores a first list of candidates, then variations of the winner: `most` in all.

        The kinds of model that lose the first round are given up: only the winner's `"auto"`
        settings are tuned. With no `"auto"` setting there is one round, the full grid.
        """
        problem = study.problem
        first = self.first_round(problem)
        finished = executor.map(study, [CrossValidation(each) for each in first[:most]])
        if scores := [score for each in finished if not each.error for score in each.steps]:
            variations = self.variations(problem, preferred(scores, problem).candidate)
            second = _distinct([*first, *variations])[len(first) : most]
            finished += executor.map(study, [CrossValidation(each) for each in second])
        return gather_scores(finished)

    def first_round(self, problem: Problem) -> list[Candidate]:
        """Each kind of model, crossed with every value that the user listed."""
        return _distinct(
            replace(kind, group_ratio=group_ratio, ridge=ridge, hidden_units=hidden_units)
            for kind in self.kinds(problem)
            for group_ratio, ridge, hidden_units in product(
                self.group_ratio or [kind.group_ratio],
                self.ridge or [kind.ridge],
                self.hidden_units or [kind.hidden_units],
            )
        )

    def kinds(self, problem: Problem) -> list[Candidate]:
        """The ways to penalise, start and average, each with the settings that usually suit it."""
        wide = problem.n_inputs > max(2 * problem.n_observations, 500)
        shares = self.average and wide and problem.max_features is None
        kinds = []
        for concavity in self.concavity or (_CONCAVITY, 0.0):
            ridge = 0.003 if concavity else 0.01
            if problem.loss == "cox":
                # Under a small ridge the risks grow without bound, to order the training rows.
                ridge = 0.05
            # A dense start needs the concave penalty to shed the inputs that it does not use.
            for start in self.start or (("dense", "relaxed") if concavity else ("sparse",)):
                hidden_units = (16,) if start == "dense" else (8,)
                kind = Candidate(1.0, ridge, hidden_units, concavity, start, 1, self.strength)
                kinds.append(kind)
                if shares and start == "sparse" and not concavity:
                    kinds.append(replace(kind, ridge=max(ridge, 0.03), members=_MEMBERS))
        return kinds

    def variations(self, problem: Problem, winner: Candidate) -> list[Candidate]:
        """The winner with one `"auto"` setting changed at a time."""
        changes: list[dict[str, Any]] = []
        if self.hidden_units is None:
            changes.append({"hidden_units": (8,) if winner.hidden_units == (16,) else (16,)})
            if problem.n_observations >= 1000:
                changes.append({"hidden_units": (16, 16)})
        if self.ridge is None and winner.hidden_units:
            changes += [{"ridge": round(winner.ridge * factor, 12)} for factor in (0.2, 5)]
        if self.concavity is None and winner.start == "relaxed" and winner.concavity:
            changes.append({"concavity": 2.5 * winner.concavity})
        # Only the pure group lasso keeps or drops a group as a whole.
        if self.group_ratio is None and problem.group_ids is None:
            changes.append({"group_ratio": 0.5})
        return [replace(winner, **change) for change in changes]


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list(dict.fromkeys(candidates))
