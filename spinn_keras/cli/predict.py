"""`spinn predict`."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spinn_keras import tables
from spinn_keras.run_format import read_summary


def run(options: argparse.Namespace) -> None:
    summary = read_summary(options.run)
    table = tables.read_table(options.data)
    if options.out and Path(options.out).exists() and Path(options.out).samefile(options.data):
        raise ValueError(f"--out would overwrite the data, {options.data}. Name another file.")
    selected = tables.numbers(_selected(table, summary, options.data), options.data).to_numpy()
    # Only now, so that a fault in the input is reported without the wait for TensorFlow.
    from spinn_keras.estimators.run_folder import load

    estimator = load(options.run)
    outputs = estimator.predictor_.on_selected(selected)
    if hasattr(estimator, "classes_"):
        names = [f"probability_{label}" for label in estimator.classes_]
        predictions = pd.DataFrame(outputs, columns=names)
        predictions.insert(0, "prediction", estimator.classes_[np.argmax(outputs, axis=1)])
    else:
        names = [f"prediction_{number}" for number in range(outputs.shape[1])]
        predictions = pd.DataFrame(outputs, columns=names if len(names) > 1 else ["prediction"])
    identifier = summary["columns"].get("id")
    if identifier in table.columns:
        name = "id" if identifier in predictions.columns else identifier
        predictions.insert(0, name, table[identifier].to_numpy())
    tables.write_table(predictions, options.out or sys.stdout)


def _selected(table: pd.DataFrame, summary: dict[str, Any], source: str) -> pd.DataFrame:
    if "feature_names" in summary:
        tables.require_columns(table, summary["selected_features"], source)
        return table[summary["selected_features"]]
    if table.shape[1] != summary["n_features_in"]:
        raise ValueError(
            "The model was fitted without column names, so it needs just its "
            f"{summary['n_features_in']} features, in order. {source} has {table.shape[1]} columns."
        )
    return table.iloc[:, summary["selected_positions"]]
