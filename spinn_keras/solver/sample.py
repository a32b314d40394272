"""The training rows of one fit, imputed and standardised."""

import copy
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from spinn_keras.core.curves import Curves, learn_curves
from spinn_keras.core.logs import Logs
from spinn_keras.core.matrices import blocks, column_moments, dense, products
from spinn_keras.solver.problem import Intake, Problem

T = TypeVar("T")
_SAMPLING = threading.RLock()


def padded_rows(n_rows: int) -> int:
    """The next of a few row counts: each new one costs a compilation."""
    grain = max(32, 1 << max(0, n_rows.bit_length() - 4))
    return max(64, -(-n_rows // grain) * grain)


class Sample:
    """A problem as seen from some of its rows.

    The other rows stay in place with a weight of 0, so that every fold and the final fit have
    one shape, and a fit predicts its validation rows as it goes. Only logs and ranks, which
    are learnt from its own rows, need a copy.
    """

    def __init__(self, problem: Problem, rows: np.ndarray | None = None) -> None:
        self.problem, self.family = problem, problem.family
        weights = problem.row_weights
        if rows is not None:
            weights = weights * np.bincount(rows, minlength=problem.n_rows)
        self.n_observations = float(weights.sum())
        self.shares = weights / weights.sum()
        self._remembered: dict[Callable[[Sample], Any], Any] = {}
        self.features, self.gaps = problem.features, problem.gaps
        self.logs: Logs | None = None
        rare = self._take_in(problem.intake) if problem.intake else np.empty(0, np.intp)
        mean, scaling = column_moments(self.features, self.shares, problem.common_scale, self.gaps)
        scaling[rare] = 0
        self.mean, self.scaling = mean.astype(np.float32), scaling.astype(np.float32)

        self.targets, *units = self.family.scaled(problem.targets, weights)
        self.target_mean, self.target_scale = map(np.atleast_1d, units)
        self.loss_unit = self.family.loss_unit(self.targets, self.shares)

        self.n_padded = padded_rows(problem.n_rows)
        self.padded_targets = tf.constant(self._pad(self.targets, len(self.targets)))
        self.padded_shares = tf.constant(self._pad(self.shares[None], 1)[0])

    @staticmethod
    def of(problem: Problem, fold: int | None = None, ranked: bool = False) -> "Sample":
        """The training rows of `fold`, or all rows. Candidates share one sample of each."""
        with _SAMPLING:
            if (fold, ranked) not in problem.samples:
                rows = None if fold is None else problem.folds[fold][0]
                made = Sample.of(problem, fold).ranked() if ranked else Sample(problem, rows)
                problem.samples[fold, ranked] = made
            return problem.samples[fold, ranked]

    @cached_property
    def max_features(self) -> int | None:
        """The problem's limit, less the places of the kept features that are constant here."""
        problem = self.problem
        in_use = problem.n_features(np.flatnonzero((problem.factors == 0) & (self.scaling > 0)))
        return problem.max_features and problem.max_features - problem.n_unpenalised + in_use

    def ranked(self) -> "Sample":
        """The same rows, with ranks for columns."""
        twin, inputs = copy.copy(self), np.arange(self.problem.n_inputs)
        twin.features = np.empty(self.features.shape, np.float32)
        for block in blocks(len(inputs), 8 * self.problem.n_rows):
            twin.features[block] = self.curves(inputs[block], ["rank"])[1][:, 0]
        twin.mean, twin.scaling = np.zeros_like(self.mean), np.sign(self.scaling)
        twin.gaps, twin._remembered = None, {}
        return twin

    def curves(self, inputs: np.ndarray, scales: Sequence[str]) -> tuple[Curves, np.ndarray]:
        """`learn_curves` of the standardised `inputs`. An unpenalised one is never ranked."""
        raw, reach = self.problem.factors[inputs] == 0, self.problem.policy.farthest_value
        return learn_curves(self.columns(inputs), self.shares, scales, raw, reach)

    def once(self, function: Callable[["Sample"], T]) -> T:
        """`function(self)`, kept for the next candidate: for work that passes over all inputs."""
        if function not in self._remembered:
            self._remembered[function] = function(self)
        return self._remembered[function]

    def columns(self, inputs: np.ndarray | slice, rows: slice = slice(None)) -> np.ndarray:
        """The standardised values of `inputs`, of shape `(inputs, rows)`."""
        centred = dense(self.features[inputs, rows]) - self.mean[inputs, None]
        if self.gaps is not None:
            centred[self.gaps[inputs, rows].toarray()] = 0
        return centred * self.scaling[inputs, None]

    def padded_columns(self, inputs: np.ndarray, width: int) -> np.ndarray:
        return self._pad(self.columns(inputs), width)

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

    def working_responses(self) -> np.ndarray:
        return self.family.working_responses(self.targets, self.shares)

    def in_target_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self.target_scale[:, None] + self.target_mean[:, None]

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

    def _pad(self, values: np.ndarray, height: int) -> np.ndarray:
        padded = np.zeros((height, self.n_padded), np.float32)
        padded[: len(values), : values.shape[1]] = values
        return padded
