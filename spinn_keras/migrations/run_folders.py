"""From the summary.json of an earlier run folder to one with today's entries."""

from typing import Any


def upgraded(summary: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `format_version`, which `estimators.upgraded` needs once the fit is read."""
    version = summary["format_version"]
    if version == 1:
        summary = _from_format_1(summary)
    if version <= 3:
        summary = _from_format_3(summary)
    return summary


def _from_format_1(summary: dict[str, Any]) -> dict[str, Any]:
    """It had numeric features only, and kept no means to fill gaps with."""
    target = summary["columns"].get("target")
    return summary | {
        "target_names": [] if target is None else [target],
        "categories": {},
        "categorical_positions": [],
        "input_means": None,
        "input_scales": None,
        "network_digest": None,
        "table_rows": {"cv_results.csv": summary["n_results"]},
    }


def _from_format_3(summary: dict[str, Any]) -> dict[str, Any]:
    """Or from 2. The model was one network."""
    n_inputs = len(summary["input_means"] or summary["selected_positions"])
    return {
        "side_name": None,
        "parts": [{"kind": "network", "inputs": list(range(n_inputs))}],
        "logs": None,
    } | summary
