"""How well each fold's model predicts the rows that it did not see."""

from collections.abc import Sequence

import numpy as np

from spinn_keras.families.family import PerFold
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.sample import Sample


class Validated:
    """A model that was scored in each fold."""

    losses: PerFold
    accuracies: PerFold
    n_features: tuple[int, ...]

    @property
    def loss(self) -> float:
        return float(np.mean(self.losses))

    @property
    def accuracy(self) -> float:
        """The mean over the folds that can be scored, or else that of chance for a concordance."""
        scored = [each for each in self.accuracies if not np.isnan(each)]
        return float(np.mean(scored or [0.5]))

    @property
    def size(self) -> float:
        return float(np.mean(self.n_features))


def standard_error(values: Sequence[float] | np.ndarray) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0


def validate(problem: Problem, fold_outputs: Sequence[np.ndarray]) -> tuple[PerFold, PerFold]:
    """The loss of each fold, and its accuracy or concordance where the family has one."""
    outputs = np.stack(
        [Sample.of(problem, fold).in_target_units(each) for fold, each in enumerate(fold_outputs)]
    )
    return problem.family.validate(outputs, problem.targets, problem.row_weights, problem.folds)


def null_losses(problem: Problem) -> PerFold:
    """The validation loss of the constant model in each fold."""
    constants = [Sample.of(problem, fold).null_outputs() for fold in range(len(problem.folds))]
    return validate(problem, [np.tile(c[:, None], problem.n_rows) for c in constants])[0]


def kept_rows(problem: Problem, fold: int) -> np.ndarray:
    """The rows whose outputs a score keeps: all that validation reads."""
    return np.arange(problem.n_rows) if problem.family.couples_rows else problem.folds[fold][1]


def validate_kept(problem: Problem, kept: Sequence[np.ndarray]) -> tuple[PerFold, PerFold]:
    """`validate`, from the outputs of the `kept_rows` alone."""
    outputs = np.zeros((len(kept), len(kept[0]), problem.n_rows))
    for fold, each in enumerate(kept):
        outputs[fold][:, kept_rows(problem, fold)] = each
    return validate(problem, list(outputs))
