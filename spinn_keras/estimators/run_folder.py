"""The run folder: a fitted estimator on disk, with no pickle in it."""

import json
import os
import zipfile
from ast import literal_eval
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

import spinn_keras
from spinn_keras import export
from spinn_keras.estimators import selection
from spinn_keras.folders import replacing
from spinn_keras.run_format import FORMAT_VERSION, check_run_target, read_summary
from spinn_keras.tables import write_table

_ESTIMATORS = ("SpinnRegressor", "SpinnClassifier")
_PLAIN_ATTRIBUTES = ("best_index_", "best_score_", "null_score_", "n_iter_", "n_features_in_")


def save_run(
    estimator: Any, path: str | os.PathLike[str], columns: Mapping[str, Any] | None = None
) -> None:
    """Writes the run folder. `columns` names the target and ID columns of the fitted table."""
    check_run_target(path)
    with replacing(path) as folder:
        summary = json.dumps(_summary(estimator, columns or {}), indent=2, default=str)
        (folder / "summary.json").write_text(summary + "\n", encoding="utf-8")
        estimator.model_.save(folder / "model.keras")
        estimator.export(folder / "saved_model" / "1")
        write_table(selected_features(estimator), folder / "features.csv")
        results = pd.DataFrame(estimator.cv_results_).drop(columns="params")
        write_table(results, folder / "cv_results.csv")


def selected_features(estimator: Any) -> pd.DataFrame:
    """The features in use, the most important first."""
    importances = estimator.feature_importances_[estimator.get_support()]
    table = pd.DataFrame({"feature": estimator.get_feature_names_out(), "importance": importances})
    return table.sort_values("importance", ascending=False, kind="stable")


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that `save` or `spinn fit` wrote to the folder `path`.

    An argument that is no plain data, such as a splitter or a search, returns to its default.
    """
    summary = read_summary(path)
    try:
        return _restore(summary, Path(path))
    except (OSError, ValueError, LookupError, TypeError, SyntaxError, zipfile.BadZipFile) as error:
        raise ValueError(f"The run folder {path} is damaged: {error!r}") from error


def _summary(estimator: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
    given = estimator.get_params(deep=False)
    plain = {name: _plain(value) for name, value in given.items() if _is_plain(value)}
    support = estimator.get_support(indices=True)
    summary = {
        "format_version": FORMAT_VERSION,
        "spinn_keras_version": spinn_keras.__version__,
        "estimator": next(c.__name__ for c in type(estimator).__mro__ if c.__name__ in _ESTIMATORS),
        "columns": dict(columns),
        "best_params": _plain(estimator.best_params_),
        **{name.rstrip("_"): getattr(estimator, name) for name in _PLAIN_ATTRIBUTES},
        "n_results": len(estimator.cv_results_["params"]),
        "selected_features": estimator.get_feature_names_out().tolist(),
        "selected_positions": support.tolist(),
        "importances": estimator.feature_importances_[support].tolist(),
        "serving_dtype": estimator.predictor_.dtype,
        "arguments": plain,
        "other_arguments": {name: repr(given[name]) for name in given if name not in plain},
    }
    if hasattr(estimator, "classes_"):
        summary["classes"] = estimator.classes_.tolist()
        summary["classes_dtype"] = estimator.classes_.dtype.str
    if hasattr(estimator, "feature_names_in_"):
        summary["feature_names"] = estimator.feature_names_in_.tolist()
    return summary


def _restore(summary: dict[str, Any], folder: Path) -> Any:
    if summary["estimator"] not in _ESTIMATORS:
        raise ValueError(f"unknown estimator {summary['estimator']!r}")
    estimator = getattr(spinn_keras, summary["estimator"])(**summary["arguments"])
    for name in _PLAIN_ATTRIBUTES:
        setattr(estimator, name, summary[name.rstrip("_")])
    estimator.best_params_ = summary["best_params"]
    support = np.array(summary["selected_positions"], dtype=np.intp)
    estimator.feature_importances_ = np.zeros(estimator.n_features_in_)
    estimator.feature_importances_[support] = summary["importances"]
    if "classes" in summary:
        estimator.classes_ = np.array(summary["classes"], dtype=summary["classes_dtype"])
    if "feature_names" in summary:
        estimator.feature_names_in_ = np.array(summary["feature_names"], dtype=object)

    estimator.model_ = keras.models.load_model(folder / "model.keras")
    estimator.predictor_ = export.read_predictor(
        estimator.model_, support, summary["serving_dtype"]
    )
    results = _read_results(folder / "cv_results.csv", summary["n_results"])
    settings = results.filter(like="param_").rename(columns=lambda n: n.removeprefix("param_"))
    estimator.cv_results_ = selection.parameter_columns(settings.to_dict("records"))
    for name in results.columns.difference(list(estimator.cv_results_), sort=False):
        estimator.cv_results_[name] = results[name].to_numpy()
    return estimator


def _read_results(path: Path, n_rows: int) -> pd.DataFrame:
    cells = pd.read_csv(path, dtype=object)
    if len(cells) != n_rows or cells.isna().any(axis=None):
        raise ValueError(f"{path.name} is cut short")
    # Python's own parser returns every digit, and tuples of widths as tuples.
    return cells.map(lambda cell: cell if cell.islower() and cell.isalpha() else literal_eval(cell))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.generic)


def _plain(value: Any) -> Any:
    """`value` for JSON. Tuples are marked: a tuple of widths and a list of them differ."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return {"tuple": _plain(list(value))}
    if isinstance(value, list | range | np.ndarray | pd.Series | pd.Index):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
