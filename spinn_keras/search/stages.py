"""The middle of a fit: search, choose and refit. The estimator prepares, and then assembles."""

from typing import NamedTuple

from spinn_keras._utils.executor import Executor
from spinn_keras.search.choice import Choice
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.refit import refit
from spinn_keras.search.searches import Search
from spinn_keras.search.selection import choose
from spinn_keras.search.study import Study
from spinn_keras.solver.working_set import Solution


class Runner(NamedTuple):
    """A search with its executor open. All the studies of a whole job share one."""

    search: Search
    executor: Executor


class Tuned(NamedTuple):
    scores: list[Score]
    choice: Choice
    final: Solution


def tune(study: Study, runner: Runner, rule: str, n_restarts: int) -> Tuned:
    scores = runner.search.explore(study, runner.executor)
    choice = choose(scores, study.problem, rule)
    final = refit(study, choice, n_restarts, runner.executor)
    return Tuned(scores, choice, final)
