"""The step rules: the paper's Algorithm 1, and its accelerated variant.

A step is state in, state out. The loops live in `GISTModel` and in the path solver.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from spinn_keras.core.penalty import SparseGroupPenalty

Weights = list[tf.Tensor]


class Objective(NamedTuple):
    """A smooth function of a list of weights, plus a penalty (or `None`) on each of them."""

    smooth: Callable[[Weights], tf.Tensor]
    penalties: Sequence[SparseGroupPenalty | None]

    def penalty(self, weights: Weights) -> tf.Tensor:
        pairs = zip(self.penalties, weights, strict=True)
        values = [penalty.value(weight) for penalty, weight in pairs if penalty is not None]
        return sum(values, start=tf.zeros((), weights[0].dtype))

    def value(self, weights: Weights) -> tf.Tensor:
        return self.smooth(weights) + self.penalty(weights)

    def smooth_and_gradients(self, weights: Weights) -> tuple[tf.Tensor, Weights]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            value = self.smooth(weights)
        gradients = tape.gradient(value, weights, unconnected_gradients="zero")
        return value, [tf.convert_to_tensor(gradient) for gradient in gradients]


class LineSearch(NamedTuple):
    """The constants of the backtracking: the paper's s and t, and the trials to give up after."""

    shrink: float = 0.5
    sufficient_decrease: float = 1e-4
    max_trials: int = 40


class Step(NamedTuple):
    """What one step gave. If it was not `accepted`, `weights` and `value` are the old ones.

    `residual` is the largest entry of the gradient mapping, |change| / step size, which is zero
    at a stationary point. `found` says whether the line search met its criterion.
    """

    weights: Weights
    value: tf.Tensor
    step_size: tf.Tensor
    residual: tf.Tensor
    accepted: tf.Tensor
    found: tf.Tensor


class Momentum(NamedTuple):
    """The accelerated rule's state: `streak` counts the steps since its last restart."""

    weights: Weights
    previous: Weights
    value: tf.Tensor
    step_size: tf.Tensor
    streak: tf.Tensor


def gist_step(
    objective: Objective,
    weights: Weights,
    smooth: tf.Tensor,
    gradients: Weights,
    first_step: tf.Tensor,
    search: LineSearch,
) -> Step:
    """One iteration of Algorithm 1, given `objective.smooth_and_gradients(weights)`.

    The step size γ shrinks from `first_step` until the trial meets criterion (6):
    `L(trial) ≤ L(weights) − t · γ · ‖trial − weights‖²`.
    """
    value = smooth + objective.penalty(weights)

    def criterion(trial: Weights, trial_smooth: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        change = _subtract(trial, weights)
        decrease = search.sufficient_decrease * size * _dot(change, change)
        return trial_smooth + objective.penalty(trial) <= value - decrease

    trial = _backtrack(objective, weights, gradients, first_step, criterion, search)
    return _accept_if(trial.accepted, trial, weights, value)


def accelerated_step(
    objective: Objective, state: Momentum, search: LineSearch
) -> tuple[Momentum, Step]:
    """One proximal gradient step from a point extrapolated along the last step.

    A step that would raise the objective is dropped and the momentum restarts, so the objective
    never rises. `state.value` must be `objective.value(state.weights)`.
    """
    inertia = state.streak / (state.streak + 3)
    ahead = [w + inertia * (w - old) for w, old in zip(state.weights, state.previous, strict=True)]
    smooth, gradients = objective.smooth_and_gradients(ahead)

    # Criterion (6) admits steps twice as long as momentum can bear; this quadratic bound does not.
    def criterion(trial: Weights, trial_smooth: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        change = _subtract(trial, ahead)
        slopes = [g + c / (2 * size) for g, c in zip(gradients, change, strict=True)]
        return trial_smooth <= smooth + _dot(slopes, change) + _rounding(smooth)

    trial = _backtrack(objective, ahead, gradients, state.step_size, criterion, search)
    accepted = trial.accepted & (trial.value <= state.value)
    step = _accept_if(accepted, trial, state.weights, state.value)
    # The step size creeps up, to follow a curvature that falls. A failed search says nothing of it.
    step_size = tf.where(trial.accepted, tf.minimum(1.05 * trial.step_size, 1e6), state.step_size)
    streak = tf.where(accepted, state.streak + 1, tf.zeros_like(state.streak))
    return Momentum(step.weights, state.weights, step.value, step_size, streak), step


def barzilai_borwein(
    weights: Weights,
    previous_weights: Weights,
    gradients: Weights,
    previous_gradients: Weights,
    fallback: tf.Tensor,
) -> tf.Tensor:
    """The inverse of the curvature along the last step, or `fallback` where it is not positive."""
    change = _subtract(weights, previous_weights)
    curvature = _dot(change, _subtract(gradients, previous_gradients))
    estimate = tf.clip_by_value(tf.math.divide_no_nan(_dot(change, change), curvature), 1e-10, 1e4)
    return tf.where(curvature > 0, estimate, fallback)


def _backtrack(
    objective: Objective,
    origin: Weights,
    gradients: Weights,
    first_step: tf.Tensor,
    criterion: Callable[[Weights, tf.Tensor, tf.Tensor], tf.Tensor],
    search: LineSearch,
) -> Step:
    """Steps (7) to (9) with a shrinking step size, until a trial meets `criterion`."""

    def attempt(
        count: tf.Tensor, _met: tf.Tensor, size: tf.Tensor, _trial: Weights, _smooth: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, Weights, tf.Tensor]:
        size = tf.where(count > 0, size * search.shrink, size)
        trial = []
        for weight, gradient, penalty in zip(origin, gradients, objective.penalties, strict=True):
            moved = weight - size * gradient
            trial.append(moved if penalty is None else penalty.prox(moved, size))
        smooth = objective.smooth(trial)
        return count + 1, criterion(trial, smooth, size), size, trial, smooth

    _, met, size, trial, smooth = tf.while_loop(
        lambda count, met, *_: ~met & (count < search.max_trials),
        attempt,
        (0, False, first_step, origin, tf.zeros_like(first_step)),
    )
    residual = tf.reduce_max([tf.reduce_max(tf.abs(c)) for c in _subtract(trial, origin)]) / size
    return Step(trial, smooth + objective.penalty(trial), size, residual, met, met)


def _accept_if(accepted: tf.Tensor, trial: Step, weights: Weights, value: tf.Tensor) -> Step:
    kept = [tf.where(accepted, new, old) for new, old in zip(trial.weights, weights, strict=True)]
    return trial._replace(
        weights=kept, value=tf.where(accepted, trial.value, value), accepted=accepted
    )


def _rounding(value: tf.Tensor) -> tf.Tensor:
    """Slack for rounding, without which noise would shrink the step to nothing near a minimum."""
    return (1e-15 if value.dtype == tf.float64 else 5e-7) * tf.abs(value)


def _subtract(left: Weights, right: Weights) -> Weights:
    return [a - b for a, b in zip(left, right, strict=True)]


def _dot(left: Weights, right: Weights) -> tf.Tensor:
    return tf.add_n([tf.reduce_sum(a * b) for a, b in zip(left, right, strict=True)])
