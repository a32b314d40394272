"""The loop that a GIST model runs in one train step, with its options and its state."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from spinn_keras._utils.plugin_checks import check_number
from spinn_keras._utils.registration import PACKAGE
from spinn_keras.core.step import (
    LineSearch,
    Momentum,
    Objective,
    Step,
    Weights,
    accelerated_step,
    barzilai_borwein,
    gist_step,
)
from spinn_keras.optimizers.gist_objective import read_weights

_STEP_RULES = ("accelerated", "barzilai_borwein", "fixed")
# Iterations in a row that may leave the objective where it was; a restart of momentum takes one.
_PATIENCE = 10
# The line search gives up at this fraction of its first step.
_SMALLEST_SHRINKAGE = 1e-20


class Status(enum.IntEnum):
    """Where the last iteration left the search."""

    RUNNING = 0
    CONVERGED = 1
    STALLED = 2
    NOT_FINITE = 3


@keras.saving.register_keras_serializable(PACKAGE)
class GISTOptimizer(keras.optimizers.Optimizer):
    """What `compile()` gives a GIST model; its arguments are described there.

    It is a Keras optimizer so that it is saved with the model, and so that callbacks find a
    `learning_rate`: the first step size of the line search.
    """

    def __init__(
        self,
        *,
        learning_rate: float,
        step_rule: str,
        shrink: float,
        sufficient_decrease: float,
        tolerance: float | None,
        iterations_per_epoch: int,
        name: str = "gist",
    ) -> None:
        first_step = check_number("first_step", learning_rate, 0, math.inf, strict=True)
        super().__init__(learning_rate=first_step, name=name)
        if step_rule not in _STEP_RULES:
            raise ValueError(
                f"`step_rule` must be one of {_STEP_RULES}. Received: step_rule={step_rule!r}"
            )
        self.step_rule = step_rule
        self.shrink = check_number("shrink", shrink, 0, 1, strict=True)
        self.sufficient_decrease = check_number(
            "sufficient_decrease", sufficient_decrease, 0, 1, strict=True
        )
        self.tolerance = (
            None if tolerance is None else check_number("tolerance", tolerance, 0, math.inf)
        )
        self.iterations_per_epoch = int(
            check_number("iterations_per_epoch", iterations_per_epoch, 1, math.inf, integer=True)
        )
        # These belong to one call of `fit()`, so they are not saved. TensorFlow keeps int32
        # variables on the host, where a step compiled for a GPU cannot reach them.
        self._budget = tf.Variable(1, dtype=tf.int64, trainable=False)
        self._idle = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._status = tf.Variable(0, dtype=tf.int64, trainable=False)

    @property
    def status(self) -> Status:
        return Status(int(self._status.numpy()))

    def begin(self, iterations_per_step: int) -> None:
        """Sets the most iterations that each call of `minimize` may run from now on."""
        self._budget.assign(iterations_per_step)
        self._idle.assign(0)
        self._status.assign(int(Status.RUNNING))

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._variable_ids = tuple(map(id, variables))
        self._previous = [self.add_variable_from_reference(v, "previous") for v in variables]
        # While the streak is 0 the previous weights are not used; a step size of 0 is "not set".
        self._streak = self.add_variable((), dtype="float64", name="streak")
        self._step_size = self.add_variable((), dtype="float64", name="step_size")

    def minimize(self, objective: Objective, variables: Sequence[keras.Variable]) -> None:
        """Iterates on `variables` until the budget is spent or the status is not `RUNNING`."""
        self.build(variables)
        if tuple(map(id, variables)) != self._variable_ids:
            raise ValueError(
                "The model's trainable weights have changed since it was last trained. "
                "Call `compile()` again."
            )
        state = self._load_state(objective, read_weights(variables))
        # Taken afresh, like the value, because the batch or the loss may have changed.
        gradients = (
            objective.smooth_and_gradients(state.previous)[1]
            if self.step_rule == "barzilai_borwein"
            else []
        )

        def iterate(
            count: tf.Tensor, _status: tf.Tensor, idle: tf.Tensor, old: Momentum, slopes: Weights
        ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, Momentum, Weights]:
            new, step, slopes = self._step(objective, old, slopes)
            idle = tf.where(new.value < old.value, tf.zeros_like(idle), idle + 1)
            return count + 1, self._judge(old, step, idle), idle, new, slopes

        zero = tf.zeros((), tf.int64)
        budget = tf.convert_to_tensor(self._budget)
        count, status, idle, state, _ = tf.while_loop(
            lambda count, status, *_: (count < budget) & tf.equal(status, int(Status.RUNNING)),
            iterate,
            (zero, zero, tf.convert_to_tensor(self._idle), state, gradients),
        )
        self._store_state(state, variables, stalled=idle >= _PATIENCE)
        self.iterations.assign_add(tf.cast(count, self.iterations.dtype))
        self._idle.assign(idle % _PATIENCE)
        # The monitor looks once an epoch, so a later minibatch must not hide a bad one.
        failed = tf.equal(self._status, int(Status.NOT_FINITE))
        self._status.assign(tf.where(failed, self._status, status))

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "learning_rate": super().get_config()["learning_rate"],
            "step_rule": self.step_rule,
            "shrink": self.shrink,
            "sufficient_decrease": self.sufficient_decrease,
            "tolerance": self.tolerance,
            "iterations_per_epoch": self.iterations_per_epoch,
        }

    def _step(
        self, objective: Objective, state: Momentum, old_gradients: Weights
    ) -> tuple[Momentum, Step, Weights]:
        max_trials = 1 + math.ceil(math.log(_SMALLEST_SHRINKAGE, self.shrink))
        search = LineSearch(self.shrink, self.sufficient_decrease, max_trials)
        if self.step_rule == "accelerated":
            return *accelerated_step(objective, state, search), []
        smooth, gradients = objective.smooth_and_gradients(state.weights)
        first_step = tf.cast(self.learning_rate, smooth.dtype)
        if self.step_rule == "barzilai_borwein":
            first_step = barzilai_borwein(
                state.weights, state.previous, gradients, old_gradients, first_step
            )
        step = gist_step(objective, state.weights, smooth, gradients, first_step, search)
        state = Momentum(step.weights, state.weights, step.value, step.step_size, state.streak + 1)
        return state, step, gradients if old_gradients else []

    def _judge(self, old: Momentum, step: Step, idle: tf.Tensor) -> tf.Tensor:
        status = tf.where(idle >= _PATIENCE, int(Status.STALLED), int(Status.RUNNING))
        # The residual of a dropped step belongs to the extrapolated point, if there was one.
        at_weights = step.accepted | tf.equal(old.streak, 0)
        if self.tolerance is not None:
            # A step too short to change the weights has a residual of zero, and proves nothing.
            largest = tf.reduce_max([tf.reduce_max(tf.abs(weight)) for weight in step.weights])
            resolution = np.finfo(largest.dtype.as_numpy_dtype).eps * largest / step.step_size
            converged = at_weights & (step.residual + resolution <= self.tolerance)
            status = tf.where(converged, int(Status.CONVERGED), status)
        # Momentum can overshoot the domain of the loss. The restart that follows mends that.
        overshot = ~at_weights & (self.step_rule == "accelerated")
        finite = tf.math.is_finite(step.value) & (tf.math.is_finite(step.residual) | overshot)
        return tf.cast(tf.where(finite, status, int(Status.NOT_FINITE)), tf.int64)

    def _load_state(self, objective: Objective, weights: Weights) -> Momentum:
        dtype = weights[0].dtype
        streak, step_size = tf.cast(self._streak, dtype), tf.cast(self._step_size, dtype)
        pairs = zip(read_weights(self._previous), weights, strict=True)
        previous = [tf.where(streak > 0, old, weight) for old, weight in pairs]
        step_size = tf.where(step_size > 0, step_size, tf.cast(self.learning_rate, dtype))
        return Momentum(weights, previous, objective.value(weights), step_size, streak)

    def _store_state(
        self, state: Momentum, variables: Sequence[keras.Variable], stalled: tf.Tensor
    ) -> None:
        pairs = zip([*variables, *self._previous], [*state.weights, *state.previous], strict=True)
        for variable, value in pairs:
            variable.assign(tf.cast(value, variable.dtype))
        # A stalled search has shrunk its step to nothing, which would also stall the next fit.
        kept = tf.cast(~stalled, state.streak.dtype)
        self._streak.assign(kept * state.streak)
        self._step_size.assign(kept * state.step_size)
