"""What speaks for each group of a kernel: its rank among the others, and its lead over chance."""

import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.optimizers.gradient_record import TINY, Reading
from spinn_keras.optimizers.kernel_rows import Rows

# Chance gives a group this · √(its labels) + √(the second · log(groups)) standard errors.
_MARGIN, _TAIL = 1.3, 0.45
# A standard error is at least this share of the strongest group. With no noise to go by, it is the
# second, and a standing of the third is enough.
_LEAST_ERROR, _USUAL_ERROR, _NOISELESS_BAR = 0.005, 0.15, 0.04
# Normalisation undoes any change in the size of a row that has its units to itself, so its standard
# error seems endless, and it shrinks. Beside a signal at twice chance, a group also stays if it is
# within this factor of the largest, and the second above a typical one.
_BELOW_LARGEST, _ABOVE_TYPICAL = 20, 10
# Both bars rise with its labels ^ this, as many grow large by fitting noise. More loses weak ones.
_LUCK_OF_LABELS = 1 / 8
# A probe moves the groups by this many of a batch's standard errors, and at most by the second.
_PROBE, _LARGEST_PROBE = 2, 0.5


class Evidence:
    """Tensors with an entry for each row, which is that of its group.

    Attributes:
        sizes: The columns that are not always zero.
        labels: Those columns, or the labels of the embedding that feeds them.
        norms, impacts: How far the group moves the units, and the output.
        scores: Its impact for its penalty factor, by which a limit ranks the groups.
        by_chance: The standard errors that the luckiest group of noise reaches.
        standing: Its standard errors from zero on all the rows, over those.
    """

    def __init__(self, rows: Rows, reading: Reading, kernel: Tensor, sizes: Tensor) -> None:
        self.rows, self.reading, self.sizes = rows, reading, sizes
        tables, factors = rows.mean(rows.table_rows), rows.mean(rows.factors)
        self.labels = ops.where(tables > 0, tables, sizes)
        self.norms = rows.norms(kernel, reading.scales)
        self.impacts = self.norms * reading.effects
        self.scores = ops.where(factors > 0, self.impacts / (factors + TINY), 1 / TINY)
        luckiest = ops.sqrt(_TAIL * ops.log(rows.count()))
        self.by_chance = _MARGIN * ops.sqrt(ops.maximum(self.labels - 1, 1)) + luckiest
        self.standing = self._errors_from_zero() / self.by_chance

    def by_size(self) -> Tensor:
        """The standard errors that a group of noise has over a single number of noise."""
        return _MARGIN * ops.sqrt(self.labels) * (1 - 1 / self.labels)

    def ranked(self, *places: Tensor) -> list[Tensor]:
        """The scores at these places, from 0 for the highest."""
        found = ops.take(self.rows.ranked(self.scores), ops.cast(ops.stack(places), "int32"))
        return ops.unstack(found, len(places))

    def matters(self, quiet: Tensor) -> Tensor:
        """Under steps that are slower by the factor `quiet`, less of the noise has faded."""
        rows, norms, standing = self.rows, self.norms, self.standing
        bar = ops.cast(ops.where(self.reading.batches > 0, 1.0, _NOISELESS_BAR), norms.dtype)
        near_largest = ops.max(norms) / (_BELOW_LARGEST * quiet)
        large = ops.maximum(near_largest, rows.typical(norms**2) * _ABOVE_TYPICAL)
        is_large = (norms > large * self.labels**_LUCK_OF_LABELS) & (ops.max(standing) > 2)
        is_strongest = self.impacts >= ops.max(self.impacts)
        return (standing > bar) | is_large | is_strongest | (rows.factors == 0)

    def probe(self, age: Tensor) -> Tensor:
        """A small change of each group's size, up or down as if at random."""
        rows, impacts = self.rows, self.impacts
        errors = self.reading.certainty * ops.sqrt(rows.count(impacts * impacts))
        draws = np.random.default_rng(0).uniform(0, 2 * np.pi, impacts.shape[0])
        turns = rows.total(rows.leaders * ops.convert_to_tensor(draws, impacts.dtype))
        signs = ops.sign(ops.sin(turns * age))
        return signs * ops.minimum(_PROBE / (errors + TINY), _LARGEST_PROBE)

    def _errors_from_zero(self) -> Tensor:
        reading, shares = self.reading, self.impacts / (ops.max(self.impacts) + TINY)
        measured = self.impacts * reading.certainty * ops.sqrt(reading.batches)
        measured = ops.minimum(measured, shares / _LEAST_ERROR)
        return ops.where(reading.batches > 0, measured, shares / _USUAL_ERROR)
