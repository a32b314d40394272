"""The scores of a search as the tables that an estimator offers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from spinn_keras.search.cross_validation import Score
from spinn_keras.search.space import SEARCHED
from spinn_keras.search.stages import Tuned
from spinn_keras.search.validation import standard_error
from spinn_keras.solver.problem import Problem


def parameters(score: Score) -> dict[str, Any]:
    """The settings behind a score, as arguments of the estimators."""
    values = {**vars(score.candidate), "strength": score.strength}
    if len(values["hidden_units"]) == 1:
        values["hidden_units"] = values["hidden_units"][0]
    return {name: values[name] for name in SEARCHED}


def results_table(scores: Sequence[Score], metric: str | None) -> dict[str, Any]:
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
        table[f"mean_test_{metric}"] = np.array([score.accuracy for score in scores])
        table |= {f"split{fold}_test_{metric}": column for fold, column in enumerate(per_fold.T)}
    table["mean_n_features"] = np.array([score.size for score in scores])
    table["feature_agreement"] = np.array([score.agreement for score in scores])
    table["n_iter"] = np.array([score.iterations for score in scores])
    table["converged"] = np.array([all(score.converged) for score in scores])
    return table


def size_curve(tuned: Tuned, problem: Problem) -> pd.DataFrame:
    """`size_curve_`: the chosen candidate's best score at each size that its path reached.

    A size leaves out the unpenalised features. The choice stands at that of its final fit.
    """
    scores, choice, final = tuned
    on_path = [each for each in scores if each.candidate == choice.candidate and each != choice]
    points = {round(each.size): each for each in sorted(on_path, key=lambda each: -each.loss)}
    points[problem.n_features(final.network.inputs)] = choice
    # A constant covariate is kept, and yet not in use.
    rows = [
        (max(size - problem.n_unpenalised, 0), -each.loss, standard_error(each.losses))
        for size, each in sorted(points.items())
    ]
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
    for name in rows[0]:
        values = [row[name] for row in rows]
        ragged = name == "hidden_units"
        table[f"param_{name}"] = np.fromiter(values, object) if ragged else np.array(values)
    return table
