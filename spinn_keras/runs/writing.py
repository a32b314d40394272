"""Writing a run folder."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spinn_keras._utils.folders import replacing
from spinn_keras._utils.frames import Frame
from spinn_keras._utils.version import VERSION
from spinn_keras.analysis.findings import Findings
from spinn_keras.analysis.fitted import ranking, structure
from spinn_keras.analysis.results import Evaluation
from spinn_keras.analysis.score_sheet import has_score_sheet, score_sheet
from spinn_keras.export.chances import round_times
from spinn_keras.fitting.blocks import blocks_of
from spinn_keras.fitting.columns import feature_names
from spinn_keras.fitting.estimator import Estimator
from spinn_keras.fitting.penalties import by_name
from spinn_keras.report import gallery, methods
from spinn_keras.report.page import all_figures, write_report
from spinn_keras.report.sheet_page import sheet_page
from spinn_keras.report.wording import model_name
from spinn_keras.runs import format, training_rows
from spinn_keras.runs.estimator_names import ESTIMATORS
from spinn_keras.tables import write_table


def save_run(
    estimator: Estimator,
    path: str | os.PathLike[str],
    columns: Mapping[str, Any] | None = None,
    *,
    notes: Sequence[str] = (),
    analysis: Findings | None = None,
) -> None:
    """`columns` names the target and ID columns of the fitted table. The rest is for the report."""
    format.check_run_target(path)
    evaluation = analysis.evaluation if analysis else None
    stability = analysis.stability if analysis else None
    summary = _summary(estimator, columns or estimator.table_columns_ or {})
    summary["notes"] = list(notes)
    tables = _tables(estimator)
    if evaluation:
        summary["evaluation"] = plain_evaluation(evaluation)
    if stability:
        summary["stability"] = {k: v for k, v in vars(stability).items() if "frequencies" not in k}
        tables["stability.csv"], features = (
            stability.frequencies.reset_index(),
            tables["features.csv"],
        )
        features["selection_frequency"] = features["feature"].map(stability.frequencies)
        stand_ins = {name: "; ".join(each) for name, each in stability.stand_ins.items()}
        for table in (tables["stability.csv"], features):
            table["cluster_frequency"] = table["feature"].map(stability.pooled)
            table["stand_ins"] = table["feature"].map(stand_ins)
            table["q_value"] = table["feature"].map(stability.q_values or {})
    tables["features.csv"]["kept"] = tables["features.csv"]["feature"].isin(
        estimator.kept_features_
    )
    figures = all_figures(estimator, None, analysis)
    files = {f"figures/{name}": content for name, content in gallery.files(figures).items()}
    if has_score_sheet(estimator):
        case = analysis.curves.case if analysis and analysis.curves else None
        tables["score_sheet.csv"] = sheet = score_sheet(estimator, case)
        times = analysis.predictions.asked.times if analysis and analysis.predictions else ()
        files["score_sheet.html"] = sheet_page(estimator, sheet, times).encode(errors="replace")
    if analysis:
        files["methods.txt"] = f"{methods.paragraph(analysis)}\n".encode(errors="replace")
        if analysis.curves and analysis.threshold is not None:
            summary["threshold"] = {"case": analysis.curves.case, "from": analysis.threshold}
        tables["effects.csv"] = analysis.effects
        if not analysis.proportionality.empty:
            tables["proportional_hazards.csv"] = analysis.proportionality
        selected = estimator.selected_values(analysis.X)
        ids = analysis.X.index if isinstance(analysis.X, Frame) else range(len(selected))
        tables[training_rows.FILE] = training_rows.digests(ids, selected)
        tables |= {} if (held_out := analysis.held_out) is None else {"held_out.csv": held_out}
    summary["files"] = list(files)
    summary["table_rows"] = {name: len(table) for name, table in tables.items()}
    with replacing(path, format.own_files) as folder:
        earlier = format.own_files(path)
        # A file of the user's may have a name that this release has taken.
        for name in {*tables, *files}.difference(earlier) if earlier else ():
            if (theirs := Path(path, name)).is_file():
                spared = folder / Path(name).with_stem(f"{theirs.stem}_earlier")
                spared.parent.mkdir(exist_ok=True)
                shutil.copy2(theirs, spared)
        text = json.dumps(summary, indent=2, default=str)
        (folder / "summary.json").write_text(text + "\n", encoding="utf-8")
        estimator.model_.save(folder / "model.keras")
        estimator.export(folder / "saved_model" / "1", **_served_times(estimator, analysis))
        for name, table in tables.items():
            write_table(table, folder / name)
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        write_report(
            folder / "report.html", estimator, notes=notes, figures=figures, analysis=analysis
        )


def plain_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    """JSON has no NaN, which stands for an unknown figure."""
    return json.loads(json.dumps(asdict(evaluation)), parse_constant=lambda _: None)


def selected_features(estimator: Estimator) -> pd.DataFrame:
    """The features in use, the most important first, and kept covariates last."""
    return ranking(estimator).rename_axis("feature").reset_index(name="importance")


def _served_times(estimator: Estimator, analysis: Findings | None) -> dict[str, Any]:
    """The default time of the measures is not among them, as it may be one patient's own."""
    if not (analysis and analysis.times):
        return {}
    last = estimator.cumulative_hazard_.index.unique("time").max()
    return {"times": np.union1d(round_times(last), analysis.times)}


