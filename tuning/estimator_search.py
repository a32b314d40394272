"""An estimator's search on Ray: a trial is one candidate's whole path of strengths."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from spinn_keras.search.cross_validation import Score, score_candidate
from spinn_keras.search.refit import Restart, fit_restart
from spinn_keras.search.searches import report_failures
from spinn_keras.search.space import SearchSpace
from spinn_keras.solver.network import Network
from spinn_keras.solver.problem import Candidate, Problem
from spinn_keras.solver.working_set import Solution

from .encoding import fields_of
from .messages import Config, Outcome
from .trials import RESTART, open_trials

if TYPE_CHECKING:
    from .ray_search import RaySearch

_SETTINGS = ("strength", "group_ratio", "ridge", "hidden_units", "concavity", "start")


@dataclass(frozen=True)
class Paths:
    """The workload of an estimator."""

    problem: Problem
    # A path starts far from its best strength, and its first scores are much alike.
    grace_period = 6

    def identity(self) -> dict[str, Any]:
        return fields_of(self.problem)

    def cohort(self, config: Config) -> str:
        """Sparse, relaxed and dense paths reach their best at different steps."""
        return config["start"]

    def is_usable(self, outcome: Outcome) -> bool:
        return bool(outcome.values) and not outcome.failure

    def run(
        self, config: Config, map_folds: Callable[..., Any]
    ) -> Iterator[tuple[dict[str, Any], Any]]:
        if RESTART in config:
            settings = [config.pop(name) for name in ("strength", RESTART, "validated")]
            solution = fit_restart(self.problem, Restart(Candidate(**config), *settings))
            yield {"objective": solution.objective}, solution
            return
        best, best_strength = math.inf, math.nan
        for score in score_candidate(self.problem, Candidate(**config), map_folds):
            if score.loss < best:
                best, best_strength = score.loss, score.strength
            step = {"strength": score.strength, "step_loss": score.loss, "n_features": score.size}
            yield {"loss": best, "best_strength": best_strength, **step}, score


class RayWorkers:
    """The `Workers` of a `RaySearch`."""

    def __init__(
        self, search: "RaySearch", problem: Problem, progress: tqdm, cleanup: ExitStack
    ) -> None:
        self._search, self._problem = search, problem
        self._progress, self._cleanup = progress, cleanup
        self._errors: list[BaseException] = []

    def explore(self, space: SearchSpace) -> list[Score]:
        search = self._search
        opened = open_trials(search, Paths(self._problem), fields_of(space), self._progress)
        self._trials = self._cleanup.enter_context(opened)
        if search.space is None and search.method in ("auto", "grid"):
            scores = self._explore_grid(space)
        else:
            scores = self._explore_with_method(space)
        report_failures(self._errors, scores)
        return scores

    def refit(self, restarts: Sequence[Restart]) -> list[Solution]:
        configs = [
            fields_of(each.candidate)
            | {"strength": each.strength, RESTART: each.number, "validated": each.validated}
            for each in restarts
        ]
        values = self._trials.refit(configs)
        return [self._trials.folder.decode(value, Solution, Network) for value in values]

    def _explore_grid(self, space: SearchSpace) -> list[Score]:
        """The rounds that the estimator would run in its own process."""
        left = self._search.n_trials

        def score(candidates: list[Candidate]) -> list[Score]:
            nonlocal left
            candidates = candidates[:left]
            left = None if left is None else left - len(candidates)
            return self._scores(self._trials.run([fields_of(each) for each in candidates]))

        return space.search(self._problem, score)

    def _explore_with_method(self, space: SearchSpace) -> list[Score]:
        # Only now, because the plain grid does not need this process to import Ray.
        from .methods import explore
        from .spaces import default_space

        given, problem = self._search.space, self._problem
        _check_names(given or {}, space)
        if given is None:
            ranges = default_space()
            del ranges["strength"]
            # Only the pure group lasso keeps or drops a group as a whole.
            if problem.group_ids is not None:
                del ranges["group_ratio"]
        else:
            ranges = dict(given)
        names = ("group_ratio", "ridge", "hidden_units")
        listed = {name: list(values) for name in names if (values := getattr(space, name))}
        kinds = {_label(kind): kind for kind in space.kinds(problem)}
        if "start" in ranges or "concavity" in ranges:
            kinds = {label: kind for label, kind in kinds.items() if kind.members == 1}

        def to_trial(point: Config) -> Config:
            settings = {name: value for name, value in point.items() if name != "kind"}
            _check_names({n: v for n, v in settings.items() if n not in listed}, space)
            return fields_of(_candidate(kinds[point["kind"]], settings))

        listed["kind"] = list(kinds)
        seed = problem.seed
        return self._scores(
            explore(self._search, self._trials, ranges | listed, seed, to_trial, listed)
        )

    def _scores(self, outcomes: list[Outcome]) -> list[Score]:
        self._errors += [each.failure.exception() for each in outcomes if each.failure]
        values = [value for each in outcomes if not each.failure for value in each.values]
        return [self._trials.folder.decode(value, Score, Candidate) for value in values]


def _label(kind: Candidate) -> str:
    return f"{kind.start} start, concavity {kind.concavity}, {kind.members} members"


def _candidate(kind: Candidate, settings: Config) -> Candidate:
    """`kind` with `settings`, which get the checks of the estimator's arguments."""
    read = SearchSpace.from_arguments(settings)
    changes = {name: getattr(read, name)[0] for name in settings if name != "strength"}
    if "start" in settings or "concavity" in settings:
        changes["members"] = 1  # Only a plain sparse path is averaged.
    return replace(kind, **changes, strengths=read.strength or kind.strengths)


def _check_names(given: Any, space: SearchSpace) -> None:
    for name in given:
        if name not in _SETTINGS:
            raise ValueError(
                f"An estimator's search space can hold {', '.join(_SETTINGS)}. Received: {name!r}"
            )
        if getattr(space, name) is not None:
            raise ValueError(f"`{name}` is set on the estimator and in the search space. Drop one.")
