"""An estimator's candidates under a search method or a space of the user's."""

from collections.abc import Iterable
from dataclasses import replace

from spinn_keras.search.cross_validation import Score, gather_scores
from spinn_keras.search.space import SEARCHED, SearchSpace
from spinn_keras.solver.problem import Candidate, Problem

from ..common.spaces import Config
from .executor import candidate_config
from .methods import explore
from .spaces import default_space
from .trials import Trials


def explore_candidates(trials: Trials, problem: Problem, space: SearchSpace) -> list[Score]:
    given = trials.search.space
    _check_names(given or {}, space)
    ranges = dict(default_space() if given is None else given)
    if given is None:
        del ranges["strength"]
        # Only the pure group lasso keeps or drops a group as a whole.
        if problem.group_ids is not None:
            del ranges["group_ratio"]
    names = ("group_ratio", "ridge", "hidden_units")
    listed = {name: list(values) for name in names if (values := getattr(space, name))}
    kinds = {_label(kind): kind for kind in space.kinds(problem)}
    listed["kind"] = list(kinds)

    def to_trial(point: Config) -> Config:
        settings = {name: value for name, value in point.items() if name != "kind"}
        _check_names([name for name in settings if name not in listed], space)
        # An earlier release may have suggested an average of five networks.
        kind = kinds[point["kind"].replace("5 members", "1 members")]
        return candidate_config(_candidate(kind, settings))

    outcomes = explore(trials, ranges | listed, problem.seed, to_trial, listed)
    return gather_scores([trials.finished(each, Score, Candidate) for each in outcomes])


def _label(kind: Candidate) -> str:
    return f"{kind.start} start, concavity {kind.concavity}, {kind.members} members"


def _candidate(kind: Candidate, settings: Config) -> Candidate:
    """`kind` with `settings`, which get the checks of the estimator's arguments."""
    read = SearchSpace.from_arguments(settings)
    changes = {name: getattr(read, name)[0] for name in settings if name != "strength"}
    return replace(kind, **changes, strengths=read.strength or kind.strengths)


def _check_names(given: Iterable[str], space: SearchSpace) -> None:
    for name in given:
        if name not in SEARCHED:
            raise ValueError(
                f"An estimator's search space can hold {', '.join(SEARCHED)}. Received: {name!r}"
            )
        if getattr(space, name) is not None:
            raise ValueError(f"`{name}` is set on the estimator and in the search space. Drop one.")
