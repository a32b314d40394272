"""The middle of a fit: search, choose and refit. The estimator prepares, and then assembles."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spinn_keras._utils.executor import Executor
from spinn_keras.search import selection
from spinn_keras.search.choice import Choice
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.lists import Lists, ListScore
from spinn_keras.search.policy import POLICY
from spinn_keras.search.refit import Final, refit
from spinn_keras.search.searches import Search
from spinn_keras.search.study import Study


class Runner(NamedTuple):
    """A search with its executor open. All the studies of a whole job share one."""

    search: Search
    executor: Executor


class Tuned(NamedTuple):
    """`network` is the best of `scores`, whether or not the `choice` includes it."""

    scores: list[Score]
    network: Score
    lists: list[ListScore]
    choice: Choice
    final: Final


def tune(study: Study, runner: Runner, rule: str, n_restarts: int) -> Tuned:
    """Lists come first, so that a network that is far behind them is not tuned further."""
    problem, space, executor = study.problem, study.space, runner.executor
    assert space is not None
    sizes = space.list_sizes(problem)
    lists = Lists(study, executor, sizes) if sizes else None
    listed = [lists.score(size) for size in sizes] if lists else []
    # No group may be small enough for a list.
    listed = [each for each in listed if problem.factors[np.concatenate(each.supports)].any()]
    options = selection.short_enough(listed, problem)
    if space.exact_size:
        options = options[-1:]
    elif lists and listed and space.any_size and problem.max_features is None:
        blended = [size for size in POLICY.blended_sizes if size in sizes[:-1]]
        options = [lists.score(*blended, sizes[-1])]
    if options and space.is_automatic:
        study = replace(study, space=replace(space, rival_loss=min(each.loss for each in options)))

    scores = runner.search.explore(study, executor)
    network = selection.best_network(scores, study, rule)
    choice = Choice.single(network)
    if options:
        choices = [*map(Choice.single, options), *_blends(study, executor, network, options)]
        if space.exact_size:
            # Settings that the user fixed ask for the network, which is in the last choice.
            choice = selection.by_rule(choices, "best") if space.is_automatic else choices[-1]
        elif rule == "auto" and not space.any_size:
            choice = selection.short_or_long([choice, *choices], scores, listed, problem)
        else:
            choice = selection.by_rule([choice, *choices], rule)
    if isinstance(choice.parts[0], Score):
        network = choice.parts[0]
    return Tuned(scores, network, listed, choice, refit(study, choice, n_restarts, executor))


def _blends(
    study: Study, executor: Executor, network: Score, options: list[ListScore]
) -> list[Choice]:
    """`network` with each list that it is a match for. Within a limit, the list must contain it."""
    problem = study.problem
    assert study.space is not None
    # A trial from an earlier release's search folder has no supports.
    if not network.supports or network.size <= problem.n_unpenalised:
        return []
    margin = POLICY.rival_margin if study.space.is_automatic else math.inf
    candidates = options if problem.max_features is None else options[-1:]
    partners = [each for each in candidates if network.loss / margin <= each.loss]
    if partners and problem.max_features is not None:
        size = partners[0].length
        partners = [Lists(study, executor, [size], network.supports).score(size)]
    return [Choice.blend(problem, [network, each]) for each in partners]
