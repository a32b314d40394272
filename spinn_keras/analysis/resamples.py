"""How much a model's effects vary over bootstrap resamples of its rows.

A whole fit takes seconds, so each resample refits only an adjustment to it: a line, and where the
rows allow a parabola, in each selected feature, by one Newton step under a ridge. The list of
features stays as it is.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from spinn_keras.analysis.measures import MEASURES
from spinn_keras.families.outcomes import Outcomes

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator

N_RESAMPLES = 400
# A parabola is tried only with this many rows for each of its terms.
_ROWS_A_TERM = 4


class Resamples:
    """For the `outputs` of a fit, and the `columns` of some features in rows with the `outcomes`.

    `unseen` are predictions of those rows by fits that did not see them: a fit's own residuals
    are too small.
    """

    def __init__(
        self,
        estimator: "Estimator",
        columns: Mapping[str, np.ndarray],
        outputs: Sequence[int],
        outcomes: Outcomes,
        unseen: np.ndarray,
        groups: np.ndarray | None,
    ) -> None:
        self._columns, self._categories = columns, estimator.categories_
        measures, names, n_rows = MEASURES[estimator.task_], list(columns), len(unseen)
        self._bends = n_rows >= 2 * _ROWS_A_TERM * len(names)
        blocks = [self._terms(name, values) for name, values in columns.items()]
        edges = np.cumsum([1, *(block.shape[1] for block in blocks)])
        self._places = dict(zip(names, map(slice, edges, edges[1:]), strict=False))
        design = np.hstack([np.ones((n_rows, 1)), *blocks])

        # The fit shrinks neither the constant nor the kept covariates.
        kept = estimator.kept_features_
        is_free = np.repeat([True, *(name in kept for name in names)], np.diff(edges, prepend=0))

        owners = np.arange(n_rows) if groups is None else pd.factorize(np.ravel(groups))[0]
        count = owners.max() + 1
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), N_RESAMPLES)
        residuals, curvatures = measures.misfit(unseen, outcomes)
        scores, self._changes = measures.effect_link.forward(unseen), {}
        for output in outputs:
            curvature = np.maximum(
                curvatures[:, output], 0.02 * curvatures[:, output].mean() + 1e-9
            )
            weights = outcomes.fit_weights * curvature
            working = scores[:, output] + residuals[:, output] / curvature
            ridges = weights.sum() * np.geomspace(1e-4, 1, 9)
            used = weights > 0
            ridge = RidgeCV(ridges).fit(design[used], working[used], weights[used]).alpha_
            information = design.T * weights @ design + np.diag(np.where(is_free, ridges[0], ridge))
            gradients = np.zeros((count, edges[-1]))
            np.add.at(
                gradients, owners, design * (outcomes.fit_weights * residuals[:, output])[:, None]
            )
            self._changes[output] = np.linalg.solve(information, ((draws - 1) @ gradients).T).T

    def covers(self, name: str, output: int) -> bool:
        return name in self._places and output in self._changes

    def shifts(self, name: str, values: np.ndarray, output: int) -> np.ndarray:
        """Each resample's change to the partial dependence at `values`, on the effects' scale."""
        changes = self._changes[output]
        return changes[:, :1] + changes[:, self._places[name]] @ self._terms(name, values).T

    def _terms(self, name: str, values: np.ndarray) -> np.ndarray:
        """Centred over the rows, and 0 for a gap."""
        column = self._columns[name]
        seen = column[~np.isnan(column)]
        distinct, both = np.unique(seen), np.append(seen, values)[:, None]
        if name in self._categories:
            terms = 1.0 * (both == distinct)
            terms /= np.sqrt(terms[: len(seen)].var(axis=0).sum()) or 1
        else:
            terms = (both - seen.mean()) / (seen.std() or 1)
            if self._bends and len(distinct) > 2:
                terms = np.hstack([terms, terms.clip(-3, 3) ** 2 / 2])
        centred = terms[len(seen) :] - terms[: len(seen)].mean(axis=0)
        return np.where(np.isnan(values)[:, None], 0, centred)
