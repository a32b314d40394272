"""What makes a folder a run folder. It imports nothing slow, so commands can check first."""

import json
import os
from pathlib import Path
from typing import Any

from spinn_keras._utils.folders import check_replaceable, recover
from spinn_keras.migrations import run_folders
from spinn_keras.migrations.estimators import FORMAT_VERSION
from spinn_keras.runs.estimator_names import ESTIMATORS

PLAIN_ATTRIBUTES = (
    "best_index_",
    "best_score_",
    "null_score_",
    "n_iter_",
    "n_features_in_",
    "target_names_",
    "side_name_",
)
_ALWAYS_WRITTEN = ("summary.json", "model.keras", "report.html", "features.csv", "saved_model")
# What `spinn predict` reads before it loads the model.
_NEEDED = {
    "estimator": str,
    "columns": dict,
    "n_features_in": int,
    "selected_features": list,
    "selected_positions": list,
    "categories": dict,
    "table_rows": dict,
}


def check_run_target(path: str | os.PathLike[str]) -> None:
    """Refuses a `path` that a run folder must not, or cannot, be written to."""
    check_replaceable(path, ["summary.json", "model.keras"], "run folder")


def read_summary(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The folder's summary.json, in the current format."""
    file = recover(path) / "summary.json"
    if not file.is_file():
        raise FileNotFoundError(f"{path} is not a run folder: it has no summary.json.")
    try:
        summary = json.loads(file.read_text(encoding="utf-8"))
        if (version := summary["format_version"]) <= FORMAT_VERSION:
            return _checked(run_folders.upgraded(summary))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"The run folder {path} is damaged: summary.json: {error!r}") from error
    raise ValueError(
        f"The run folder {path} has format version {version}, and this release reads up to "
        f"{FORMAT_VERSION}. Upgrade spinn-keras."
    )


def task_of(summary: dict[str, Any]) -> str:
    return next(task for task, name in ESTIMATORS.items() if name == summary["estimator"])


def own_files(path: str | os.PathLike[str]) -> list[str]:
    """The files that an earlier run wrote there, and that its successor must not inherit."""
    try:
        summary = read_summary(path)
        return [*summary["table_rows"], *summary.get("files", ())]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def check_not_in_run(file: str | os.PathLike[str], run: str | os.PathLike[str]) -> None:
    """Refuses a `file` to write that belongs to this run, or to one that it lies in."""
    target = Path(file).resolve()
    for folder in (run, *(each for each in target.parents if (each / "model.keras").is_file())):
        own = [Path(folder, name).resolve() for name in (*_ALWAYS_WRITTEN, *own_files(folder))]
        if Path(folder, "summary.json").is_file() and any(map(target.is_relative_to, own)):
            raise FileExistsError(f"{file} is part of the run folder {folder}. Name another file.")


def _checked(summary: dict[str, Any]) -> dict[str, Any]:
    for name, kind in _NEEDED.items():
        if not isinstance(summary[name], kind):
            raise TypeError(f"{name} is no {kind.__name__}")
    if summary["estimator"] not in ESTIMATORS.values():
        raise ValueError(f"unknown estimator {summary['estimator']!r}")
    for name in ("arguments", "best_params"):
        summary[name] = {key: _unmarked(value) for key, value in summary[name].items()}
    return summary


def _unmarked(value: Any) -> Any:
    """Tuples and dicts are stored as `{"tuple": items}` and `{"dict": pairs}`."""
    if isinstance(value, dict):
        ((kind, items),) = value.items()
        return {"tuple": tuple, "dict": dict}[kind](_unmarked(items))
    return [_unmarked(item) for item in value] if isinstance(value, list) else value
