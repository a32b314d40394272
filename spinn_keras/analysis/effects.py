"""The numbers behind the dependence plots: mean predictions with some features held fixed."""

from collections.abc import Callable, Hashable, Sequence
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spinn_keras._utils.types import Features
from spinn_keras.analysis import fitted
from spinn_keras.analysis.inference.estimates import Estimates
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.core.curves import pooled

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator
_MOST_ROWS, _GRID, _MOST_CATEGORIES = 200, 30, 12
# A large model is averaged over fewer rows: about this many products for each point of a plot.
_WORK, _FEWEST_ROWS = 20_000_000, 8
# Every pair is tried, so each gets a coarser look.
_TOP, _PAIR_ROWS, _PAIR_GRID = 6, 24, 8
# A table of all effects averages over about this many rows in all.
_TABLE_ROWS = 1200


class Effects:
    """A fitted estimator's selected columns of `X`. The plots take it in place of `X`, read once.

    Attributes:
        values: The selected columns, with categories as codes and NaN for gaps.
        rows: A fixed sample of them to average over.
        estimates: If `analyse` made them, they give the curves their bands.
        case: The class or the cause that the curves show, where one is of interest.
    """

    def __init__(self, estimator: "Estimator", X: Features) -> None:
        self.estimator, self.measures = estimator, MEASURES[estimator.task_]
        self.names = list(estimator.get_feature_names_out())
        self.ranked = list(fitted.ranking(estimator).index)
        self.values = estimator.selected_values(X)
        parts = estimator.predictor_.parts
        work = sum(p.weights[0].size + (p.curves.rises.size * 20 if p.curves else 0) for p in parts)
        count = np.clip(_WORK // max(work, 1), _FEWEST_ROWS, _MOST_ROWS)
        self.rows = self.values[np.random.default_rng(0).permutation(len(self.values))[:count]]
        self.predict = estimator.predictor_.on_selected
        self.estimates: Estimates | None = None
        self.case: Hashable = None
        self._interactions: dict[int, pd.Series] = {}

    @classmethod
    def of(cls, estimator: "Estimator", X: "Features | Effects") -> "Effects":
        return X if isinstance(X, cls) else cls(estimator, X)

    def name(self, feature: str | int) -> str:
        """The name of a selected feature, from that name or its position in `X`."""
        by_position = dict(zip(self.estimator.get_support(indices=True), self.names, strict=True))
        name = by_position.get(feature, feature)
        if name not in self.names:
            raise ValueError(
                f"The model does not use the feature {feature!r}, so nothing depends on it. "
                f"Its top features are {self.ranked[:5]}."
            )
        return name

    def axis_name(self, name: str) -> str:
        return f"{name} ({scale})" if (scale := fitted.scale_of(self.estimator, name)) else name

    def column(self, name: str) -> np.ndarray:
        return self.values[:, self.names.index(name)]

    def seen(self, name: str) -> np.ndarray:
        """The feature's values, without gaps."""
        column = self.column(name)
        return column[~np.isnan(column)]

    def grid(self, name: str, most_categories: int = _MOST_CATEGORIES) -> np.ndarray:
        """The commonest categories, a few distinct values, or the 5th to the 95th percentile."""
        seen = self._shown(name)
        if not len(seen):
            raise ValueError(f"The feature {name!r} has no values in X.")
        distinct, counts = np.unique(seen, return_counts=True)
        if name in self.estimator.categories_:
            return np.sort(distinct[np.argsort(-counts, kind="stable")[:most_categories]])
        if len(distinct) <= _GRID:
            return distinct
        low, high = np.percentile(seen, [5, 95])
        if low == high:
            low, high = distinct[[0, -1]]
        return np.linspace(low, high, _GRID)

    def typical(self, name: str, shares: np.ndarray) -> np.ndarray:
        """Quantiles that are valid codes of categories too."""
        return np.quantile(self._shown(name), shares, method="inverted_cdf")

    def mean(self, names: Sequence[str], grids: Sequence[np.ndarray]) -> np.ndarray:
        """The partial dependence, with an axis for each grid and a last one for the outputs."""
        return self._mean(names, grids, self.rows, self.predict)

    def on_effect_scale(self, name: str, grid: np.ndarray) -> np.ndarray:
        """`mean`, taken on the scale where a difference is an effect, or the log of one."""
        forward = self.measures.effect_link.forward
        rows = self.rows[: max(_TABLE_ROWS // len(self.names), _FEWEST_ROWS)]
        return self._mean([name], [grid], rows, lambda table: forward(self.predict(table)))

    def spread(self) -> np.ndarray:
        """The standard deviation of each output over the rows."""
        deviations = self.predict(self.rows).std(axis=0)
        return np.where(deviations > 0, deviations, 1)

    def interaction(self, pair: Sequence[str]) -> np.ndarray:
        """For each output, the variance of what two separate effects leave unexplained."""
        shares = (np.arange(_PAIR_GRID) + 0.5) / _PAIR_GRID
        grids = [self.typical(name, shares) for name in pair]
        joint = self._mean(pair, grids, self.rows[:_PAIR_ROWS], self.scores)
        joint = joint - joint.mean(axis=0)
        return np.square(joint - joint.mean(axis=1, keepdims=True)).mean(axis=(0, 1))

    def interactions(self, top: int = _TOP) -> pd.Series:
        if top not in self._interactions:
            self._interactions[top] = self._rank_pairs(top)
        return self._interactions[top]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Outputs on the scale where effects add: probabilities bend even in a linear model."""
        return self.estimator.family.link.forward(self.predict(rows))

    def _shown(self, name: str) -> np.ndarray:
        """`seen`, with no value that is one row's own, unless that would leave a constant."""
        seen = self.seen(name)
        if name in self.estimator.categories_ or len(np.unique(means := pooled(seen))) < 2:
            return seen
        return means

    def _mean(
        self,
        names: Sequence[str],
        grids: Sequence[np.ndarray],
        rows: np.ndarray,
        predict: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        points = np.array(list(product(*grids)))
        table = np.tile(rows, (len(points), 1))
        table[:, [self.names.index(name) for name in names]] = points.repeat(len(rows), axis=0)
        return predict(table).reshape(*map(len, grids), len(rows), -1).mean(axis=-2)

    def _rank_pairs(self, top: int) -> pd.Series:
        pairs = list(combinations([n for n in self.ranked[:top] if len(self.seen(n))], 2))
        if not pairs:
            return pd.Series(dtype=float)
        variances = self.scores(self.rows).var(axis=0)
        if self.measures.outputs_share_a_unit:
            variances = variances.mean(keepdims=True)
        variances = np.where(variances > 0, variances, np.inf)
        # Rounded, so that with no interaction the top pair leads, and not one by rounding error.
        shares = [np.mean(self.interaction(pair) / variances).round(14) for pair in pairs]
        ranked = pd.Series(shares, index=pd.MultiIndex.from_tuples(pairs))
        return ranked.sort_values(ascending=False, kind="stable")


def interactions(estimator: "Estimator", X: "Features | Effects", top: int = _TOP) -> pd.Series:
    """The strength of interaction of each pair of the `top` features, the strongest first.

    It is Friedman's H², on a grid of quantiles, but as a share of the variance of the whole
    prediction: as a share of the pair's own, it is largest for pairs that hardly matter.
    It is measured on the scale of the link: the log odds of classes, or the log rate of counts.
    """
    return Effects.of(estimator, X).interactions(top)


def strongest_pair(estimator: "Estimator", X: "Features | Effects") -> tuple[str, str] | None:
    """The names of the pair that leads `interactions`. `None` with fewer than two features."""
    return next(iter(interactions(estimator, X).index), None)
