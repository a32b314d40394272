"""What the chosen model predicted in each tuning fold, for the user's rows and in their units."""

from typing import NamedTuple

import numpy as np

from spinn_keras.search.cross_validation import Score
from spinn_keras.search.preparation import Rows
from spinn_keras.search.validation import kept_rows
from spinn_keras.solver.problem import Problem


class FoldPredictions(NamedTuple):
    """`predictions` has every row of the data, with NaN in those that the fold did not keep."""

    train: np.ndarray
    test: np.ndarray
    predictions: np.ndarray


def fold_predictions(problem: Problem, rows: Rows, choice: Score) -> list[FoldPredictions]:
    """There are none from the trials of the earliest search folders."""
    family, found = problem.family, []
    for fold, kept in enumerate(choice.outputs):
        train, test = problem.folds[fold]
        weights = problem.weights_of(train)
        _, mean, scale = family.scaled(problem.targets, weights)
        # The last row stands for those of no weight.
        outputs = np.full((problem.n_rows + 1, len(kept)), np.nan)
        outputs[kept_rows(problem, fold)] = kept.T * scale + mean
        level = np.nan_to_num(outputs[:-1]).T @ weights / weights.sum()
        kernel, bias = family.output_layer(np.eye(len(kept)), np.zeros(len(kept)), level)
        predictions = family.link.inverse(outputs[rows.owners] @ kernel + bias)
        train, test = (np.flatnonzero(np.isin(rows.owners, side)) for side in (train, test))
        found.append(FoldPredictions(train, test, predictions))
    return found


def pooled(folds: list[FoldPredictions]) -> np.ndarray:
    """Each row's prediction by a fold that did not see it, or NaN."""
    predictions = np.full_like(folds[0].predictions, np.nan)
    for fold in folds:
        predictions[fold.test] = fold.predictions[fold.test]
    return predictions
