"""From the scores of a search to the chosen model, and to `cv_results_`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from spinn_keras.search.cross_validation import Score
from spinn_keras.solver.problem import Problem

RULES = ("auto", "best", "one_se")
SURVIVAL_RULES = (*RULES, "concordance")
PARAMETERS = ("strength", "group_ratio", "ridge", "hidden_units", "concavity", "start", "members")


def preferred(scores: Sequence[Score], problem: Problem) -> Score:
    """The lowest loss, after a small charge for size: within noise, the sparser model wins.

    A concave penalty bets everything on a few inputs. Where the folds disagree on which, its
    scores are erratic and the lowest of them is luck, so it pays for the disagreement too.
    """

    def charged(score: Score) -> float:
        doubt = 1 - score.agreement if score.candidate.concavity else 0.0
        size = (1 + score.size) ** (0.2 / math.sqrt(problem.n_observations))
        return score.loss * size * (1 + 1.5 * _luck(problem) * doubt)

    return min(_contenders(scores, problem), key=charged)


def choose(scores: Sequence[Score], problem: Problem, rule: str) -> Score:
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
    lucky = gains.mean() < min(1.5 * _standard_error(gains), chosen.loss * _luck(problem))
    return baseline if lucky or chosen.size == 0 else chosen


def parameters(score: Score) -> dict[str, Any]:
    """The settings behind a score. All but `members` are arguments of the estimators."""
    values = {**vars(score.candidate), "strength": score.strength}
    if len(values["hidden_units"]) == 1:
        values["hidden_units"] = values["hidden_units"][0]
    return {name: values[name] for name in PARAMETERS}


def results_table(scores: Sequence[Score], metric: str) -> dict[str, Any]:
    """`cv_results_`: a row for each candidate and strength. A score is a loss, negated.

    `metric` names what the scores hold as `accuracies`.
    """
    fold_scores = -np.array([score.losses for score in scores])
    table = parameter_columns([parameters(score) for score in scores])
    table |= {f"split{fold}_test_score": column for fold, column in enumerate(fold_scores.T)}
    table["mean_test_score"] = fold_scores.mean(axis=1)
    table["std_test_score"] = fold_scores.std(axis=1)
    table["rank_test_score"] = rankdata(-table["mean_test_score"], method="min")
    if scores[0].accuracies:
        per_fold = np.array([score.accuracies for score in scores])
        table[f"mean_test_{metric}"] = per_fold.mean(axis=1)
        table |= {f"split{fold}_test_{metric}": column for fold, column in enumerate(per_fold.T)}
    table["mean_n_features"] = np.array([score.size for score in scores])
    table["feature_agreement"] = np.array([score.agreement for score in scores])
    table["n_iter"] = np.array([score.iterations for score in scores])
    table["converged"] = np.array([all(score.converged) for score in scores])
    return table


def path_table(scores: Sequence[Score], chosen: Score, names: np.ndarray) -> pd.DataFrame:
    """`path_`: a row for each strength of the chosen candidate, and a column for each feature."""
    norms = {
        each.strength: dict(each.norms) for each in scores if each.candidate == chosen.candidate
    }
    table = pd.DataFrame(list(norms.values()), index=pd.Index(norms, name="strength"), dtype=float)
    table.columns = [names[column] for column in table.columns]
    return table.fillna(0.0).sort_index(ascending=False)


def parameter_columns(rows: list[dict[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {"params": rows}
    for name in PARAMETERS:
        values = [row[name] for row in rows]
        ragged = name == "hidden_units"
        table[f"param_{name}"] = np.fromiter(values, object) if ragged else np.array(values)
    return table


def _empty(scores: Sequence[Score], problem: Problem) -> list[Score]:
    return [score for score in scores if score.size <= problem.n_unpenalised]


def _contenders(scores: Sequence[Score], problem: Problem) -> Sequence[Score]:
    """For survival, the models that clearly order the rows better than the empty one, if any do.

    With few events the likelihood is too erratic to show a gain that the concordance shows.
    """
    if problem.loss != "cox" or not (empty := _empty(scores, problem)):
        return scores
    # The standard deviation of the concordance of random risks.
    chance = 1 / math.sqrt(12 * problem.targets[1] @ problem.row_weights)
    baseline = min(empty, key=lambda score: score.loss)
    bar = np.mean(baseline.accuracies) + 2.5 * chance
    return [s for s in scores if np.mean(s.accuracies) > bar and s.loss < baseline.loss] or scores


def _luck(problem: Problem) -> float:
    """The share of the loss that a search can gain on pure noise."""
    return 20 / problem.n_observations


def _standard_error(values: Any) -> float:
    return float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0
