"""From the scores of a search to the chosen model."""

import math
import statistics
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from spinn_keras.search.choice import Choice
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.lists import ListScore
from spinn_keras.search.policy import POLICY
from spinn_keras.search.study import Study
from spinn_keras.search.validation import Validated, standard_error
from spinn_keras.solver.problem import Problem

Model = TypeVar("Model", bound=Validated)


def best_network(scores: Sequence[Score], study: Study, rule: str) -> Score:
    assert study.space is not None
    if rule != "auto":
        return by_rule(scores, rule)
    chosen = preferred(scores, study.problem, study.space.size_charge)
    if (empty := _empty_model(scores, study.problem)) is None:
        return chosen
    # The best of many tries beats it by luck alone, but not in every fold alike.
    gains = np.subtract(empty.losses, chosen.losses)
    bar = min(
        POLICY.empty_model_errors * standard_error(gains),
        chosen.loss * _chance_gain(study.problem),
    )
    return empty if gains.mean() < bar or chosen.size == 0 else chosen


def preferred(scores: Sequence[Score], problem: Problem, size_charge: float) -> Score:
    """The lowest loss, after a small charge for size: within noise, the sparser model wins."""
    return min(_contenders(scores, problem), key=lambda s: _charged(s, problem, size_charge))


def short_or_long(
    choices: Sequence[Choice], scores: Sequence[Score], lists: Sequence[ListScore], problem: Problem
) -> Choice:
    """A few features if they clearly do better than the usual list, or else a longer list."""
    n, usual = problem.n_observations, usual_length(problem)
    longest = min(usual, max(each.list_length for each in choices))
    # Where the list is cut short, so is its advantage.
    gain = POLICY.short_model_gain / n * longest / usual

    long = [each for each in choices if each.list_length >= longest]
    short = [c for c in choices if c.list_length < longest and c.size > problem.n_unpenalised]
    chosen = min(long, key=lambda each: each.loss * each.size ** (POLICY.long_list_charge / n))
    # A blend that owes its score to the network says nothing for its long list.
    to_beat = min(each.loss for each in long if len(each.parts) == 1)
    rival = min(short, key=lambda c: _charged(c, problem, POLICY.short_size_charge), default=chosen)
    if rival.loss * (1 + gain) <= to_beat:
        chosen = rival
    empty = _empty_model(scores, problem, among_all=True)
    if empty is None or (isinstance(chosen.parts[0], Score) and chosen.loss < empty.loss):
        return chosen
    typical = statistics.fmean(
        [each.loss for each in lists if each.length >= min(usual, lists[-1].length)]
    )
    is_real = (
        chosen.loss * (1 + _chance_gain(problem)) < empty.loss
        or max(typical, chosen.loss) < empty.loss * (1 - POLICY.list_chance_gain / n)
        or _is_clearly_accurate(chosen, empty, problem)
    )
    return chosen if is_real else Choice.single(empty)


def usual_length(problem: Problem) -> int:
    """That of the list for a table on which no few features stand out."""
    wide = problem.n_inputs > max(POLICY.erratic_list, problem.n_observations)
    if problem.family.erratic_loss and wide:
        return POLICY.erratic_list
    return POLICY.assay_list if problem.is_one_assay else POLICY.usual_list


def short_enough(lists: Sequence[ListScore], problem: Problem) -> list[ListScore]:
    most = max(POLICY.longest_list, usual_length(problem))
    if problem.max_features is not None:
        most = problem.max_features - problem.n_unpenalised
    return [each for each in lists if each.length <= most]


def by_rule(models: Sequence[Model], rule: str) -> Model:
    best = min(models, key=lambda each: each.loss)
    if rule == "concordance":
        return max(models, key=lambda each: (each.accuracy, -each.loss))
    if rule == "one_se":
        within = [each for each in models if each.loss <= best.loss + standard_error(best.losses)]
        return min(within, key=lambda each: (round(each.size), each.loss))
    return best


def _charged(model: Score | Choice, problem: Problem, size_charge: float) -> float:
    """A concave penalty bets everything on a few inputs. Where the folds disagree on which, its
    scores are erratic and the lowest of them is luck, so it pays for the disagreement too."""
    network = model.parts[0] if isinstance(model, Choice) else model
    disagreement = 0.0
    if isinstance(network, Score) and network.candidate.concavity:
        disagreement = 1 - network.agreement
    size = (1 + model.size) ** (size_charge / math.sqrt(problem.n_observations))
    return (
        model.loss * size * (1 + POLICY.disagreement_charge * _chance_gain(problem) * disagreement)
    )


def _empty_model(
    scores: Sequence[Score], problem: Problem, among_all: bool = False
) -> Score | None:
    """Where a path begins, or above, so that the final fit is surely empty too."""
    empty = _empty(scores if among_all else _contenders(scores, problem), problem)
    if problem.n_unpenalised and (sought := [s for s in empty if s.candidate.strengths]):
        return min(sought, key=lambda score: score.loss)
    return max(empty, key=lambda s: (s.candidate.start != "dense", s.strength), default=None)


def _empty(scores: Sequence[Score], problem: Problem) -> list[Score]:
    return [score for score in scores if score.size <= problem.n_unpenalised]


def _contenders(scores: Sequence[Score], problem: Problem) -> Sequence[Score]:
    """Under an erratic loss, those that are clearly more accurate than the empty model, if any."""
    if not (empty := _empty(scores, problem)):
        return scores
    baseline = min(empty, key=lambda score: score.loss)
    return [score for score in scores if _is_clearly_accurate(score, baseline, problem)] or scores


def _is_clearly_accurate(model: Validated, baseline: Score, problem: Problem) -> bool:
    if not problem.family.erratic_loss:
        return False
    chance = problem.family.chance_accuracy_deviation(problem.targets, problem.row_weights)
    bar = baseline.accuracy + POLICY.clear_accuracy_deviations * chance
    return model.accuracy > bar and model.loss < baseline.loss


def _chance_gain(problem: Problem) -> float:
    """The share of the loss that a search can gain on pure noise."""
    return POLICY.chance_gain / problem.n_observations
