"""`spinn predict`."""

import argparse
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spinn_keras import tables
from spinn_keras._utils.folders import replacing_file
from spinn_keras._utils.phrases import count
from spinn_keras.cli.prediction_data import (
    prediction_columns,
    read_rows,
    selected_values,
    side_values,
)
from spinn_keras.runs.format import check_not_in_run, read_summary

if TYPE_CHECKING:
    from spinn_keras.estimators.cox import SpinnCox


def run(options: argparse.Namespace) -> None:
    summary = read_summary(options.run)
    if options.times and "cumulative_hazard.csv" not in summary["table_rows"]:
        raise ValueError(f"--times needs a survival model, and {options.run} holds none.")
    if options.out:
        check_not_in_run(options.out, options.run)
    samples = read_rows(options, summary)
    X, ids = prediction_columns(samples, options, summary)
    side = side_values(samples, options, summary)
    for source in filter(None, (*options.data, options.labels)):
        if options.out and Path(options.out).exists() and Path(options.out).samefile(source):
            raise ValueError(f"--out would overwrite the data, {source}. Name another file.")
    # Only now, so that a fault in the input is reported without the wait for TensorFlow.
    from spinn_keras.analysis.fitted import case_of, explanation
    from spinn_keras.analysis.measures import MEASURES
    from spinn_keras.estimators.loading import load

    estimator = load(options.run)
    selected = selected_values(estimator, X, samples.source)
    outputs = estimator.predictor_.on_selected(selected)
    names = summary.get("classes") or summary.get("causes") or summary["columns"].get("target")
    names = names if isinstance(names, list) else range(outputs.shape[1])
    predictions = MEASURES[estimator.task_].output_table(outputs, names, side)
    if options.times:
        predictions = predictions.join(_chances(estimator, outputs, options.times, side))
    if options.explain:
        case = case_of(estimator, summary.get("threshold", {}).get("case"))
        if case is not None:
            predictions["log_odds_of"] = case
        predictions = predictions.join(_flat(explanation(estimator, selected, case)))
    gaps = np.isnan(selected)
    lines = samples.parts[0].cells.index
    # Without IDs only their places tell the rows apart. Those after the last value are padding.
    if ids is None and (empty_lines := [n for n in samples.parts[0].empty_lines if n < lines[-1]]):
        predictions, gaps = _with_empty_rows(predictions, gaps, lines, empty_lines)
    predictions = _with_gaps_told(predictions, gaps, summary["importances"])
    if ids is not None:
        name = "id" if ids.name in predictions.columns else ids.name
        predictions.insert(0, name, ids.to_numpy())
    with replacing_file(options.out) if options.out else nullcontext(sys.stdout) as destination:
        tables.write_table(predictions, destination)


def _chances(
    estimator: "SpinnCox", risks: np.ndarray, times: list[float], strata: np.ndarray | None
) -> pd.DataFrame:
    """The survival and, with competing risks, the incidence of each cause."""
    times, tables = list(dict.fromkeys(times)), {}
    for number, cause in enumerate(estimator.causes_ if risks.shape[1] > 1 else ()):
        name = f"incidence_{cause}" if number else "incidence"
        tables[name] = estimator.incidence_of(risks, times, strata, cause=cause)
    table = pd.concat(tables | {"survival": estimator.survival_of(risks, times, strata)}, axis=1)
    return table.set_axis([f"{name}_{time:.15g}" for name, time in table.columns], axis=1)


def _flat(explained: pd.DataFrame) -> pd.DataFrame:
    """With the columns `baseline` and `shapley_FEATURE`, and any output after the first word."""
    keys = [key if isinstance(key, tuple) else (key,) for key in explained.columns]
    baseline = keys[0][-1]
    words = [("baseline", *key[:-1]) if key[-1] == baseline else ("shapley", *key) for key in keys]
    return explained.set_axis(["_".join(map(str, each)) for each in words], axis=1)


def _with_empty_rows(
    predictions: pd.DataFrame, gaps: np.ndarray, lines: pd.Index, empty_lines: list[int]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Both are of the rows at `lines` of the file, and gain rows for `empty_lines`."""
    rows, every_line = count(len(empty_lines), "empty row"), lines.union(empty_lines)
    warnings.warn(f"The output keeps a line for {rows}, to line up with the input.", stacklevel=1)
    return (
        predictions.astype(object).set_axis(lines).reindex(every_line, fill_value=""),
        pd.DataFrame(gaps, lines).reindex(every_line, fill_value=True).to_numpy(bool),
    )


def _with_gaps_told(
    predictions: pd.DataFrame, gaps: np.ndarray, importances: list[float]
) -> pd.DataFrame:
    """Adds the share of the importance that was filled in, and empties rows that are all gaps."""
    is_empty = gaps.all(axis=1) & bool(importances)
    if is_empty.any():
        rows = count(is_empty.sum(), "row")
        message = f"There is no prediction for {rows} with no value of any feature in use."
        warnings.warn(message, stacklevel=1)
        # As empty text, since whole labels would become floats beside a NaN.
        predictions = predictions.astype(object)
        predictions.loc[is_empty] = ""
    return predictions.assign(filled_share=(gaps @ np.array(importances)).round(6))
