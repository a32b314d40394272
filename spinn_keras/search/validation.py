"""How well each fold's model predicts the rows that it did not see."""

import math

import numpy as np
import tensorflow as tf

from spinn_keras.core.losses import row_losses
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.survival import concordance

PerFold = tuple[float, ...]


def validate(problem: Problem, fold_outputs: list[np.ndarray]) -> tuple[PerFold, PerFold]:
    """The loss of each fold, and its accuracy or concordance where the task has one."""
    outputs = np.stack(
        [Sample.of(problem, fold).in_target_units(each) for fold, each in enumerate(fold_outputs)]
    )
    if problem.loss == "cox":
        folds = [_survival(problem, *each) for each in zip(outputs, problem.folds, strict=True)]
        losses, concordances = zip(*folds, strict=True)
        return losses, concordances

    def fold_means(per_row: np.ndarray) -> PerFold:
        return tuple(
            float(np.average(values[rows], weights=problem.row_weights[rows]))
            for values, (_, rows) in zip(per_row, problem.folds, strict=True)
        )

    # Several responses have no common unit, so each counts by its standard deviation.
    unit = Sample.of(problem).target_scale[:, None] if len(problem.targets) > 1 else 1.0
    per_row = row_losses(problem.loss, outputs / unit, problem.targets / unit, problem.row_weights)
    losses = fold_means(per_row.numpy())
    if problem.loss == "logistic":
        return losses, fold_means((outputs[:, 0] > 0) == problem.targets[0])
    if problem.loss == "multinomial":
        return losses, fold_means(outputs.argmax(axis=1) == problem.targets.argmax(axis=0))
    return losses, ()


def null_losses(problem: Problem) -> PerFold:
    """The validation loss of the constant model in each fold."""
    constants = [Sample.of(problem, fold).null_outputs() for fold in range(len(problem.folds))]
    return validate(problem, [np.tile(c[:, None], problem.n_rows) for c in constants])[0]


def _survival(
    problem: Problem, risks: np.ndarray, fold: tuple[np.ndarray, np.ndarray]
) -> tuple[float, float]:
    """1 − R², from the partial likelihood that the validation rows add to the training rows'.

    On their own they would form few and small risk sets. And in this form the loss shrinks as a
    squared error does, so the search can judge both by their ratios.
    """
    train, test = (problem.row_weights * np.bincount(s, minlength=problem.n_rows) for s in fold)
    added = _gain(risks, problem.targets, train + test) - _gain(risks, problem.targets, train)
    exponent = -2 * float(added) / test.sum()
    rows = np.flatnonzero(test)
    times, events = problem.targets[:, rows]
    return math.exp(min(exponent, 50)), concordance(times, events, test[rows], risks[0, rows])


# As a graph, because its many small steps would take longer than the fits that it scores.
@tf.function(
    input_signature=[tf.TensorSpec([None] * rank, tf.float64) for rank in (2, 2, 1)],
    autograph=False,
)
def _gain(risks: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The partial log-likelihood, less that of equal risks."""
    null, fitted = (row_losses("cox", each, targets, weights) for each in (0 * risks, risks))
    return tf.reduce_sum(weights * (null - fitted))
