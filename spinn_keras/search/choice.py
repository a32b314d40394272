"""What a search settles on: one scored model, or a blend of several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinn_keras.families.family import PerFold
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.validation import validate_kept
from spinn_keras.solver.problem import Problem


@dataclass(frozen=True)
class Choice:
    """The model whose outputs are those of `parts`, in `shares` that sum to 1.

    Attributes:
        losses, accuracies, outputs: Those of the whole, as in `Score`.
    """

    parts: tuple[Score, ...]
    shares: tuple[float, ...]
    losses: PerFold
    accuracies: PerFold
    outputs: tuple[np.ndarray, ...]

    @classmethod
    def single(cls, score: Score) -> "Choice":
        return cls((score,), (1.0,), score.losses, score.accuracies, score.outputs)

    @classmethod
    def blend(cls, problem: Problem, parts: Sequence[Score], weights: Sequence[float]) -> "Choice":
        """It is scored from the outputs that the parts kept, with no new fit."""
        if not all(part.outputs for part in parts):
            raise ValueError("A trial from a search folder of format 1 kept no outputs to blend.")
        shares = tuple(weight / sum(weights) for weight in weights)
        by_fold = zip(*(part.outputs for part in parts), strict=True)
        outputs = tuple(np.average(each, 0, shares) for each in by_fold)
        return cls(tuple(parts), shares, *validate_kept(problem, outputs), outputs)

    @property
    def lead(self) -> Score:
        """The part with the largest share. Its settings are the ones reported."""
        return self.parts[int(np.argmax(self.shares))]
