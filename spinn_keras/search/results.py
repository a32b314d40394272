"""The scores of a search as the tables that an estimator offers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from spinn_keras.core.parts import inputs_of
from spinn_keras.search.cross_validation import Score, agreement
from spinn_keras.search.stages import Tuned
from spinn_keras.search.validation import Validated, standard_error
from spinn_keras.solver.problem import Problem

PARAMETERS = ("strength", "group_ratio", "ridge", "hidden_units", "concavity", "start", "members")


def parameters(score: Score) -> dict[str, Any]:
    """The settings behind a score. All but `members` are arguments of the estimators."""
    values = {**vars(score.candidate), "strength": score.strength}
    if len(values["hidden_units"]) == 1:
        values["hidden_units"] = values["hidden_units"][0]
    return {name: values[name] for name in PARAMETERS}


def results_table(tuned: Tuned, metric: str | None) -> tuple[dict[str, Any], int]:
    """`cv_results_`, and the chosen row. A score is a loss, negated.

    There is a row for each candidate and strength. A chosen model with a list comes last, under
    the settings of the best network. `metric` names what the scores hold as `accuracies`.
    """
    scores, network, choice = list(tuned.scores), tuned.network, tuned.choice
    kinds, chosen = ["network"] * len(scores), choice.parts[0]
    if len(choice.parts) > 1 or not isinstance(chosen, Score):
        measured = {name: getattr(choice, name) for name in ("losses", "accuracies", "n_features")}
        scores.append(replace(network, **measured, agreement=agreement(list(choice.supports))))
        kinds.append("blend")
        index = len(scores) - 1
    else:
        index = scores.index(chosen)
    fold_scores = -np.array([score.losses for score in scores])
    table = parameter_columns([parameters(score) for score in scores])
    table["model"] = np.array(kinds, dtype=object)
    table["ranked"] = np.array([score.candidate.ranked for score in scores])
    table |= {f"split{fold}_test_score": column for fold, column in enumerate(fold_scores.T)}
    table["mean_test_score"] = fold_scores.mean(axis=1)
    table["std_test_score"] = fold_scores.std(axis=1)
    table["rank_test_score"] = rankdata(-table["mean_test_score"], method="min")
    if scores[0].accuracies:
        per_fold = np.array([score.accuracies for score in scores])
        table[f"mean_test_{metric}"] = np.array([score.accuracy for score in scores])
        table |= {f"split{fold}_test_{metric}": column for fold, column in enumerate(per_fold.T)}
    table["mean_n_features"] = np.array([score.size for score in scores])
    table["feature_agreement"] = np.array([score.agreement for score in scores])
    table["n_iter"] = np.array([score.iterations for score in scores])
    table["converged"] = np.array([all(score.converged) for score in scores])
    return table, index


def size_curve(tuned: Tuned, problem: Problem) -> pd.DataFrame:
    """`size_curve_`: the best model with at most each number of features beside the unpenalised.

    A list is scored at just its length, so the curve can fall again.
    """

    kept = problem.n_unpenalised
    networks = [(round(each.size) - kept, each) for each in tuned.scores]
    points: dict[int, Validated] = {}
    for listed in tuned.lists:
        # Whole groups may not fill a list.
        length = listed.length if problem.group_ids is None else max(listed.n_features) - kept
        within = [each for size, each in networks if 0 < size <= length]
        points[length] = min([listed, *within], key=lambda each: each.loss)
    points = points or dict(sorted(networks, key=lambda pair: -pair[1].loss))
    points[problem.n_features(inputs_of(tuned.final.parts)) - kept] = tuned.choice
    # A constant covariate is kept, and yet not in use.
    rows = [(max(size, 0), -m.loss, standard_error(m.losses)) for size, m in sorted(points.items())]
    table = pd.DataFrame(rows, columns=["n_features", "score", "standard_error"])
    return table.drop_duplicates("n_features", keep="last", ignore_index=True)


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
