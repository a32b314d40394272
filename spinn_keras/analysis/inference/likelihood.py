"""A family's loss as a function of coefficients, with the derivatives that intervals need.

They are differences of the loss's own gradient, so a family brings no further code, and strata,
ties and exposures count as they do in the fit.
"""

import numpy as np

from spinn_keras.core.matrices import blocks
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes

_STEP = 1e-6
_MOST_STEPS, _SETTLED = 30, 1e-3


class Likelihood:
    """Of one output, which is `design @ coefficients`, summed over the rows.

    Attributes:
        mean, scale: `output · scale + mean` is in the user's units.
    """

    def __init__(self, family: Family, outcomes: Outcomes, design: np.ndarray) -> None:
        targets, variant = family.encode(outcomes)
        targets, mean, scale = variant.scaled(targets, outcomes.fit_weights)
        self.design, self._targets, self._kind = design, targets[None], variant.loss
        self.mean, self.scale = float(np.squeeze(mean)), float(np.squeeze(scale))
        weights = outcomes.fit_weights
        self._weights = weights / weights[weights > 0].mean()

    def minimiser(self, start: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """By Newton's method, under the penalty `ridges · coefficients² / 2`."""

        def objective(at: np.ndarray) -> float:
            loss = self._kind(self._targets, self._weights[None])
            return float(loss.value((self.design @ at)[None, None])[0] + ridges @ at**2 / 2)

        for _ in range(_MOST_STEPS):
            slope, level = self.gradient(start) + ridges * start, objective(start)
            step = np.linalg.solve(self.hessian(start) + np.diag(ridges), slope)
            sizes = (0.5**power for power in range(_MOST_STEPS))
            size = next((each for each in sizes if objective(start - each * step) <= level), 0)
            start = start - size * step
            if slope @ step < _SETTLED:
                break
        return start

    def gradient(self, coefficients: np.ndarray) -> np.ndarray:
        return self._gradients((self.design @ coefficients)[None], self._weights[None])[0]

    def hessian(self, coefficients: np.ndarray) -> np.ndarray:
        outputs, columns = self.design @ coefficients, self.design.T
        moved = [
            self._gradients(outputs + _STEP * columns[block], self._weights[None])
            for block in blocks(*columns.shape)
        ]
        changes = (np.vstack(moved) - self.gradient(coefficients)) / _STEP
        return (changes + changes.T) / 2

    def influences(self, coefficients: np.ndarray, units: np.ndarray) -> np.ndarray:
        """What the rows of each unit, which are numbered from 0, add to the gradient."""
        outputs, numbers = self.design @ coefficients, np.arange(units.max() + 1)
        nudges = (_STEP * (units == numbers[own, None]) for own in blocks(len(numbers), len(units)))
        moved = [self._gradients(outputs[None], self._weights * (1 + each)) for each in nudges]
        changes = (np.vstack(moved) - self.gradient(coefficients)) / _STEP
        return changes - changes.mean(axis=0)

    def _gradients(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        outputs, weights = np.broadcast_arrays(outputs, weights)
        targets = np.broadcast_to(self._targets, (len(outputs), *self._targets.shape[1:]))
        return self._kind(targets, weights).gradient(outputs[:, None])[:, 0] @ self.design
