"""The training rows of one fit, imputed and standardised without a copy of the data."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from spinn_keras.core.matrices import blocks, column_moments, dense, products
from spinn_keras.solver.problem import Problem

T = TypeVar("T")
_SAMPLING = threading.Lock()


def padded_rows(n_rows: int) -> int:
    """The next of a few row counts: each new one costs a compilation."""
    grain = max(32, 1 << max(0, n_rows.bit_length() - 4))
    return max(64, -(-n_rows // grain) * grain)


class Sample:
    """A problem as seen from some of its rows.

    The other rows stay in place with a weight of 0, so that every fold and the final fit have
    one shape, and a fit predicts its validation rows as it goes.
    """

    def __init__(self, problem: Problem, rows: np.ndarray | None = None) -> None:
        self.problem, self.family = problem, problem.family
        weights = problem.row_weights
        if rows is not None:
            weights = weights * np.bincount(rows, minlength=problem.n_rows)
        self.n_observations = float(weights.sum())
        self.shares = weights / weights.sum()
        self._remembered: dict[Callable[[Sample], Any], Any] = {}
        mean, scaling = column_moments(
            problem.features, self.shares, problem.common_scale, problem.gaps
        )
        self.mean, self.scaling = mean.astype(np.float32), scaling.astype(np.float32)

        self.targets, *units = self.family.scaled(problem.targets, weights)
        self.target_mean, self.target_scale = map(np.atleast_1d, units)
        self.loss_unit = self.family.loss_unit(self.targets, self.shares)

        self.n_padded = padded_rows(problem.n_rows)
        self.padded_targets = tf.constant(self._pad(self.targets, len(self.targets)))
        self.padded_shares = tf.constant(self._pad(self.shares[None], 1)[0])

    @staticmethod
    def of(problem: Problem, fold: int | None = None) -> "Sample":
        """The training rows of `fold`, or all rows. Candidates share one sample of each."""
        with _SAMPLING:
            if fold not in problem.samples:
                rows = None if fold is None else problem.folds[fold][0]
                problem.samples[fold] = Sample(problem, rows)
            return problem.samples[fold]

    def once(self, function: Callable[["Sample"], T]) -> T:
        """`function(self)`, kept for the next candidate: for work that passes over all inputs."""
        if function not in self._remembered:
            self._remembered[function] = function(self)
        return self._remembered[function]

    def columns(self, inputs: np.ndarray | slice, rows: slice = slice(None)) -> np.ndarray:
        """The standardised values of `inputs`, of shape `(inputs, rows)`."""
        centred = dense(self.problem.features[inputs, rows]) - self.mean[inputs, None]
        if self.problem.gaps is not None:
            centred[self.problem.gaps[inputs, rows].toarray()] = 0
        return centred * self.scaling[inputs, None]

    def padded_columns(self, inputs: np.ndarray, width: int) -> np.ndarray:
        return self._pad(self.columns(inputs), width)

    def correlate(
        self, per_row: np.ndarray, inputs: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """`columns(inputs) @ per_row.T`, in one pass over the data."""
        per_row = per_row.astype(np.float32, copy=False)
        totals = per_row.sum(axis=1)[:, None]
        if self.problem.gaps is not None:
            totals = totals - products(per_row, self.problem.gaps, inputs)
        sums = products(per_row, self.problem.features, inputs)
        sums -= totals * self.mean[inputs]
        sums *= self.scaling[inputs]
        return sums.T

    def tail_factors(self) -> np.ndarray:
        """The penalty factors, lowered for inputs with a long tail, such as a subgroup's markers.

        This acts as scaling by the mean absolute deviation would, and leaves a Gaussian input be.
        """
        problem, shares = self.problem, self.shares.astype(np.float32)
        ratios = np.empty(problem.n_inputs)
        for block in blocks(problem.n_inputs, problem.n_rows):
            sizes = np.abs(self.columns(block))
            ratios[block] = sizes @ shares / np.sqrt(np.square(sizes) @ shares + 1e-30)
        return problem.factors * np.maximum(
            ratios * np.sqrt(np.pi / 2), problem.policy.lowest_tail_factor
        )

    def loss(self, outputs: np.ndarray) -> float:
        """The training loss of standardised `outputs`."""
        outputs = np.broadcast_to(outputs.astype(np.float64), (len(outputs), len(self.shares)))
        per_row = self.family.row_losses(outputs, self.targets, self.shares)
        return float(per_row.numpy() @ self.shares)

    def unexplained(self, outputs: np.ndarray) -> float:
        """The training loss as a share of the constant model's, in the form that is validated."""
        return self.family.unexplained(self.loss(outputs), self.loss(self.null_outputs()[:, None]))

    def gain_over_chance(self, old_outputs: np.ndarray, new_outputs: np.ndarray) -> float:
        """The fall in training deviance, as a multiple of what the best of p noise inputs gives.

        That is about 2·log p: the risk inflation criterion.
        """
        old, new, n_outputs = self.loss(old_outputs), self.loss(new_outputs), len(new_outputs)
        gain = self.family.deviance_gain(old, new, n_outputs)
        return self.n_observations * gain / (2 * np.log(self.problem.n_inputs) + n_outputs)

    def null_outputs(self) -> np.ndarray:
        return self.family.null_outputs(self.targets, self.shares)

    def residuals(self) -> np.ndarray:
        return self.family.residuals(self.targets, self.shares)

    def in_target_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.target_scale[:, None] + self.target_mean[:, None]

    def _pad(self, values: np.ndarray, height: int) -> np.ndarray:
        padded = np.zeros((height, self.n_padded), np.float32)
        padded[: len(values), : values.shape[1]] = values
        return padded
