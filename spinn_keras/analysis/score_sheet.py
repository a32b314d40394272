"""An additive model as a table of points, which add up to its output before the link."""

from collections.abc import Hashable
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from spinn_keras.analysis import fitted
from spinn_keras.export.predictor import Predictor, one_hot_sources

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator
COLUMNS = ["output", "feature", "scale", "label", "from", "to", "at", "points", "per_unit"]
# Slopes that differ by less than this share are one line's, but for the rounding of float32.
_SAME_SLOPE = 1e-5


def has_score_sheet(estimator: "Estimator") -> bool:
    is_additive = fitted.structure(estimator).kind in ("additive", "linear")
    return is_additive and estimator.predictor_.means is not None


def score_sheet(estimator: "Estimator", case: Hashable = None) -> pd.DataFrame:
    """A value from `from` to `to` has `points + per_unit · (value − at)`, and a gap has none.

    The first row of each output has no feature: its points are the constant. Of two classes, the
    output is `case`, by default the one that `analyse` would take.
    """
    predictor, names = estimator.predictor_, estimator.get_feature_names_out().tolist()
    categories, knots = estimator.categories_, _knots(predictor)
    at_knots = np.array(list(zip_longest(*knots, fillvalue=np.nan)))
    by_output = fitted.shapley_by_output(estimator, at_knots, fitted.case_of(estimator, case))
    rows: list[dict[str, Any]] = []
    for output, (baseline, points) in by_output.items():
        rows.append({"output": output, "feature": "", "points": baseline})
        for name in fitted.ranking(estimator).index:
            column = names.index(name)
            own = points[: len(knots[column]), column]
            if name in categories:
                labelled = zip(categories[name], own, strict=True)
                lines = [{"label": label, "points": each} for label, each in labelled]
            else:
                lines = _lines(knots[column], own)
            scale = "category" if name in categories else fitted.scale_of(estimator, name) or "raw"
            rows += [{"output": output, "feature": name, "scale": scale} | each for each in lines]
    return pd.DataFrame(rows, columns=COLUMNS)


def _knots(predictor: Predictor) -> list[np.ndarray]:
    """For each feature, its labels' codes; or where its curve bends, and a point on either side."""
    (part,), levels = predictor.parts, predictor.selected_levels
    assert predictor.means is not None and predictor.scales is not None
    knots = {column: np.arange(len(labels), dtype=float) for column, labels in levels.items()}
    places = {each: place for place, each in enumerate(part.inputs.tolist())}
    for own, column in enumerate(one_hot_sources(len(predictor.inputs), levels).tolist()):
        if column in levels:
            continue
        inner, step = predictor.means[[own]], predictor.scales[own] or 1
        if part.curves and own in places and len(bends := part.curves.knots(places[own])):
            inner = bends
        knots[column] = np.concatenate([inner[:1] - step, inner, inner[-1:] + step])
    return [knots[column] for column in sorted(knots)]


def _lines(knots: np.ndarray, points: np.ndarray) -> list[dict[str, Any]]:
    slopes = np.diff(points) / np.diff(knots)
    slopes[np.abs(np.diff(points)) <= 1e-6 * np.ptp(points)] = 0
    firsts = np.append(0, 1 + np.flatnonzero(~np.isclose(slopes[1:], slopes[:-1], _SAME_SLOPE, 0)))
    edges = np.concatenate([[-np.inf], knots[firsts[1:]], [np.inf]])
    return [
        {"from": low, "to": high, "at": knots[at], "points": points[at], "per_unit": slopes[first]}
        for first, at, low, high in zip(firsts, firsts.clip(1), edges, edges[1:], strict=False)
    ]
