"""Reading a run folder."""

import os
import zipfile
from ast import literal_eval
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

import spinn_keras
from spinn_keras.export import stock_model as export
from spinn_keras.export.predictor import Levels, Predictor
from spinn_keras.runs.format import ESTIMATORS, PLAIN_ATTRIBUTES, read_summary
from spinn_keras.search import selection


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that `save` or `spinn fit` wrote to the folder `path`.

    An argument that is no plain data, such as a splitter or a search, returns to its default.
    """
    summary = read_summary(path)
    try:
        return _restore(summary, Path(path))
    except (OSError, ValueError, LookupError, TypeError, SyntaxError, zipfile.BadZipFile) as error:
        raise ValueError(f"The run folder {path} is damaged: {error!r}") from error


def _restore(summary: dict[str, Any], folder: Path) -> Any:
    def read(name: str) -> pd.DataFrame:
        return _read_values(folder / name, summary["table_rows"][name])

    if summary["estimator"] not in ESTIMATORS.values():
        raise ValueError(f"unknown estimator {summary['estimator']!r}")
    estimator = getattr(spinn_keras, summary["estimator"])(**summary["arguments"])
    for name in PLAIN_ATTRIBUTES:
        setattr(estimator, name, summary[name.rstrip("_")])
    estimator.best_params_, estimator._table_columns = summary["best_params"], summary["columns"]
    if estimator.task_ == "classification":
        estimator.classes_ = np.array(summary["classes"], dtype=summary["classes_dtype"])
    if "feature_names" in summary:
        estimator.feature_names_in_ = np.array(summary["feature_names"], dtype=object)

    estimator.model_ = keras.models.load_model(folder / "model.keras")
    estimator.predictor_ = export.with_weights_of(estimator.model_, _bare_predictor(summary))
    if summary["network_digest"] not in (None, estimator.predictor_.digest()):
        raise ValueError("model.keras and summary.json are not of one fit")
    estimator.feature_importances_ = np.zeros(estimator.n_features_in_)
    estimator.feature_importances_[estimator.predictor_.inputs] = summary["importances"]

    results = read("cv_results.csv")
    settings = results.filter(like="param_").rename(columns=lambda n: n.removeprefix("param_"))
    estimator.cv_results_ = selection.parameter_columns(settings.to_dict("records"))
    for name in results.columns.difference(list(estimator.cv_results_), sort=False):
        estimator.cv_results_[name] = results[name].to_numpy()
    if "path_features" in summary:
        estimator.path_ = read("path.csv").set_index("strength")
        estimator.path_.columns = summary["path_features"]
    if estimator.task_ == "survival":
        estimator.cumulative_hazard_ = read("cumulative_hazard.csv").set_index("time")["hazard"]
    return estimator


def _bare_predictor(summary: dict[str, Any]) -> Predictor:
    """All but the layers, which model.keras holds."""
    inputs = np.array(summary["selected_positions"], dtype=np.intp)
    names = dict(zip(inputs.tolist(), summary["selected_features"], strict=True))
    levels: Levels = {
        column: summary["categories"][names[column]] if column in names else []
        for column in summary["categorical_positions"]
    }
    moments = (summary["input_means"], summary["input_scales"])
    means, scales = (None if each is None else np.array(each, float) for each in moments)
    n_inputs, dtype = summary["n_features_in"], summary["serving_dtype"]
    return Predictor(n_inputs, inputs, [], "", False, dtype, means, scales, levels)


def _read_values(path: Path, n_rows: int) -> pd.DataFrame:
    cells = pd.read_csv(path, dtype=object)
    if len(cells) != n_rows or cells.isna().any(axis=None) or not path.read_bytes().endswith(b"\n"):
        raise ValueError(f"{path.name} is cut short")
    # Python's own parser returns every digit, and tuples of widths as tuples.
    return cells.map(lambda cell: cell if cell.islower() and cell.isalpha() else literal_eval(cell))
