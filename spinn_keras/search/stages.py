"""The middle of a fit: search, choose and refit. The estimator prepares, and then assembles."""

from typing import NamedTuple

from spinn_keras._utils.executor import Executor
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.refit import FinalFit
from spinn_keras.search.searches import Search
from spinn_keras.search.selection import choose
from spinn_keras.search.study import Study
from spinn_keras.search.validation import mean_null_loss, training_loss
from spinn_keras.solver.problem import Problem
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
    """A candidate whose final fit loses the signal gives way to the next choice."""
    scores = left = runner.search.explore(study, runner.executor)
    while True:
        choice = choose(left, study, rule)
        final = runner.executor.map(study, [FinalFit.of(choice, n_restarts)])[0].result()
        left = [each for each in left if each.candidate != choice.candidate]
        if not (left and _has_lost_the_signal(final, choice, study.problem)):
            return Tuned(scores, choice, final)


def _has_lost_the_signal(final: Solution, choice: Score, problem: Problem) -> bool:
    """Whether it explains less than half as much of its own rows as the folds did of new ones.

    A path that is not convex can take another turn on all the rows.
    """
    if choice.candidate.is_convex or choice.size <= problem.n_unpenalised:
        return False
    null_loss = mean_null_loss(problem)
    return training_loss(problem, final.outputs) > (null_loss + choice.loss) / 2
