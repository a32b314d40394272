"""From the scores of a search to the chosen model."""

import math
from collections.abc import Sequence

import numpy as np

from spinn_keras.search.choice import Choice
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.policy import POLICY
from spinn_keras.solver.problem import Problem


def choose(scores: Sequence[Score], problem: Problem, rule: str) -> Choice:
    return Choice.single(_winner(scores, problem, rule))


def preferred(scores: Sequence[Score], problem: Problem) -> Score:
    """The lowest loss, after a small charge for size: within noise, the sparser model wins.

    A concave penalty bets everything on a few inputs. Where the folds disagree on which, its
    scores are erratic and the lowest of them is luck, so it pays for the disagreement too.
    """

    def charged(score: Score) -> float:
        disagreement = 1 - score.agreement if score.candidate.concavity else 0.0
        size = (1 + score.size) ** (POLICY.size_charge / math.sqrt(problem.n_observations))
        charge = POLICY.disagreement_charge * _chance_gain(problem) * disagreement
        return score.loss * size * (1 + charge)

    return min(_contenders(scores, problem), key=charged)


def _winner(scores: Sequence[Score], problem: Problem, rule: str) -> Score:
    best = min(scores, key=lambda score: score.loss)
    if rule == "best":
        return best
    if rule == "concordance":
        return max(scores, key=lambda score: (np.mean(score.accuracies), -score.loss))
    if rule == "one_se":
        within = [s for s in scores if s.loss <= best.loss + _standard_error(best.losses)]
        return min(within, key=lambda score: (round(score.size), score.loss))
    chosen = preferred(scores, problem)
    empty = _empty(_contenders(scores, problem), problem)
    if not empty:
        return chosen
    # Where a path begins, so that the final fit is surely empty too.
    baseline = max(empty, key=lambda score: (score.candidate.start != "dense", score.strength))
    # The best of many tries beats it by luck alone, but not in every fold alike.
    gains = np.subtract(baseline.losses, chosen.losses)
    bar = min(
        POLICY.empty_model_errors * _standard_error(gains), chosen.loss * _chance_gain(problem)
    )
    return baseline if gains.mean() < bar or chosen.size == 0 else chosen


def _empty(scores: Sequence[Score], problem: Problem) -> list[Score]:
    return [score for score in scores if score.size <= problem.n_unpenalised]


def _contenders(scores: Sequence[Score], problem: Problem) -> Sequence[Score]:
    """Under an erratic loss, those that are clearly more accurate than the empty model, if any."""
    if not problem.family.erratic_loss or not (empty := _empty(scores, problem)):
        return scores
    chance = problem.family.chance_accuracy_deviation(problem.targets, problem.row_weights)
    baseline = min(empty, key=lambda score: score.loss)
    bar = np.mean(baseline.accuracies) + POLICY.clear_accuracy_deviations * chance
    return [s for s in scores if np.mean(s.accuracies) > bar and s.loss < baseline.loss] or scores


def _chance_gain(problem: Problem) -> float:
    """The share of the loss that a search can gain on pure noise."""
    return POLICY.chance_gain / problem.n_observations


def _standard_error(values: Sequence[float] | np.ndarray) -> float:
    return float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0
