"""The score sheet as a page to print, with no more digits than a sum by hand needs."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from spinn_keras._utils.version import VERSION
from spinn_keras.report.page import template
from spinn_keras.report.sheet_baselines import baselines
from spinn_keras.report.wording import WORDING

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator
# Points are rounded to this share of the spread of the totals.
_PRECISION = 1e-3
_N_TOTALS = 12


def sheet_page(estimator: "Estimator", sheet: pd.DataFrame, times: Sequence[float] = ()) -> str:
    """`times` are those that a survival model's sheet must have, beside round ones."""
    wording = WORDING[estimator.outcome_]
    outputs = [_output(estimator, name, own) for name, own in sheet.groupby("output", sort=False)]
    spreads = np.array([output["spread"] for output in outputs])
    return template("score_sheet.html").render(
        subject=wording.subject(getattr(estimator, "target_names_", []), estimator.n_outputs_),
        outputs=outputs,
        on_total=wording.on_total[len(outputs) > 1].format(outputs[0]["name"]),
        baselines=estimator.family.is_censored and baselines(estimator, times, spreads),
        version=VERSION,
    )


def _output(estimator: "Estimator", name: object, sheet: pd.DataFrame) -> dict[str, Any]:
    predictor, columns = estimator.predictor_, estimator.get_feature_names_out().tolist()
    assert predictor.scales is not None
    features, constant = sheet.iloc[1:].groupby("feature", sort=False), sheet["points"].iloc[0]
    numeric = np.delete(columns, list(predictor.selected_levels))
    deviations = pd.Series(predictor.scales[: len(numeric)], numeric)
    moves = (features["per_unit"].median() * deviations).abs().fillna(features["points"].std(0))
    spread = float(np.linalg.norm(moves)) or float(sheet["points"].abs().max()) or 1.0
    step, logs = _PRECISION * spread / math.sqrt(len(columns)), predictor.logs
    floors = dict(zip(logs.columns.tolist(), logs.floors, strict=True)) if logs else {}
    return {
        "name": name,
        "spread": spread,
        "constant": _rounded(constant, step),
        "features": [
            {
                "name": feature,
                "scale": own["scale"].iloc[0],
                "floor": _plain(floors.get(predictor.inputs[columns.index(feature)], 0)),
                "rows": _rows(own, step),
            }
            for feature, own in features
        ],
        "readings": _readings(estimator, constant, spread),
    }


def _rows(lines: pd.DataFrame, step: float) -> list[tuple[str, str]]:
    """Each range or label of one feature, and the formula of its points."""
    if lines["scale"].iloc[0] == "category":
        return [(row.label, _rounded(row.points, step)) for row in lines.itertuples()]
    rows, fine = [], step / (lines["per_unit"].abs().max() or 1)
    for low, high, at, points, slope in lines.loc[:, "from":].to_numpy(float).tolist():
        start, end = (_rounded(each, fine) if math.isfinite(each) else "" for each in (low, high))
        span = f"{start} to {end}" if start else f"under {end}"
        span = span if end else f"over {start}" if start else "any value"
        formula = _rounded(points, step)
        if slope:
            formula += f" {'−+'[slope > 0]} {_plain(abs(slope))} × (x {'+−'[at >= 0]} "
            formula += f"{_rounded(abs(at), fine)})"
        rows.append((span, formula))
    return rows


def _readings(estimator: "Estimator", constant: float, spread: float) -> list[tuple[str, str]]:
    """What some totals stand for, where one total says it and is not the prediction itself."""
    link = estimator.family.link
    if len(estimator.explained_names_) > 1 or link.activation == "linear":
        return []
    totals = MaxNLocator(_N_TOTALS).tick_values(constant - 2.5 * spread, constant + 2.5 * spread)
    outputs = np.pad(np.reshape(totals, (-1, 1)), [(0, 0), (estimator.n_outputs_ - 1, 0)])
    readings = zip(totals, link.inverse(outputs)[:, -1], strict=True)
    return [(f"{total:z.6g}".replace("-", "−"), f"{each:.3g}") for total, each in readings]


def _plain(value: float) -> str:
    """Five digits, and no power of ten to key into a calculator."""
    return np.format_float_positional(value, 5, fractional=False, trim="-")


def _rounded(value: float, step: float) -> str:
    return format(value, f"z.{max(-math.floor(math.log10(step)), 0)}f").replace("-", "−")
