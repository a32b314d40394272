"""Two classes or more, under the log loss."""

from collections.abc import Hashable
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from spinn_keras._utils.types import PerRow
from spinn_keras.core.losses import Logistic, Loss, Multinomial
from spinn_keras.families.family import Family, Link, PerFold
from spinn_keras.families.outcomes import Column, Outcomes

# No class has a chance of 0 or 1, even if a fold lacks it.
_RAREST = 1e-4


def _centred_logs(chances: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(chances, np.finfo(float).tiny))
    return logs - logs.mean(axis=1, keepdims=True)


class Classes(Family):
    """The targets are an indicator for each of the sorted labels."""

    name = "multinomial"
    task = "classification"
    loss: ClassVar[type[Loss]] = Multinomial
    loss_name = "log loss"
    accuracy_name = "accuracy"
    link = Link("softmax", partial(softmax, axis=1), _centred_logs)
    target = Column("y")
    is_separable = True

    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, Family]:
        classes, codes = np.unique(outcomes.y, return_inverse=True)
        present = classes[np.unique(codes[outcomes.fit_weights > 0])]
        if len(present) < 2:
            raise ValueError(
                f"The target has only one class, {present.tolist()[0]!r}: a classifier needs two."
            )
        indicators = (np.arange(len(classes))[:, None] == codes).astype(np.float64)
        return (indicators[1:], TwoClasses()) if len(classes) == 2 else (indicators, Classes())

    def of_output(self, y: np.ndarray, output: int, name: Hashable) -> np.ndarray:
        """A class is set against the rest."""
        return y == name

    def fold_labels(self, y: PerRow) -> np.ndarray:
        return np.ravel(y)

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.log(np.clip(targets @ shares, _RAREST, 1 - _RAREST))

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> tuple[PerFold, PerFold]:
        losses, _ = super().validate(outputs, targets, train, test)
        accuracies = np.average(self._is_right(outputs, targets), 1, test)
        return losses, tuple(accuracies.tolist())

    def _is_right(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1) == targets.argmax(axis=0)


class TwoClasses(Classes):
    """One output is enough: the log odds of the second class."""

    name = "logistic"
    loss = Logistic

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        mean = np.clip(targets @ shares, _RAREST, 1 - _RAREST)
        return np.log(mean / (1 - mean))

    def output_layer(
        self, kernel: np.ndarray, bias: np.ndarray, mean_outputs: np.ndarray
    ) -> list[np.ndarray]:
        """A softmax over (0, logit) gives both classes' probabilities."""
        return [np.concatenate([np.zeros_like(each), each], axis=-1) for each in (kernel, bias)]

    def _is_right(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs[:, 0] > 0) == targets[0]
