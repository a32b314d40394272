"""The middle of a fit: search, choose and refit. The estimator prepares, and then assembles."""

from typing import NamedTuple

import numpy as np

from spinn_keras._utils.executor import Executor
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.refit import FinalFit
from spinn_keras.search.searches import Search
from spinn_keras.search.selection import choose
from spinn_keras.search.study import Study
from spinn_keras.solver.working_set import Solution


class Runner(NamedTuple):
    """A search with its executor open. All the studies of a whole job share one."""

    search: Search
    executor: Executor


class Tuned(NamedTuple):
    """`choice` is one of `scores`, and `final` is its fit on all rows."""

    scores: list[Score]
    choice: Score
    final: Solution


def tune(study: Study, runner: Runner, rule: str, n_restarts: int) -> Tuned:
    scores = runner.search.explore(study, runner.executor)
    choice = choose(scores, study, rule)
    job = FinalFit(choice.candidate, choice.strength, n_restarts, int(np.median(choice.n_features)))
    (final,) = runner.executor.map(study, [job])
    return Tuned(scores, choice, final.result())
