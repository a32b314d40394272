"""The rows of a layer's kernel, as groups that stay or leave whole."""

from typing import NamedTuple

import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.layers.sparse_input_dense import SparseInputDense, group_ids_of, penalty_of


class Rows(NamedTuple):
    """Tensors with an entry for each row. So are the methods' arguments, but for `kernel`.

    Attributes:
        factors, group_ids: Those of the layer's penalty.
        leaders: 1 for the first row of each group, and 0 for the others.
        table_rows: The labels of the embedding that feeds the row, or 0.
    """

    factors: Tensor
    group_ids: Tensor | None
    leaders: Tensor
    table_rows: Tensor

    @classmethod
    def of(cls, layer: SparseInputDense) -> "Rows":
        dtype, ids = layer.kernel.dtype, group_ids_of(layer)
        arrays = [ids == np.arange(len(ids)), layer.table_rows]
        tensors = (ops.convert_to_tensor(each.astype(dtype)) for each in arrays)
        return cls(*penalty_of(layer, dtype)[2:4], *tensors)

    def penalty(self, strength: Tensor = 0.0, group_ratio: Tensor = 1.0) -> SparseGroupPenalty:
        return SparseGroupPenalty(strength, group_ratio, self.factors, self.group_ids, ops)

    def total(self, values: Tensor) -> Tensor:
        """For each row, the sum over its group."""
        return self.penalty().group_sum(values)

    def mean(self, values: Tensor) -> Tensor:
        return self.penalty().group_mean(values)

    def in_use(self, kernel: Tensor) -> Tensor:
        """1 for each row of a group that is not zero, and 0 for the others."""
        sizes = self.total(ops.sum(ops.abs(kernel), axis=1))
        return ops.cast(ops.not_equal(sizes, 0), self.factors.dtype)

    def count(self, values: Tensor | float = 1.0) -> Tensor:
        """The sum over the groups, each taken once."""
        return ops.sum(values * self.leaders)

    def norms(self, kernel: Tensor, scales: Tensor) -> Tensor:
        """The size of what each group adds to the units, if its inputs have these `scales`."""
        return ops.sqrt(self.total(ops.sum(kernel * kernel, axis=1) * scales * scales))

    def ranked(self, scores: Tensor) -> Tensor:
        """The groups' scores from the highest down, and then at least one 0."""
        return ops.pad(-ops.sort(-scores * self.leaders), [[0, 1]])

    def typical(self, squares: Tensor) -> Tensor:
        """The geometric mean of the roots of the groups' totals, without those that are zero."""
        totals = self.total(squares)
        varies = ops.cast(totals > 1e-8 * ops.mean(totals), totals.dtype)
        logs = self.count(varies * ops.log(totals + 1e-30))
        return ops.exp(logs / ops.maximum(self.count(varies), 1) / 2)
