"""The training rows of one fit, imputed and standardised."""

import math
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, issparse

from spinn_keras.core.curves import Curves, learn_curves
from spinn_keras.core.logs import Logs
from spinn_keras.core.matrices import blocks, column_moments, dense, products, small_blocks
from spinn_keras.core.packing import Levelled, Packed
from spinn_keras.solver import policy
from spinn_keras.solver.block_factors import block_factors
from spinn_keras.solver.problem import Intake, Problem
from spinn_keras.solver.tails import reaches

T = TypeVar("T")
# A sample holds the copies of about this many values. Those of other inputs are made when needed.
MOST_HELD_CELLS = 1 << 21
_SAMPLING = threading.Lock()


def most_held(n_rows: int) -> int:
    """The number of inputs whose copies a sample holds."""
    return max(MOST_HELD_CELLS // n_rows, policy.CONVEX_INPUTS)


class Sample:
    """A problem as seen from some of its rows.

    The other rows stay in place with a weight of 0, so that all folds have one shape, and a fit
    predicts its validation rows as it goes.

    Attributes:
        weights, shares: Those of the rows, in observations and as parts of 1.
        null_outputs, null_loss: Those of the best constant model.
        residuals: The slope of that model's loss in each row's outputs, negated.
        factors: The problem's, times those that these rows give its blocks.
    """

    def __init__(self, problem: Problem, rows: np.ndarray | None = None) -> None:
        self.problem, self.family = problem, problem.family
        self.weights = problem.row_weights if rows is None else problem.weights_of(rows)
        self.n_observations = float(self.weights.sum())
        self.shares = self.weights / self.n_observations
        self._remembered: dict[Callable[[Sample], Any], Any] = {}
        self._lock = threading.RLock()
        self.features, self.gaps = problem.features, problem.gaps
        self.logs: Logs | None = None
        rare = self._take_in(problem.intake) if problem.intake else np.empty(0, np.intp)
        mean, scaling = column_moments(self.features, self.shares, problem.common_scale, self.gaps)
        scaling[rare] = 0
        self.mean, self.scaling = mean.astype(np.float32), scaling.astype(np.float32)

        self.targets, *units = self.family.scaled(problem.targets, self.weights)
        self.target_mean, self.target_scale = map(np.atleast_1d, units)
        self._loss = self.family.loss(self.targets[None], self.shares[None])
        self.null_outputs = self.family.null_outputs(self.targets, self.shares)
        constant = np.tile(self.null_outputs[:, None], problem.n_rows)
        self.null_loss = self.loss(constant)
        self.loss_unit = self.family.loss_unit(self.null_loss)
        self.residuals = -self.loss_gradient(constant) / np.where(self.shares > 0, self.shares, 1)
        self.factors = problem.factors if problem.block_ids is None else self._with_block_factors()

    @staticmethod
    def of(problem: Problem, fold: int | None = None) -> "Sample":
        """The training rows of `fold`, or all rows. Candidates share one sample of each."""
        with _SAMPLING:
            if fold not in problem.samples:
                rows = None if fold is None else problem.folds[fold][0]
                problem.samples[fold] = Sample(problem, rows)
            return problem.samples[fold]

    @cached_property
    def max_features(self) -> int | None:
        """The problem's limit, less the places of the kept features that are constant here."""
        problem = self.problem
        in_use = problem.n_features(np.flatnonzero((problem.factors == 0) & (self.scaling > 0)))
        return problem.max_features and problem.max_features - problem.n_unpenalised + in_use

    def once(self, function: Callable[["Sample"], T]) -> T:
        """`function(self)`, kept for the next candidate: for work that passes over all inputs."""
        with self._lock:
            if function not in self._remembered:
                self._remembered[function] = function(self)
            return self._remembered[function]

    def columns(self, inputs: np.ndarray | slice, rows: slice = slice(None)) -> np.ndarray:
        """The standardised values of `inputs`, of shape `(inputs, rows)`."""
        centred = dense(self.features[inputs, rows]) - self.mean[inputs, None]
        if self.gaps is not None:
            centred[self.gaps[inputs, rows].toarray()] = 0
        return centred * self.scaling[inputs, None]

    def curves(self, inputs: np.ndarray) -> tuple[Curves, np.ndarray]:
        """`learn_curves` of the standardised `inputs`. An unpenalised one is never ranked."""
        columns = self.columns(inputs)
        return self._learn(inputs, columns, self.shares, columns.compress(self.shares > 0, axis=1))

    def follows_a_tail(self) -> bool:
        """Whether the copies of any input reach farther than usual."""
        parts = (self.columns(block)[:, self.shares > 0] for block in blocks(*self.features.shape))
        return any(self._reaches(seen).max() > policy.FARTHEST_VALUE for seen in parts)

    def copies(self, inputs: np.ndarray) -> np.ndarray:
        """What the first layer reads, of shape `(inputs, copies, rows)`."""
        if not self.problem.has_ranks:
            return self.columns(inputs)[:, None]
        places, held = self.once(Sample._held_copies)
        is_held = (own := places[inputs]) >= 0
        if is_held.all():
            return held[own]
        copies = np.empty((len(inputs), *held.shape[1:]), np.float32)
        copies[is_held], copies[~is_held] = held[own[is_held]], self._new_copies(inputs[~is_held])
        return copies

    def holds_copies(self, inputs: np.ndarray) -> np.ndarray:
        """Which of `inputs` have `copies` that cost next to nothing."""
        if not self.problem.has_ranks:
            return np.ones(len(inputs), bool)
        return self.once(Sample._held_copies)[0][inputs] >= 0

    def sparse_copies(self, inputs: np.ndarray) -> Levelled:
        """`copies` of sparse features, with a row for each copy."""
        parts = blocks(max(len(inputs), 1), self.problem.n_rows)
        return Levelled.stacked([self._sparse_copies(inputs[block]) for block in parts])

    def gradients(self, per_row: np.ndarray, inputs: np.ndarray | None = None) -> np.ndarray:
        """The products of each input's copies with `per_row`, of shape `(inputs, products)`.

        In a check of all inputs, one whose copies are not held stands in for them itself, unless
        that puts it among the largest.
        """
        problem, per_row = self.problem, per_row.astype(np.float32, copy=False)
        if not problem.has_ranks:
            return self.correlate(per_row, slice(None) if inputs is None else inputs)
        places, held = self.once(Sample._held_copies)
        copies, n_copies = held if inputs is None else self.copies(inputs), len(problem.scales)
        exact = copies.reshape(-1, problem.n_rows) @ per_row.T
        exact = exact.reshape(len(copies), n_copies * len(per_row))
        if inputs is not None or len(held) == problem.n_inputs:
            return exact
        gradients = np.zeros((problem.n_inputs, exact.shape[1]), np.float32)
        if len(others := np.flatnonzero((places < 0) & (self.scaling > 0))):
            stand_ins = self.correlate(per_row / math.sqrt(n_copies))
            gradients = np.tile(stand_ins, n_copies)
            sizes = np.einsum("ij,ij->i", stand_ins, stand_ins)[others]
            count = min(policy.CONVEX_INPUTS, len(others))
            largest = others[np.argpartition(-sizes, count - 1)[:count]]
            gradients[largest] = self.gradients(per_row, largest)
        gradients[places >= 0] = exact
        return gradients

    def correlate(
        self, per_row: np.ndarray, inputs: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """`columns(inputs) @ per_row.T`, in one pass over the data."""
        per_row = per_row.astype(np.float32, copy=False)
        totals = per_row.sum(axis=1)[:, None]
        if self.gaps is not None:
            totals = totals - products(per_row, self.gaps, inputs)
        sums = products(per_row, self.features, inputs)
        sums -= totals * self.mean[inputs]
        sums *= self.scaling[inputs]
        return sums.T

    def first_merits(self) -> np.ndarray:
        """How much the constant model misses each input, for its penalty factor."""
        sizes = np.linalg.norm(self.correlate(self.residuals * self.shares), axis=1)
        return sizes / np.maximum(self.factors, 1e-30)

    def loss(self, outputs: np.ndarray) -> float:
        """The training loss of standardised `outputs`."""
        return self._loss.value(outputs[None].astype(np.float64)).item()

    def loss_gradient(self, outputs: np.ndarray) -> np.ndarray:
        return self._loss.gradient(outputs[None].astype(np.float64))[0]

    def gain_over_chance(self, old_outputs: np.ndarray, new_outputs: np.ndarray) -> float:
        """The fall in training deviance, as a multiple of what the best of p noise inputs gives.

        That is about 2·log p: the risk inflation criterion.
        """
        old, new, n_outputs = self.loss(old_outputs), self.loss(new_outputs), len(new_outputs)
        gain = self.family.deviance_gain(old, new, n_outputs)
        return self.n_observations * gain / (2 * np.log(self.problem.n_inputs) + n_outputs)

    def in_target_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.target_scale[:, None] + self.target_mean[:, None]

    def _with_block_factors(self) -> np.ndarray:
        problem, weighted = self.problem, self.residuals * self.shares
        assert problem.block_ids is not None
        scores = self.correlate(weighted) / np.maximum(np.linalg.norm(weighted, axis=1), 1e-30)
        is_open = problem.usual_factors & (self.scaling > 0)
        return problem.factors * block_factors(scores, problem.block_ids, is_open)

    def _held_copies(self) -> tuple[np.ndarray, np.ndarray]:
        """Each input's place among the copies that are held, or −1, and those copies.

        On a large table they are those of the inputs that the constant model misses most.
        """
        problem, inputs = self.problem, np.flatnonzero(self.scaling)
        if len(inputs) > (room := most_held(problem.n_rows)):
            merits = self.first_merits()[inputs]
            inputs = np.sort(inputs[np.argsort(-merits, kind="stable")[:room]])
        places = np.full(problem.n_inputs, -1, np.int32)
        places[inputs] = np.arange(len(inputs))
        copies = np.empty((len(inputs), len(problem.scales), problem.n_rows), np.float32)
        for block in small_blocks(len(inputs), problem.n_rows):
            copies[block] = self._new_copies(inputs[block])
        return places, copies

    def _new_copies(self, inputs: np.ndarray) -> np.ndarray:
        """Together the copies of an input have its variance."""
        n_copies = len(self.problem.scales)
        if issparse(self.features):
            return self.sparse_copies(inputs).dense().reshape(len(inputs), n_copies, -1)
        return self.curves(inputs)[1] / math.sqrt(n_copies)

    def _sparse_copies(self, inputs: np.ndarray) -> Levelled:
        matrix = csr_array(self.features[inputs])
        mean, scaling = self.mean[inputs, None], self.scaling[inputs, None]
        if self.gaps is not None:
            matrix = csr_array(matrix + self.gaps[inputs].multiply(mean))
        packed = Packed(matrix)
        columns = (packed.values - mean) * scaling
        if not self.problem.has_ranks:
            return packed.unpacked(columns[:, None])
        seen = (matrix[:, self.shares > 0].toarray() - mean) * scaling
        copies = self._learn(inputs, columns, packed.shares(self.shares), seen)[1]
        return packed.unpacked(copies / math.sqrt(len(self.problem.scales)))

    def _learn(
        self, inputs: np.ndarray, columns: np.ndarray, shares: np.ndarray, seen: np.ndarray
    ) -> tuple[Curves, np.ndarray]:
        raw = self.problem.factors[inputs] == 0
        return learn_curves(columns, shares, self.problem.scales, raw, self._reaches(seen), seen)

    def _reaches(self, seen: np.ndarray) -> np.ndarray:
        rows = self.shares > 0
        return reaches(seen, self.weights[rows], self.residuals[:, rows])

    def _take_in(self, intake: Intake) -> np.ndarray:
        """Takes the logs, and gives the inputs that are too rare. A gap counts as absent."""
        columns = intake.columns
        prevalence = np.empty(self.problem.n_inputs)
        for block in blocks(*self.features.shape):
            prevalence[block] = (self.features[block] != 0) @ self.shares
        prevalent = prevalence[columns] >= intake.min_prevalence - 1e-9
        if intake.logs:
            self.features = np.array(dense(self.features))
            if self.gaps is not None:
                self.features[self.gaps.nonzero()] = np.nan
            values = self.features[columns].T
            self.logs = Logs.learn(intake.logs, columns, values[self.shares > 0], prevalent)
            self.features[columns] = self.logs(values).T
            np.nan_to_num(self.features, copy=False)
            prevalent = self.logs.prevalent
        return columns[~prevalent]
