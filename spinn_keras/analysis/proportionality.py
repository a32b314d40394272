"""Whether the leading features' hazard ratios stay the same over time.

It is Grambsch and Therneau's score test, for a trend in the size of a feature's effect over the
ranks of the event times. The effect has the shape that the model gave it, and its size is refitted,
so neither a curve nor shrinkage passes for a trend.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from spinn_keras._utils.types import PerRow
from spinn_keras.analysis.effect_table import listed_features
from spinn_keras.analysis.effects import Effects
from spinn_keras.analysis.inference.likelihood import Likelihood
from spinn_keras.families import Family
from spinn_keras.families.outcomes import Outcomes

COLUMNS = ["feature", "output", "trend", "z", "p_value", "is_violated"]
# Of the markers, and of the kept covariates.
_LEADING = 6
# The ranks of the times are taken in periods with equally many events.
_MOST_PERIODS, _EVENTS_A_PERIOD = 8, 5
_EVENTS_A_FEATURE = 5
_GRID_SHARES = np.linspace(0, 1, 21)
_MOST_UNITS, _FEWEST_UNITS = 400, 10
_RIDGE, _LEVEL = 0.01, 0.05


def proportionality(effects: Effects, outcomes: Outcomes, groups: PerRow | None) -> pd.DataFrame:
    """A row for each feature and cause that has enough events. `effects` holds the training rows.

    `is_violated` allows for the number of tests, by Bonferroni's rule.
    """
    estimator, used = effects.estimator, np.flatnonzero(outcomes.fit_weights)
    family, listed = estimator.family, pd.Series(listed_features(effects), dtype=object)
    units = pd.factorize(used if groups is None else np.ravel(groups)[used])[0] % _MOST_UNITS
    if not family.is_censored or listed.empty or units.max() + 1 < _FEWEST_UNITS:
        return pd.DataFrame(columns=COLUMNS)
    names = listed.groupby(listed.isin(estimator.kept_features_)).head(_LEADING).to_numpy()
    parts = np.stack([_contribution(effects, name)[used] for name in names], axis=2)
    totals, rows = effects.predict(effects.values)[used], []
    for output, cause in enumerate(estimator.output_names_):
        own = outcomes._replace(y=family.of_output(outcomes.y, output, cause)).take(used)
        varied = np.flatnonzero(np.ptp(parts[:, output], axis=0) > 1e-9)
        tested = varied[: int(own.y[:, 1].sum()) // _EVENTS_A_FEATURE]
        design = _design(parts[:, output, tested], totals[:, output])
        scores = _trend_scores(family, own, design, units) if len(tested) else ()
        rows += [(name, cause, z) for name, z in zip(names[tested], scores, strict=False)]
    table = pd.DataFrame(rows, columns=["feature", "output", "z"]).astype({"z": float}).dropna()
    table["trend"] = np.where(table["z"] > 0, "stronger", "weaker")
    table["p_value"] = 2 * ndtr(-table["z"].abs())
    table["is_violated"] = table["p_value"] * len(table) < _LEVEL
    return table[COLUMNS].reset_index(drop=True)


def _contribution(effects: Effects, name: str) -> np.ndarray:
    """For each row and output, the partial dependence at the row's value."""
    column, seen = effects.column(name), effects.seen(name)
    is_label = name in effects.estimator.categories_
    grid = np.unique(seen if is_label else np.quantile(seen, _GRID_SHARES))
    *curve, of_a_gap = effects.on_effect_scale(name, np.append(grid, np.nan))
    values = np.column_stack([np.interp(column, grid, own) for own in np.transpose(curve)])
    return np.where(np.isnan(column)[:, None], of_a_gap, values)


def _design(parts: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The standardised `parts`, and then what else the model has, if anything."""
    rest = total - parts.sum(axis=1)
    design = np.column_stack([parts, rest]) if rest.std() > 0.01 * total.std() else parts
    return (design - design.mean(axis=0)) / design.std(axis=0)


def _trend_scores(
    family: Family, outcomes: Outcomes, design: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """The z-score of each column times the rank of the time. There are none with one period."""
    times, events, n_columns = outcomes.y[:, 0], outcomes.y[:, 1], design.shape[1]
    failures = np.sort(times[events > 0])
    ranks = np.mean([failures.searchsorted(times), failures.searchsorted(times, "right")], axis=0)
    periods = ranks * min(_MOST_PERIODS, len(failures) // _EVENTS_A_PERIOD) // len(failures)
    if len(distinct := np.unique(periods[events > 0])) < 2:
        return np.empty(0)
    ridges = np.full(n_columns, _RIDGE)
    at = Likelihood(family, outcomes, design).minimiser(np.zeros(n_columns), ridges)

    # The loss is a sum over the events, so a period's part is that with its events alone.
    slopes, information = np.zeros(2 * n_columns), np.diag(np.tile(ridges, 2))
    influences = np.zeros((units.max() + 1, 2 * n_columns))
    for period in distinct:
        y = outcomes.y.copy()
        y[:, 1] = (is_own := (events > 0) & (periods == period))
        part = Likelihood(family, outcomes._replace(y=y), design)
        powers = np.array([1, ranks[is_own].mean() / len(failures) - 0.5])
        slopes += np.kron(powers, part.gradient(at))
        information += np.kron(np.outer(powers, powers), part.hessian(at))
        influences += np.kron(powers, part.influences(at, units))

    # Each trend, freed of what the sizes can take up.
    sizes, mixed = np.hsplit(information[:n_columns], 2)
    freed = np.vstack([-np.linalg.solve(sizes, mixed), np.eye(n_columns)])
    modelled = np.sum(freed * (information @ freed), axis=0)
    robust = np.square(influences @ freed).sum(axis=0)
    return -slopes @ freed / np.sqrt(np.maximum(modelled, robust)) * np.where(at < 0, -1, 1)
