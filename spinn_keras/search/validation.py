"""How well each fold's model predicts the rows that it did not see."""

from collections.abc import Sequence

import numpy as np

from spinn_keras.families.family import PerFold
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.sample import Sample


def standard_error(values: Sequence[float] | np.ndarray) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0


def fold_samples(problem: Problem) -> list[Sample]:
    return [Sample.of(problem, fold) for fold in range(len(problem.folds))]


def validate(problem: Problem, fold_outputs: Sequence[np.ndarray]) -> tuple[PerFold, PerFold]:
    """The loss of each fold, and its accuracy or concordance where the family has one."""
    return _scores(problem, list(map(Sample.in_target_units, fold_samples(problem), fold_outputs)))


def training_loss(problem: Problem, outputs: np.ndarray) -> float:
    """That of a fit on all rows, measured on the folds as a validation loss is."""
    losses, _ = _scores(problem, [Sample.of(problem).in_target_units(outputs)] * len(problem.folds))
    return float(np.mean(losses))


def mean_null_loss(problem: Problem) -> float:
    """The validation loss of the constant model, as the mean over the folds."""
    constants = [sample.null_outputs[:, None] for sample in fold_samples(problem)]
    losses, _ = validate(problem, [np.tile(each, problem.n_rows) for each in constants])
    return float(np.mean(losses))


def kept_rows(problem: Problem, fold: int) -> np.ndarray:
    """The rows whose outputs a score keeps: all that validation reads."""
    return np.arange(problem.n_rows) if problem.family.couples_rows else problem.folds[fold][1]


def _scores(problem: Problem, outputs: list[np.ndarray]) -> tuple[PerFold, PerFold]:
    train, test = np.stack([list(map(problem.weights_of, fold)) for fold in problem.folds], axis=1)
    return problem.family.validate(np.stack(outputs), problem.targets, train, test)
