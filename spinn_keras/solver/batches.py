"""What the first layer reads in a batch of fits: the copies of each member's working set.

A shorter working set is padded with zeros, whose weights stay zero.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import issparse

from spinn_keras.solver.sample import Sample, most_held


class DenseBatch:
    def __init__(self, samples: Sequence[Sample], working_sets: Sequence[np.ndarray]) -> None:
        problem = samples[0].problem
        shape = len(samples), max(map(len, working_sets)), len(problem.scales), problem.n_rows
        copies = np.zeros(shape, np.float32)
        for own, sample, inputs in zip(copies, samples, working_sets, strict=True):
            own[: len(inputs)] = sample.copies(inputs)
        self._copies = copies.reshape(len(samples), -1, problem.n_rows)

    def sums(self, kernels: np.ndarray) -> np.ndarray:
        """From `(members, copies, units)` to `(members, units, rows)`."""
        return kernels.swapaxes(1, 2) @ self._copies

    def products(self, per_row: np.ndarray) -> np.ndarray:
        """From `(members, units, rows)` to `(members, copies, units)`."""
        return self._copies @ per_row.swapaxes(1, 2)


class SparseBatch:
    """As `DenseBatch`, in the time and room of the stored values."""

    def __init__(self, samples: Sequence[Sample], working_sets: Sequence[np.ndarray]) -> None:
        self._members = list(map(Sample.sparse_copies, samples, working_sets))
        self._height = max(len(member.levels) for member in self._members)

    def sums(self, kernels: np.ndarray) -> np.ndarray:
        pairs = zip(self._members, kernels, strict=True)
        return np.array([member.sums(kernel[: len(member.levels)]) for member, kernel in pairs])

    def products(self, per_row: np.ndarray) -> np.ndarray:
        products = np.zeros((len(per_row), self._height, per_row.shape[1]), np.float32)
        for own, member, given in zip(products, self._members, per_row, strict=True):
            own[: len(member.levels)] = member.products(given)
        return products


def batch_of(
    samples: Sequence[Sample], working_sets: Sequence[np.ndarray]
) -> DenseBatch | SparseBatch:
    """A few inputs are quicker as dense ones, even if they are sparse."""
    is_wide = max(map(len, working_sets)) > most_held(samples[0].problem.n_rows)
    kind = SparseBatch if is_wide and issparse(samples[0].features) else DenseBatch
    return kind(samples, working_sets)
