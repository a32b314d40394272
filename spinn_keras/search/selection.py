"""From the scores of a search to the chosen model."""

import math
from collections.abc import Sequence

from spinn_keras.search.cross_validation import Score
from spinn_keras.search.study import Study
from spinn_keras.search.validation import mean_null_loss, standard_error
from spinn_keras.solver import policy


def choose(scores: Sequence[Score], study: Study, rule: str) -> Score:
    """By the estimator's `selection`."""
    problem = study.problem
    if problem.is_panel:
        fullest = max(min(each.n_features) for each in scores)
        scores = [each for each in scores if min(each.n_features) >= fullest - 1]
    best = min(scores, key=lambda each: each.loss)
    if rule == "best":
        return best
    if rule == "concordance":
        return max(scores, key=lambda each: (each.accuracy, -each.loss))
    if rule == "one_se":
        within = [each for each in scores if each.loss <= best.loss + standard_error(best.losses)]
        return min(within, key=lambda each: (round(each.size), each.loss))
    real = real_gains(scores, study)
    if problem.is_panel:
        # It is never empty, and on noise only a convex one is shrunk enough to do no harm.
        scores = [each for each in scores if each.candidate.is_convex or each in real] or scores
    if (empty := _empty_model(scores, study)) is None:
        return _eased(_preferred(scores, study), scores, study)
    return _eased(_preferred(real, study), scores, study) if real else empty


def real_gains(scores: Sequence[Score], study: Study) -> list[Score]:
    """The models whose penalised features gain more than chance over having none."""
    problem, empty = study.problem, _empty_model(scores, study)
    bar = _beyond_chance(empty.loss if empty else mean_null_loss(problem), study)
    selecting = (each for each in scores if each.size > problem.n_unpenalised)
    return [each for each in selecting if _less_luck(each, study, policy.LEAST_DOUBT) < bar]


def contenders(scores: Sequence[Score], study: Study) -> list[Score]:
    """The best of each convex path, and the other models that come within chance of those.

    A convex path's shorter lists are also shrunk more. And on real tables, a few features that
    score a little worse than many predict much worse. Hidden units must also gain more than
    chance over a few features with none.
    """
    convex = [each for each in scores if each.candidate.is_convex]
    lowest = {each.candidate: each for each in sorted(convex, key=lambda each: -each.loss)}
    bar = min((each.loss for each in convex), default=math.inf) * (1 + _noise_share(study))
    others = [s for s in scores if not s.candidate.is_convex and discounted(s, study) <= bar]
    additive = [each for each in others if not each.candidate.hidden_units]
    to_beat = min((each.loss for each in additive), default=math.inf) / (1 + _noise_share(study))
    return [*lowest.values(), *additive, *(each for each in others if each.loss < to_beat)]


def _preferred(scores: Sequence[Score], study: Study) -> Score:
    """The contender of lowest loss, after a charge that settles what is within noise.

    That goes to the shorter list, or where size is no concern, to the heavier ridge.
    """
    assert study.space is not None
    n, any_size = study.problem.n_observations, study.space.any_size
    # Two models' scores differ by chance in proportion to what they explain.
    null_loss = mean_null_loss(study.problem) or 1.0
    explained = max(1 - min(each.loss for each in scores) / null_loss, 0)
    # The solver does not resolve smaller losses, so they are no reason for a longer list.
    floor = study.problem.tol * null_loss

    def charge(score: Score) -> float:
        if any_size:
            # To select is to bet, and at equal scores the model that bets less predicts better.
            doubt = policy.LEAST_DOUBT * (1 - score.candidate.shrinkage)
            return 1 + policy.LUCK_CHARGE * doubt / n
        return (policy.FEW_INPUTS + score.size) ** (policy.SIZE_CHARGE * math.sqrt(explained / n))

    return min(contenders(scores, study), key=lambda each: (each.loss + floor) * charge(each))


def _eased(choice: Score, scores: Sequence[Score], study: Study) -> Score:
    """A weaker strength on the path of `choice`, where a longer list is no concern.

    The final fit has more rows than a fold, so it picks better features and needs less shrinkage.
    """
    assert study.space is not None
    steps = policy.PATIENCE if study.problem.is_panel else int(study.space.any_size)
    if not steps or choice.candidate.concavity or study.space.strength:
        return choice
    # A panel is never empty, and on noise only its shrinkage limits the harm.
    if choice.loss >= _beyond_chance(mean_null_loss(study.problem), study):
        return choice
    path = [s for s in scores if s.candidate == choice.candidate and s.strength < choice.strength]
    weaker = sorted(path, key=lambda each: -each.strength)[:steps]
    bar = choice.loss + standard_error(choice.losses)
    return [choice, *(each for each in weaker if each.loss <= bar)][-1]


def _beyond_chance(empty_loss: float, study: Study) -> float:
    """The loss to beat. The best of many tries beats the empty model by luck alone."""
    problem = study.problem
    share = problem.family.chance_share(problem.targets, problem.row_weights)
    return empty_loss / (1 + policy.CHANCE_GAIN * share)


def _noise_share(study: Study) -> float:
    """log(n) / n: the share of the loss that Schwarz's criterion asks of one more parameter.

    With very many rows that is less than the solver resolves.
    """
    n = study.problem.n_observations
    return max(math.log(max(n, 1)) / n, study.problem.tol)


def discounted(score: Score, study: Study) -> float:
    """Its loss against other models. Panels all bet on a few features, and are alike in luck."""
    return score.loss if study.problem.is_panel else _less_luck(score, study, 1.0)


def _less_luck(score: Score, study: Study, least_doubt: float) -> float:
    """Its loss, with what luck may have taken off it.

    A concave penalty bets on a few inputs, which is no luck where the folds agree on them. Its
    hidden units are then still in `least_doubt`.
    """
    candidate, doubt = score.candidate, 0.0
    if candidate.concavity:
        doubt = 1 - score.agreement + (least_doubt if candidate.hidden_units else 0)
    elif candidate.hidden_units:
        doubt = 1
    return score.loss * (1 + policy.LUCK_CHARGE * doubt / study.problem.n_observations)


def _empty_model(scores: Sequence[Score], study: Study) -> Score | None:
    """The best at the top of a path, where the final fit too has only unpenalised features."""
    tops = {each.candidate: each for each in sorted(scores, key=lambda each: each.strength)}
    empty = [each for each in tops.values() if each.size <= study.problem.n_unpenalised]
    # A dense path ends as soon as its folds are empty, and all the rows may hold on for longer.
    sure = [each for each in empty if each.candidate.start != "dense" or each.candidate.strengths]
    return _preferred(sure or empty, study) if empty else None
