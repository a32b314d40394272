"""`spinn predict`."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import spinn_keras
from spinn_keras import tables
from spinn_keras.cli.prediction_data import read_prediction_data
from spinn_keras.runs.format import read_summary


def run(options: argparse.Namespace) -> None:
    summary = read_summary(options.run)
    if options.times and summary["estimator"] != "SpinnCox":
        raise ValueError(f"--times needs a survival model, and {options.run} holds none.")
    X, ids = read_prediction_data(options, summary)
    for source in filter(None, (options.data, options.labels)):
        if options.out and Path(options.out).exists() and Path(options.out).samefile(source):
            raise ValueError(f"--out would overwrite the data, {source}. Name another file.")
    # Only now, so that a fault in the input is reported without the wait for TensorFlow.
    from spinn_keras.estimators.columns import known_columns

    estimator = spinn_keras.load(options.run)
    values = known_columns(X, estimator.predictor_.selected_levels)
    outputs = estimator.predictor_.on_selected(values)
    predictions = _table(estimator, outputs, summary["columns"].get("target"), options.times)
    if ids is not None:
        name = "id" if ids.name in predictions.columns else ids.name
        predictions.insert(0, name, ids.to_numpy())
    tables.write_table(predictions, options.out or sys.stdout)


def _table(
    estimator: Any, outputs: np.ndarray, targets: Any, times: list[float] | None
) -> pd.DataFrame:
    if estimator.task_ == "classification":
        table = pd.DataFrame(outputs, columns=estimator.classes_).add_prefix("probability_")
        table.insert(0, "prediction", estimator.classes_[np.argmax(outputs, axis=1)])
        return table
    if outputs.shape[1] > 1:
        return pd.DataFrame(outputs, columns=targets).add_prefix("prediction_")
    table = pd.DataFrame({"prediction": outputs[:, 0]})
    if not times:
        return table
    chances = estimator.survival_of(outputs[:, 0], list(dict.fromkeys(times)))
    return table.join(chances.rename(columns="survival_{:.15g}".format))
