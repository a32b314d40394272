"""The estimator for counts."""

from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils import Tags

from spinn_keras._utils.types import Features, PerRow
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.families.counts import EXPOSURE, Counts
from spinn_keras.fitting.data import Data


class SpinnPoisson(RegressorMixin, SpinnEstimator):
    """A Poisson regression whose log rate f is a sparse-input network.

    `expected count = exposure · exp(f(x))`

    It tunes itself on the cross-validated deviance. `Settings` lists the arguments, and
    `FittedAttributes` the fitted attributes.

    Example:
        >>> fit = SpinnPoisson(random_state=0).fit(X, visits, exposure=years)
        >>> fit.predict(X_new), fit.predict(X_new, exposure=years_new)
    """

    task_, loss_name_ = Counts.task, Counts.loss_name
    __metadata_request__fit = __metadata_request__score = {"exposure": True}  # noqa: RUF012

    def fit(
        self,
        X: Features,
        y: PerRow,
        sample_weight: PerRow | None = None,
        groups: PerRow | None = None,
        *,
        exposure: PerRow | None = None,
    ) -> Self:
        """As `Estimator.fit`. `exposure` is the time or size behind each count."""
        return self._fit(Data(X, y, sample_weight, groups, exposure))

    def predict(self, X: Features, exposure: PerRow | None = None) -> np.ndarray:
        """The expected counts. With no `exposure` they are rates: those at an exposure of 1."""
        rates, exposure = self._outputs(X)[:, 0], self._side_for(X, exposure)
        return rates if exposure is None else rates * EXPOSURE.checked(exposure, len(rates))

    def score(
        self,
        X: Features,
        y: PerRow,
        sample_weight: PerRow | None = None,
        *,
        exposure: PerRow | None = None,
    ) -> float:
        """D²: the share that it explains of the deviance of one rate for all these rows.

        It is NaN if that one rate leaves nothing to explain, as when every count is 0.
        """
        outputs, (counts, weights, sizes, _) = self._scored(
            Data(X, y, sample_weight, side=exposure)
        )
        sizes = np.ones(len(counts)) if sizes is None else sizes
        rates = np.ravel(counts) / sizes
        if not np.ptp(rates[weights > 0]):
            return np.nan
        return d2_tweedie_score(rates, outputs[:, 0], sample_weight=weights * sizes, power=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
