"""Accelerated proximal gradient steps on a batch, at one gradient a step."""

from typing import NamedTuple

import numpy as np

from spinn_keras.solver.objective import Objective

# The objective is computed only once in this many steps. Under momentum single steps are uneven.
WINDOW = 10
# A step size follows the curvature, but by no more than these factors at a time.
_FASTEST_FALL, _FASTEST_RISE = 0.6, 1.1


class Descent(NamedTuple):
    """Where a descent ended. `step_sizes` are those that suit the next one."""

    point: np.ndarray
    values: np.ndarray
    step_sizes: np.ndarray
    n_steps: int
    converged: bool


class _Momentum:
    """FISTA, restarted where a step turns back, with Barzilai and Borwein's shorter step size."""

    def __init__(self, objective: Objective, step_sizes: np.ndarray) -> None:
        self._objective, self.step_sizes = objective, step_sizes
        self.point = self._ahead = objective.start
        self._streaks = np.zeros_like(step_sizes)
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def step(self) -> None:
        ahead, sizes = self._ahead, self.step_sizes
        gradient = self._objective.gradient(ahead)
        if self._last is not None:
            moved, turned = ahead - self._last[0], gradient - self._last[1]
            fitting = _dots(turned, moved) / _dots(turned, turned)
            bounded = np.minimum(np.maximum(fitting, _FASTEST_FALL * sizes), _FASTEST_RISE * sizes)
            sizes = self.step_sizes = np.where(fitting > 0, bounded, sizes)
        point = self._objective.prox(ahead - sizes * gradient, sizes)
        change = point - self.point
        self._streaks = (self._streaks + 1) * (_dots(ahead - point, change) <= 0)
        self._last, self.point = (ahead, gradient), point
        self._ahead = point + self._streaks / (self._streaks + 3) * change

    def go_back(self, members: np.ndarray, earlier: np.ndarray) -> None:
        """Returns `members` to `earlier`, with no momentum and shorter steps."""
        back = members[:, None]
        self.point = np.where(back, earlier, self.point)
        self._ahead = np.where(back, earlier, self._ahead)
        self.step_sizes = np.where(back, self.step_sizes / 4, self.step_sizes)
        self._streaks[members], self._last = 0, None


# An overflow gives a value that is not lower, and its window is taken back.
@np.errstate(all="ignore")
def descend(objective: Objective, step_sizes: np.ndarray, tol: float, max_steps: int) -> Descent:
    """Steps until a window changes the batch's objective by less than the share `tol`.

    A window that would raise a member's objective is taken back, so that it never rises.
    """
    momentum = _Momentum(objective, step_sizes[:, None])
    point, values = objective.start, objective.value(objective.start)
    n_steps, converged = 0, False
    while n_steps < max_steps and not converged:
        for _ in range(count := min(WINDOW, max_steps - n_steps)):
            momentum.step()
        n_steps += count
        reached = objective.value(momentum.point)
        is_lower, changes = reached <= values, np.abs(values - reached)
        # Near a minimum, rounding takes windows back and the step size dwindles for nothing.
        step_sizes = np.where(
            is_lower & (changes > 1e-5 * values), momentum.step_sizes[:, 0], step_sizes
        )
        if not is_lower.all():
            momentum.go_back(~is_lower, point)
        point, reweighting = momentum.point, objective.reweight(momentum.point)
        values = np.where(is_lower, reached, values) + reweighting
        change = np.mean(changes + np.abs(reweighting))
        converged = bool(count == WINDOW and change <= tol * values.mean() + 1e-9)
    return Descent(point, values, step_sizes, n_steps, converged)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, None] @ right[..., None])[:, 0]
