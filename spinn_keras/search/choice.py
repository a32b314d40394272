"""What a search settles on: one scored model, or a blend of several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinn_keras.families.family import PerFold
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.lists import ListScore, blend_shares
from spinn_keras.search.validation import Validated, validate_kept
from spinn_keras.solver.problem import Problem


@dataclass(frozen=True)
class Choice(Validated):
    """The model whose outputs are those of `parts`, in `shares` that sum to 1.

    Attributes:
        losses, accuracies, n_features, supports, outputs: Those of the whole, as in `Score`.
    """

    parts: tuple[Score | ListScore, ...]
    shares: tuple[float, ...]
    losses: PerFold
    accuracies: PerFold
    n_features: tuple[int, ...]
    supports: tuple[np.ndarray, ...]
    outputs: tuple[np.ndarray, ...]

    @classmethod
    def single(cls, part: Score | ListScore) -> "Choice":
        measured = (part.losses, part.accuracies, part.n_features, part.supports, part.outputs)
        return cls((part,), (1.0,), *measured)

    @classmethod
    def blend(cls, problem: Problem, parts: Sequence[Score | ListScore]) -> "Choice":
        """It is scored from the outputs and the supports that the parts kept, with no new fit."""
        shares = tuple(blend_shares([part.loss for part in parts]).tolist())
        by_fold = zip(*(part.outputs for part in parts), strict=True)
        outputs = tuple(np.average(each, 0, shares) for each in by_fold)
        used = zip(*(part.supports for part in parts), strict=True)
        supports = tuple(np.unique(np.concatenate(each)) for each in used)
        sizes = tuple(map(problem.n_features, supports))
        return cls(tuple(parts), shares, *validate_kept(problem, outputs), sizes, supports, outputs)

    @property
    def list_length(self) -> int:
        """That of its list, beside the unpenalised features: 0 for a network alone."""
        return max((part.length for part in self.parts if isinstance(part, ListScore)), default=0)
