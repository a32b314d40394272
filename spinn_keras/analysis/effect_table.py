"""The table of a paper: what each feature does, in units that a reader knows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from spinn_keras.analysis import fitted
from spinn_keras.analysis.effects import Effects
from spinn_keras.analysis.inference.estimates import Estimates, Listed
from spinn_keras.analysis.inference.terms import Terms
from spinn_keras.families.outcomes import Outcomes

COLUMNS = ["feature", "role", "output", "direction", "from", "to", "scale", "measure", "effect"]
COLUMNS += ["low", "high", "nonlinear_share", "far_from_linear", "lasso_coefficient", "importance"]
COLUMNS += ["model_effect", "why_no_interval"]
# A longer table is no table, and every feature costs a pass of the model.
_MOST_MARKERS = 200
_SHAPE_SHARES = (np.arange(7) + 0.5) / 7
# A curve is far from linear if a line leaves this share of its variance.
_FAR_FROM_LINEAR = 0.2
# It has no one direction if it goes back by this share of the way that it goes.
_TURN = 0.25


def listed_features(effects: Effects) -> list[str]:
    kept = effects.estimator.kept_features_
    markers = [name for name in effects.ranked if name not in kept][:_MOST_MARKERS]
    listed = markers + [name for name in effects.ranked if name in kept]
    return [name for name in listed if len(np.unique(effects.seen(name))) > 1]


def estimates_of(
    effects: Effects, outputs: Sequence[int], outcomes: Outcomes, groups: np.ndarray | None
) -> Estimates:
    """`effects` holds the training rows, which have the `outcomes`."""
    estimator = effects.estimator
    kept, categories = estimator.kept_features_, estimator.categories_
    terms = {n: Terms(effects.column(n), n in categories) for n in listed_features(effects)}
    listed = Listed(terms, kept, estimator.n_features_in_ - len(kept))
    names = {output: estimator.output_names_[output] for output in outputs}
    return Estimates(listed, estimator.family, names, outcomes, groups)


def effect_table(
    effects: Effects, lasso: Effects, estimates: Estimates, outputs: Sequence[int]
) -> pd.DataFrame:
    estimator, measures, rows = effects.estimator, effects.measures, []
    shares, in_units = fitted.ranking(estimator), np.exp if measures.effects_are_ratios else float
    for name in listed_features(effects):
        labels = estimator.categories_.get(name)
        grid = effects.grid(name) if labels else _numeric_grid(effects, name)
        curves = effects.on_effect_scale(name, grid)
        for output in outputs:
            curve = curves[:, output]
            places = _categorical_contrast(effects, name, grid, curve) if labels else [0, 1]
            ends, in_model = grid[places], float(np.diff(curve[places])[0])
            found = estimates.change(name, ends, output)
            sizes = (in_model, np.nan, np.nan) if isinstance(found, str) else np.ravel(found)
            row: dict[str, Any] = {
                "feature": name,
                "role": "covariate" if name in estimator.kept_features_ else "marker",
                "output": estimator.output_names_[output],
                "direction": _direction(sizes[0], in_model),
                "scale": "category" if labels else fitted.scale_of(estimator, name) or "raw",
                "measure": measures.effect_name,
                "lasso_coefficient": _lasso_slope(lasso, name, ends, output, bool(labels)),
                "importance": shares[name],
                "model_effect": in_units(in_model),
                "why_no_interval": found if isinstance(found, str) else "",
            }
            row["from"], row["to"] = [labels[int(end)] for end in ends] if labels else ends
            row["effect"], row["low"], row["high"] = map(in_units, sizes)
            rows.append(row if labels else row | _shape(grid[2:], curve[2:]))
    return pd.DataFrame(rows, columns=COLUMNS)


def _numeric_grid(effects: Effects, name: str) -> np.ndarray:
    """The quartiles, and then the values that show the shape."""
    seen = effects.seen(name)
    low, high = np.quantile(seen, [0.25, 0.75])
    if len(np.unique(seen)) == 2:
        low, high = seen.min(), seen.max()
    elif low == high and (seen > high).any():
        # Most rows share one value, as when a gene is mostly absent: it is set against the others.
        high = np.median(seen[seen > high])
    elif low == high:
        low = np.median(seen[seen < low])
    return np.array([low, high, *effects.typical(name, _SHAPE_SHARES)])


def _categorical_contrast(
    effects: Effects, name: str, grid: np.ndarray, curve: np.ndarray
) -> list[int]:
    """The commonest label, and the one that differs most from it."""
    usual = int(np.argmax((effects.seen(name)[:, None] == grid).sum(axis=0)))
    distances = np.where(np.arange(len(grid)) == usual, -1, np.abs(curve - curve[usual]))
    return [usual, int(distances.argmax())]


def _direction(estimate: float, in_model: float) -> str:
    if estimate * in_model < 0:
        return "mixed"
    return "higher" if estimate > 0 else "lower" if estimate < 0 else "none"


def _shape(values: np.ndarray, curve: np.ndarray) -> dict[str, Any]:
    if np.ptp(values) == 0 or np.ptp(curve) < 1e-9:
        return {"nonlinear_share": 0.0, "far_from_linear": False}
    share = round(max(1 - np.corrcoef(values, curve)[0, 1] ** 2, 0), 6)
    shape = {"nonlinear_share": share, "far_from_linear": bool(share >= _FAR_FROM_LINEAR)}
    steps = np.diff(curve)
    less, more = sorted([steps[steps > 0].sum(), -steps[steps < 0].sum()])
    return shape | ({"direction": "mixed"} if less > _TURN * more else {})


def _lasso_slope(lasso: Effects, name: str, ends: np.ndarray, output: int, is_label: bool) -> float:
    """For each unit of the feature, or between the two labels."""
    if name not in lasso.names:
        return 0.0
    change = np.diff(lasso.on_effect_scale(name, ends)[:, output])[0]
    return float(change if is_label else change / (ends[1] - ends[0]))
