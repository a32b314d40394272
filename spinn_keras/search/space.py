"""Which candidates a search tries."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from spinn_keras._utils import arguments
from spinn_keras._utils.executor import Executor, Finished
from spinn_keras.search.cross_validation import CrossValidation, Score, gather_scores
from spinn_keras.search.policy import POLICY
from spinn_keras.search.selection import preferred
from spinn_keras.search.study import Study
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.sample import Sample

_NARROW, _BROAD = (POLICY.narrow_width,), (POLICY.broad_width,)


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

    def search(
        self, problem: Problem, score: Callable[[list[Candidate]], list[Score]]
    ) -> list[Score]:
        """Has `score` score a first list of candidates, then variations of the winner.

        The kinds of model that lose the first round are given up: only the winner's `"auto"`
        settings are tuned. With no `"auto"` setting there is one round, the full grid.
        """
        first = self.first_round(problem)
        if not (scores := score(first)):
            return scores
        variations = self.variations(problem, preferred(scores, problem).candidate)
        second = [each for each in _distinct(variations) if each not in first]
        return scores + (score(second) if second else [])

    def explore(self, study: Study, executor: Executor, most: int | None = None) -> list[Score]:
        """`search`, with each candidate a job of `executor`, and `most` of them in all."""
        finished: list[Finished[Score]] = []

        def score(candidates: list[Candidate]) -> list[Score]:
            room = None if most is None else most - len(finished)
            done = executor.map(study, [CrossValidation(each) for each in candidates[:room]])
            finished.extend(done)
            return [step for each in done if not each.error for step in each.steps]

        self.search(study.problem, score)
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
        wide = problem.n_inputs > max(
            POLICY.wide_inputs_a_row * problem.n_observations, POLICY.wide_inputs
        )
        shares = self.average and wide and problem.max_features is None
        unit, kinds = Sample.of(problem).loss_unit, []
        for concavity in self.concavity or (POLICY.concavity, 0.0):
            ridge = POLICY.concave_ridge if concavity else POLICY.convex_ridge
            ridge = unit * (POLICY.erratic_ridge if problem.family.erratic_loss else ridge)
            # A dense start needs the concave penalty to shed the inputs that it does not use.
            for start in self.start or (("dense", "relaxed") if concavity else ("sparse",)):
                hidden_units = _BROAD if start == "dense" else _NARROW
                kind = Candidate(1.0, ridge, hidden_units, concavity, start, 1, self.strength)
                kinds.append(kind)
                if shares and start == "sparse" and not concavity:
                    firmer = max(ridge, unit * POLICY.average_ridge)
                    kinds.append(replace(kind, ridge=firmer, members=POLICY.average_members))
        return kinds

    def variations(self, problem: Problem, winner: Candidate) -> list[Candidate]:
        """The winner with one `"auto"` setting changed at a time."""
        changes: list[dict[str, Any]] = []
        if self.hidden_units is None:
            changes.append({"hidden_units": _NARROW if winner.hidden_units == _BROAD else _BROAD})
            if problem.n_observations >= POLICY.rows_for_two_layers:
                changes.append({"hidden_units": 2 * _BROAD})
        if self.ridge is None and winner.hidden_units:
            changes += [
                {"ridge": round(winner.ridge * factor, 12)} for factor in POLICY.ridge_steps
            ]
        if self.concavity is None and winner.start == "relaxed" and winner.concavity:
            changes.append({"concavity": POLICY.concavity_step * winner.concavity})
        # Only the pure group lasso keeps or drops a group as a whole.
        if self.group_ratio is None and problem.group_ids is None:
            changes.append({"group_ratio": POLICY.mixed_group_ratio})
        return [replace(winner, **change) for change in changes]


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list(dict.fromkeys(candidates))
