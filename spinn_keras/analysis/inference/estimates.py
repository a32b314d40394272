"""The estimate and the interval of any contrast of a listed feature, or the reason for none."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from spinn_keras.analysis.inference import selection
from spinn_keras.analysis.inference.likelihood import Likelihood
from spinn_keras.analysis.inference.refit import Design, Place, Refit
from spinn_keras.analysis.inference.terms import Terms
from spinn_keras.analysis.measures import MEASURES
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes

# More units than this are pooled, which costs their variance little.
_MOST_UNITS, _FEWEST_UNITS = 400, 3
_AVERAGED_SHARES = (np.arange(500) + 0.5) / 500

TOO_LONG = "the list is too long for the rows or the events"
TOO_FEW_GROUPS = "the groups of rows are too few"
UNBOUNDED = "a feature parts the outcomes perfectly or is a copy of others"


class Interval(NamedTuple):
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Listed(NamedTuple):
    """The `terms` of a model's features. Those not `kept` were picked from `n_candidates`."""

    terms: Mapping[str, Terms]
    kept: Collection[str]
    n_candidates: int


class Estimates:
    """For each of `outputs`, by position and name. A class is set against the rest."""

    def __init__(
        self,
        listed: Listed,
        family: Family,
        outputs: Mapping[int, Hashable],
        outcomes: Outcomes,
        groups: np.ndarray | None,
    ) -> None:
        measures = MEASURES[family.task]
        self._link = measures.effect_link
        self._terms, self._has_level = listed.terms, not family.couples_rows
        used = np.flatnonzero(outcomes.fit_weights)
        units = self._units = pd.factorize(used if groups is None else np.ravel(groups)[used])[0]
        blocks = [terms.at(terms.column[used]) for terms in listed.terms.values()]
        matrix = np.hstack([np.ones((len(used), 1)), *blocks])
        self._places = dict(zip(listed.terms, _places(listed, blocks), strict=True))
        n_between = sum(_between_units(block[:, 0], units) for block in blocks)
        n_terms = sum(max(terms.n_main - 1, 1) for terms in listed.terms.values())

        self._refits: dict[int, Refit | str] = {}
        for output, name in outputs.items() if blocks else ():
            own = outcomes._replace(y=family.of_output(outcomes.y, output, name)).take(used)
            n_informative = _n_informative(family, own)
            if max(2 * n_terms, _FEWEST_UNITS) > n_informative:
                self._refits[output] = TOO_LONG
            elif units.max() + 1 < max(_FEWEST_UNITS, 2 * n_between):
                self._refits[output] = TOO_FEW_GROUPS
            else:
                least = 1 if measures.effects_are_ratios else 1e-12
                places, pooled = list(self._places.values()), units % _MOST_UNITS
                design = Design(places, pooled, n_informative, n_between, least)
                self._refits[output] = Refit(Likelihood(family, own, matrix), design)

    def change(self, name: str, ends: np.ndarray, output: int) -> Interval | str:
        """Of the output, on the scale of the link, as the feature goes between its two `ends`."""
        return self._interval(name, np.diff(self._terms[name].at(ends), axis=0), output)

    def curve(self, name: str, grid: np.ndarray, output: int) -> Interval | None:
        """Of the mean prediction, with the feature held at each value of `grid`."""
        if name not in self._terms or not isinstance(refit := self._refits.get(output), Refit):
            return None
        likelihood, others = refit.likelihood, refit.coefficients.copy()
        others[self._places[name].all] = 0
        rest = likelihood.design @ others * likelihood.scale + likelihood.mean
        level, constant = 0.0, np.zeros(1, np.intp)
        if self._has_level:
            error = refit.estimate(Place(constant, constant), np.ones((1, 1))).errors[0]
            # The rows that it is averaged over are a sample too.
            sampling = np.linalg.norm(np.bincount(self._units, rest - rest.mean())) / len(rest)
            level = np.hypot(error, sampling / likelihood.scale)
        found = self._interval(name, self._terms[name].at(grid), output, level)
        if isinstance(found, str):
            return None
        rest = np.quantile(rest, _AVERAGED_SHARES, method="inverted_cdf")
        return Interval(*(self._link.inverse(rest + each[:, None]).mean(axis=1) for each in found))

    def _interval(
        self, name: str, contrasts: np.ndarray, output: int, level: float = 0.0
    ) -> Interval | str:
        """`level` is the standard error of what the contrasts are added to."""
        refit, place = self._refits[output], self._places[name]
        if isinstance(refit, str):
            return refit
        values, errors, is_finite = refit.estimate(place, contrasts)
        if not is_finite:
            return UNBOUNDED
        # Only the limit toward no effect allows for the luck that got the feature listed.
        inward = errors * selection.luck(refit.score(place), place.bar)
        margins = selection.Z * np.hypot(errors, level)
        low = values - margins - inward * (values > 0)
        high = values + margins + inward * (values < 0)
        return Interval(*(refit.likelihood.scale * each for each in (values, low, high)))


def _places(listed: Listed, blocks: Sequence[np.ndarray]) -> list[Place]:
    edges, places = np.cumsum([1, *(block.shape[1] for block in blocks)]), []
    for (name, terms), first, last in zip(listed.terms.items(), edges, edges[1:], strict=False):
        # Of a category, any label may be the one that stands out.
        n_tried = listed.n_candidates * max(terms.n_main - 1, 1)
        bar = 0.0 if name in listed.kept else selection.bar_among(n_tried)
        main = first + np.arange(terms.n_main)
        places.append(Place(np.arange(first, last), main, bar, terms.bend_shares))
    return places


def _between_units(column: np.ndarray, units: np.ndarray) -> float:
    """About 1 for a column that is constant within units of several rows, and else about 0."""
    n_within = len(units) - units.max() - 1
    if n_within < units.max() or not column.var():
        return 0.0
    within = column - pd.Series(column).groupby(units).transform("mean").to_numpy()
    return float(max(1 - within @ within / n_within / column.var(), 0) ** 2)


def _n_informative(family: Family, outcomes: Outcomes) -> int:
    n_rows = len(outcomes.y)
    if (labels := family.fold_labels(outcomes.y)) is None:
        return n_rows
    n_events = int(np.count_nonzero(labels))
    return min(n_rows, 2 * n_events, n_rows if family.is_censored else 2 * (n_rows - n_events))
