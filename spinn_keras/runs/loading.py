"""Reading a run folder."""

import io
import re
from ast import literal_eval
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

from spinn_keras.core.logs import Logs
from spinn_keras.core.parts import Part
from spinn_keras.export import stock_model as export
from spinn_keras.export.predictor import Levels, Predictor
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.runs.format import PLAIN_ATTRIBUTES
from spinn_keras.search.results import parameter_columns


def restore(estimator: Estimator, summary: dict[str, Any], folder: Path) -> None:
    """Gives an unfitted `estimator` the fit that the run `folder` holds."""

    def read(name: str, columns: range | None = None) -> pd.DataFrame:
        return _read_values(folder / name, summary["table_rows"][name], columns)

    for name in PLAIN_ATTRIBUTES:
        setattr(estimator, name, summary[name.rstrip("_")])
    estimator.best_params_, estimator.table_columns_ = summary["best_params"], summary["columns"]
    estimator.column_labels_ = summary.get("column_labels")
    if "classes" in summary:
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
    estimator.cv_results_ = parameter_columns(settings.to_dict("records"))
    for name in results.columns.difference(list(estimator.cv_results_), sort=False):
        estimator.cv_results_[name] = results[name].to_numpy()
    if "path_features" in summary:
        estimator.path_ = read("path.csv").set_index("strength")
        estimator.path_.columns = summary["path_features"]
    if "size_curve.csv" in summary["table_rows"]:
        estimator.size_curve_ = read("size_curve.csv")
    if "cumulative_hazard.csv" in summary["table_rows"]:
        estimator.causes_ = causes = tuple(summary.get("causes", ()))
        strata, n_causes = summary.get("strata"), len(causes) or 1
        table = read("cumulative_hazard.csv", range(bool(strata), bool(strata) + 1 + n_causes))
        index = [np.repeat(list(strata), list(strata.values())), "time"] if strata else "time"
        table = table.set_index(index).rename_axis(["stratum", "time"] if strata else "time")
        hazards = table.set_axis(list(causes), axis=1) if n_causes > 1 else table["hazard"]
        estimator.cumulative_hazard_ = hazards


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
    parts = tuple(
        Part(each["kind"], np.array(each["inputs"], np.intp), []) for each in summary["parts"]
    )
    if logs := summary["logs"]:
        logs = Logs(logs["kind"], *(np.array(logs[n]) for n in ("columns", "floors", "prevalent")))
    return Predictor(n_inputs, inputs, parts, "", dtype, means, scales, levels, logs)


def _read_values(path: Path, n_rows: int, columns: range | None) -> pd.DataFrame:
    # Earlier releases left a name with a lone carriage return unquoted.
    text = re.sub(rb"\r(?!\n)", b" ", path.read_bytes())
    cells = pd.read_csv(io.BytesIO(text), dtype=object, usecols=columns)
    if len(cells) != n_rows or cells.iloc[:, -1].isna().any() or not text.endswith(b"\n"):
        raise ValueError(f"{path.name} is cut short")
    # Python's own parser returns every digit, and tuples of widths as tuples.
    return cells.map(lambda c: c if c.islower() and c.isalpha() else literal_eval(c), "ignore")
