"""An estimator's candidates under a search method or a space of the user's."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from ray import tune

from spinn_keras._utils.executor import Finished
from spinn_keras.search.cross_validation import CrossValidation, Score, gather_scores
from spinn_keras.search.rounds import search_in_rounds
from spinn_keras.search.space import SEARCHED, SearchSpace
from spinn_keras.search.study import Study
from spinn_keras.solver.problem import Candidate, Problem

from ..common.spaces import Config
from .executor import RayExecutor, config_of
from .methods import default_space, explore, has_own_space

# A list of these on the estimator is an axis of the search. One of the others makes more kinds.
_AXES = ("group_ratio", "ridge", "hidden_units", "direct", "shrinkage")
# At 1 no feature ever leaves.
_MOST_SHRINKAGE = 0.95


def explore_candidates(study: Study, executor: RayExecutor) -> list[Score]:
    """Under the default ranges, the default search's candidates are tried as well."""
    trials, problem, space = executor.trials_of(study), study.problem, study.space
    assert space is not None
    given = dict(trials.search.space or {})
    _check_names(given, space)
    listed = {name: list(values) for name in _AXES if (values := getattr(space, name))}
    ranges = _default_ranges(problem)
    if trials.search.space is not None or has_own_space(trials.search.method, ranges):
        ranges = {}
    # A linear kind stays linear, and has nothing for the ridge to act on.
    for_networks = {"hidden_units", "ridge"} & (ranges.keys() - listed.keys())

    kinds: dict[str, Candidate] = {}
    for kind in space.first_round(problem) + space.second_round(problem):
        kinds.setdefault(_label(kind, given | listed, ranges), kind)
    listed["kind"] = sorted(kinds)
    # Another `prefer`, or another release, may have had other kinds.
    earlier = trials.folder.suggestions
    earlier[:] = [each for each in earlier if "kind" not in each or each["kind"] in kinds]

    def to_trial(point: Config) -> Config:
        kind = kinds[point["kind"]]
        unused = {"kind"} if kind.hidden_units else {"kind", *for_networks}
        settings = {name: value for name, value in point.items() if name not in unused}
        _check_names([name for name in settings if name not in listed], space)
        return config_of(CrossValidation(_candidate(kind, settings, space, problem)), problem)

    usual = search_in_rounds(study, executor) if ranges else []
    outcomes = explore(trials, ranges | given | listed, problem.seed, to_trial, listed)
    finished = [Finished(usual), *(trials.finished(each, Score) for each in outcomes)]
    return list({(s.candidate, s.strength): s for s in gather_scores(finished)}.values())


def _default_ranges(problem: Problem) -> Config:
    ranges = default_space() | {"shrinkage": tune.uniform(0, _MOST_SHRINKAGE)}
    del ranges["strength"]
    # Only the pure group lasso keeps or drops a group as a whole.
    if problem.group_ids is not None:
        del ranges["group_ratio"]
    return ranges


def _label(kind: Candidate, chosen: Collection[str], ranges: Collection[str]) -> str:
    """What a trial takes from `kind`. The user has `chosen` some settings, and some have `ranges`.

    Journals hold these labels.
    """
    traits = [f"{kind.start} start", f"concavity {kind.concavity}"]
    if not kind.hidden_units and "hidden_units" not in chosen:
        traits.append("linear")
    if not kind.direct and "direct" not in chosen:
        traits.append("no direct path")
    if kind.shrinkage and "shrinkage" not in (*chosen, *ranges):
        traits.append(f"shrinkage {kind.shrinkage}")
    return ", ".join(traits)


def _candidate(
    kind: Candidate, settings: Config, space: SearchSpace, problem: Problem
) -> Candidate:
    """`kind` as the default search would fit it, had the estimator been given `settings`."""
    read = SearchSpace.from_arguments(settings)
    names = ["concavity", "shrinkage"]
    if space.start:
        names.append("start")
    if kind.hidden_units or read.direct != (False,):
        names.append("hidden_units")
    if read.hidden_units != ((),):
        names += ["direct", "group_ratio"]
    fixed: dict[str, Any] = {name: (getattr(kind, name),) for name in names}
    fixed |= {name: getattr(read, name) for name in settings}
    suited = replace(space, **fixed).first_round(problem)
    return next((each for each in suited if each.start == kind.start), suited[0])


def _check_names(given: Iterable[str], space: SearchSpace) -> None:
    for name in given:
        if name not in SEARCHED:
            raise ValueError(
                f"An estimator's search space can hold {', '.join(SEARCHED)}. Received: {name!r}"
            )
        if getattr(space, name) is not None:
            raise ValueError(f"`{name}` is set on the estimator and in the search space. Drop one.")
