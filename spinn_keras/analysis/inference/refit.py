"""An additive model of one output on the listed features, with none of the lasso's shrinkage.

Markers that chance alone could have listed were picked for fitting the noise. Left free, they would
take it up, along with some of the real effects. So they get a ridge, as do the bends, and each
feature's own ridge is taken off when its effect is read. The variances count what a ridge may hide.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from spinn_keras.analysis.inference.likelihood import Likelihood
from spinn_keras.analysis.inference.selection import Z

# The variance of a free coefficient. It only keeps a fit finite where a feature parts two classes.
_FREE = 100.0
# In all, doubtful markers get about this share of the rows' degrees of freedom...
_DOUBTFUL_SHARE = 0.15
# ...and each at most this many times the variance of its own estimate.
_MOST_DOUBT = 4.0
_ROUNDS = 3
# A bend with this squared z-score hints that a feature is curved. All its bends are then loosened.
# To wait for proof would leave the intervals of an S or a step short of the truth.
_TELLING_BEND = 4.0


class Place(NamedTuple):
    """A feature's columns of the design: `all`, and the `main` ones. The rest are its bends.

    `bar` is the z-score that chance alone may have given it, and 0 for a kept covariate.
    """

    all: np.ndarray
    main: np.ndarray
    bar: float = 0.0
    bend_shares: np.ndarray | float = 0.0


class Design(NamedTuple):
    """What the rows can tell.

    Attributes:
        units: The number of each row's independent unit.
        n_informative: The rows, or fewer where few have the event or the rarer class.
        n_between: About how many features vary only between units.
        least_dispersion: 1 for a likelihood, and next to 0 for a squared error.
    """

    places: Sequence[Place]
    units: np.ndarray
    n_informative: float
    n_between: float
    least_dispersion: float


class Estimate(NamedTuple):
    """Of some contrasts. `errors` are such that ± 1.96 of them make a 95% interval."""

    values: np.ndarray
    errors: np.ndarray
    is_finite: bool


class Refit:
    """The first column of the design is the constant."""

    def __init__(self, likelihood: Likelihood, design: Design) -> None:
        self.likelihood, self._design = likelihood, design
        n_columns = likelihood.design.shape[1]
        self._main = np.concatenate([place.main for place in design.places])
        self._is_firm = np.array([not place.bar for place in design.places])
        self._sizes = np.zeros(len(design.places))
        self._seen_bends = np.zeros(n_columns)
        self._spent = 1.0
        only_the_constant = np.where(np.arange(n_columns) > 0, 1e9, 1 / _FREE)
        self.coefficients = likelihood.minimiser(np.zeros(n_columns), only_the_constant)
        self._measure()
        for _ in range(_ROUNDS):
            self._precisions = 1 / self._variances()
            ridges = self._precisions * self._dispersion
            self.coefficients = likelihood.minimiser(self.coefficients, ridges)
            self._measure()
            self._covariance = np.linalg.inv(self._information + np.diag(self._precisions))
            self._judge()

    def estimate(self, place: Place, contrasts: np.ndarray) -> Estimate:
        """Of `contrasts @ coefficients[place.all]`, with the ridge taken off the main ones."""
        own, covariance = place.main, self._covariance
        removed = np.diag(self._precisions[own] - 1 / _FREE)
        gain = np.linalg.solve(np.eye(len(own)) - removed @ covariance[np.ix_(own, own)], removed)
        rows = contrasts @ covariance[place.all]
        rows += rows[:, own] @ gain @ covariance[own]
        values = contrasts @ self.coefficients[place.all]
        values += rows[:, own] @ removed @ self.coefficients[own]

        precisions = self._precisions.copy()
        precisions[own] = 1 / _FREE
        modelled = np.sum(rows[:, place.all] * contrasts, axis=1)
        robust = np.square(rows @ self._influences.T).sum(axis=1) + rows**2 @ precisions
        freedom = max(len(self._influences) - 1 - self._design.n_between, 1)
        errors = np.sqrt(np.maximum(modelled, robust * (stdtrit(freedom, 0.975) / Z) ** 2))

        # What the weak ridge on free coefficients does to it must be next to nothing.
        free = np.flatnonzero(precisions == 1 / _FREE)
        moved = np.square(rows[:, free] @ self.coefficients[free] / _FREE)
        held = np.square(rows[:, free]).sum(axis=1) / _FREE
        return Estimate(values, errors, bool(np.all(moved + held <= 0.05 * modelled + 1e-20)))

    def score(self, place: Place) -> float:
        """The z-score of the feature's line, or of the label that stands out most."""
        lines = np.eye(len(place.main), len(place.all))
        lines -= lines.mean(axis=0) * (len(lines) > 1)
        values, errors, _ = self.estimate(place, lines)
        return float(np.max(np.abs(values) / errors))

    def _measure(self) -> None:
        """The information and each unit's influence, both over the dispersion."""
        design, main = self._design, self._main
        hessian = self.likelihood.hessian(self.coefficients)
        influences = self.likelihood.influences(self.coefficients, design.units)
        n_rows, n_units = len(design.units), len(influences)
        influences *= np.sqrt(
            max(
                n_rows / max(n_rows - self._spent, n_rows / 3),
                n_units / max(n_units - 1 - design.n_between, 1),
            )
        )
        spread = np.square(influences[:, main]).sum() / hessian[main, main].sum()
        self._dispersion = max(spread, design.least_dispersion)
        self._information = hessian / self._dispersion
        self._influences = influences / self._dispersion

    def _variances(self) -> np.ndarray:
        design, variances = self._design, np.full(len(self.coefficients), _FREE)
        n_doubtful = max(np.sum(~self._is_firm), 1)
        doubt = min(_MOST_DOUBT, _DOUBTFUL_SHARE * design.n_informative / n_doubtful)
        for place, is_firm, size in zip(design.places, self._is_firm, self._sizes, strict=True):
            bends = place.all[len(place.main) :]
            # The first bend only undoes a skew, which says nothing of the others.
            seen = self._seen_bends[bends].clip(self._seen_bends[bends[1:]].max(initial=1e-12))
            variances[bends] = np.maximum(size * place.bend_shares, seen).clip(max=_FREE / 2)
            if not is_firm:
                variances[place.main] = doubt / self._information[place.main, place.main].sum()
        return variances.clip(max=_FREE)

    def _judge(self) -> None:
        """Notes which markers pass their bar, and how large each feature and each bend looks."""
        left = (1 - self._precisions * np.diag(self._covariance)).clip(1e-12)
        self._spent, design = left.sum(), self.likelihood.design
        for number, place in enumerate(self._design.places):
            score = self.score(place)
            self._is_firm[number] |= score > place.bar
            self._sizes[number] = np.var(design[:, place.all] @ self.coefficients[place.all])
            if not self._is_firm[number]:
                self._spent += left[place.main].sum() * score**2
        # A bend's own estimate and variance, from the slope of the loss that its ridge leaves.
        slopes = self.likelihood.gradient(self.coefficients) / self._dispersion
        own = np.diag(self._information) + 1e-12
        unshrunk = self.coefficients - slopes / own
        self._seen_bends = unshrunk**2 - _TELLING_BEND / own