def _tables(estimator: Estimator) -> dict[str, pd.DataFrame]:
    tables = {
        "features.csv": selected_features(estimator),
        "cv_results.csv": pd.DataFrame(estimator.cv_results_).drop(columns="params"),
    }
    if hasattr(estimator, "path_"):
        tables["path.csv"] = estimator.path_.reset_index(allow_duplicates=True)
    if hasattr(estimator, "size_curve_"):
        tables["size_curve.csv"] = estimator.size_curve_
    if hasattr(estimator, "cumulative_hazard_"):
        hazards = pd.DataFrame(estimator.cumulative_hazard_)
        named = hazards.add_prefix("hazard_") if hazards.shape[1] > 1 else hazards
        tables["cumulative_hazard.csv"] = named.reset_index()
    return tables


def _summary(estimator: Estimator, columns: Mapping[str, Any]) -> dict[str, Any]:
    given = estimator.get_params(deep=False)
    given |= {
        name: by_name(estimator, given[name]) for name in ("penalty_factors", "groups", "blocks")
    }
    plain = {name: _plain(value) for name, value in given.items() if _is_plain(value)}
    predictor, model = estimator.predictor_, structure(estimator)
    summary = {
        "format_version": format.FORMAT_VERSION,
        "spinn_keras_version": VERSION,
        "estimator": ESTIMATORS[estimator.task_],
        "model": {"kind": model.kind, "description": model_name(model)},
        "columns": dict(columns),
        "best_params": {name: _plain(value) for name, value in estimator.best_params_.items()},
        **{name.rstrip("_"): getattr(estimator, name) for name in format.PLAIN_ATTRIBUTES},
        "n_results": len(estimator.cv_results_["params"]),
        "selected_features": estimator.get_feature_names_out().tolist(),
        "selected_positions": predictor.inputs.tolist(),
        "parts": [{"kind": part.kind, "inputs": part.inputs.tolist()} for part in predictor.parts],
        "logs": predictor.logs and {name: _plain(v) for name, v in vars(predictor.logs).items()},
        "importances": estimator.feature_importances_[predictor.inputs].tolist(),
        "categories": estimator.categories_,
        "categorical_positions": list(predictor.levels),
        "input_means": _plain(predictor.means),
        "input_scales": _plain(predictor.scales),
        "serving_dtype": predictor.dtype,
        "network_digest": predictor.digest(),
        "arguments": plain,
        "other_arguments": {name: repr(given[name]) for name in given if name not in plain},
    }
    if hasattr(estimator, "path_"):
        # path.csv has them too, but altered where a spreadsheet would run them.
        summary["path_features"] = estimator.path_.columns.tolist()
    if predictor.logs and predictor.logs.reads_whole_rows:
        summary["read_features"] = feature_names(estimator)[predictor.reads].tolist()
        summary["read_positions"] = predictor.reads.tolist()
    if hasattr(estimator, "classes_"):
        summary["classes"] = estimator.classes_.tolist()
        summary["classes_dtype"] = estimator.classes_.dtype.str
    if causes := getattr(estimator, "causes_", ()):
        summary["causes"] = _plain(list(causes))
    if getattr(estimator, "strata_", None):
        # The rows of each in cumulative_hazard.csv, where a label may be altered in the same way.
        summary["strata"] = (
            estimator.cumulative_hazard_.groupby("stratum", sort=False).size().to_dict()
        )
    if blocks := blocks_of(estimator):
        names = feature_names(estimator)
        summary["blocks"] = {str(label): names[own].tolist() for label, own in blocks.items()}
    if estimator.column_labels_:
        summary["column_labels"] = estimator.column_labels_
    if hasattr(estimator, "feature_names_in_"):
        summary["feature_names"] = estimator.feature_names_in_.tolist()
    return summary


def _is_plain(value: object) -> bool:
    if isinstance(value, Mapping):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple | set | range | np.ndarray | pd.Series | pd.Index):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.generic)


def _plain(value: object) -> object:
    """`value` for JSON, which would make lists of tuples, and strings of a dict's keys."""
    if isinstance(value, Mapping):
        return {"dict": _plain([list(item) for item in value.items()])}
    if isinstance(value, tuple):
        return {"tuple": _plain(list(value))}
    if isinstance(value, list | set | range | np.ndarray | pd.Series | pd.Index):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
