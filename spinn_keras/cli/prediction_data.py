"""From a table on disk to the features that a saved model needs."""

import argparse
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from spinn_keras._utils.frames import as_dense
from spinn_keras._utils.phrases import count
from spinn_keras.cli.assays import read_assays
from spinn_keras.cli.data_flags import SIDE_FLAGS, reading_options
from spinn_keras.cli.outcome_columns import read_column
from spinn_keras.cli.targets import gaps
from spinn_keras.families import FAMILIES
from spinn_keras.runs.format import task_of
from spinn_keras.tables.cells import as_label, is_missing, looks_like_number
from spinn_keras.tables.samples import Samples

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator


def read_rows(options: argparse.Namespace, summary: dict[str, Any]) -> Samples:
    columns, reading = summary["columns"], reading_options(options)
    needed = summary.get("read_features") or summary["selected_features"]
    # A feature may come in another letter case, but not in that of another feature.
    folded = {name.casefold() for name in needed}
    reading["wanted"] += [n for n in summary.get("feature_names", needed) if n.casefold() in folded]
    reading["wanted"] += (sides := [columns.get(flag) for flag in SIDE_FLAGS])
    reading["written"] += [*sides, *summary.get("categories", ())]
    if summary.get("categories") and "feature_names" not in summary:
        reading["written"] = None
    reading |= {"usual_id": columns.get("id"), "keep_unmatched": True}
    trained = summary.get("blocks") if "feature_names" in summary else None
    samples, _ = read_assays(options.data, reading, trained)
    for block, own in (trained or {}).items():
        if (used := set(needed).intersection(own)) and not used & set(samples.names):
            raise ValueError(
                f"The model uses {count(len(used), 'feature')} of the block {block!r}, and no "
                "file here has them. Give its file too. If it was not measured, run spinn fit "
                f"again on the training files without that of {block!r}, and use that run."
            )
    return samples


def prediction_columns(
    samples: Samples, options: argparse.Namespace, summary: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The features that the model reads, in its order, and the IDs, for every row of the file."""
    selected = summary.get("read_features") or summary["selected_features"]
    if "feature_names" in summary:
        absent = len(set(selected) - set(samples.names))
        few = options.labels is None and (absent < len(selected) or absent <= 3)
        advice = " If it is in a second table, pass --labels." if few else ""
        samples.require(selected, advice, summary["feature_names"])
        names = selected
    else:
        names = _by_position(samples, summary, options)
    labelled = summary.get("categories") or {}
    known = {
        name: labelled[own] for name, own in zip(names, selected, strict=True) if own in labelled
    }
    numeric = [name for name in names if name not in known]
    labels = pd.DataFrame({name: _labels(samples, name, own) for name, own in known.items()})
    X = pd.concat([as_dense(samples.known(numeric)), labels], axis=1)[names]
    # A labels file may well list more samples than there are to predict.
    lacking = samples.unmatched("predicted with gaps for its columns")[:1]
    for sentence in samples.notes + (lacking if samples.without_labels else []):
        warnings.warn(sentence, stacklevel=1)
    return X.set_axis(selected, axis=1), samples.ids


def selected_values(estimator: "Estimator", X: pd.DataFrame, source: str) -> np.ndarray:
    """As the estimator's own method, from `prediction_columns`."""
    # Not at the top, since a fault in the input should not wait for scikit-learn.
    from spinn_keras.fitting.columns import known_columns, selected_of
    from spinn_keras.fitting.diagnostics import unmeasured, warn_if_far

    predictor = estimator.predictor_
    values = known_columns(X, predictor.levels_among(predictor.reads))
    selected = selected_of(predictor, values, X.columns)
    if sentence := unmeasured(estimator, selected):
        raise ValueError(f"{source}: {sentence} If it was not measured, refit with --drop.")
    warn_if_far(estimator, selected)
    return selected


def _labels(samples: Samples, name: str, known: list[str]) -> np.ndarray:
    """As text, with `None` for a gap. The model decides which spellings are one label."""
    table = samples.part_with(name)
    text = table.text(name)
    labels = {cell: as_label(cell, table.marks.decimal) for cell in text.unique()}
    gaps = {label for label in labels.values() if is_missing(label)}.difference(known)
    return np.array([None if labels[cell] in gaps else labels[cell] for cell in text], object)


def side_values(
    samples: Samples, options: argparse.Namespace, summary: dict[str, Any]
) -> np.ndarray | None:
    """The exposure or the strata, from the column that a flag names or that the fit had."""
    side = FAMILIES[task_of(summary)].side
    for flag in SIDE_FLAGS:
        if getattr(options, flag) is not None and flag != (side and side.name):
            raise ValueError(
                f"--{flag} does not apply to the {summary['estimator']} in {options.run}."
            )
    # Labels only pick a baseline for --times.
    if side is None or (side.holds_labels and not options.times):
        return None
    given = getattr(options, side.name)
    name = given or summary["columns"].get(side.name)
    if not (given or name in samples.names or (name and side.holds_labels)):
        if not summary["side_name"] or side.holds_labels:
            return None
        lack = f"{samples.source} has no column {name!r}" if name else f"There is no --{side.name}"
        warnings.warn(f"{lack}, so `prediction` is empty, and only `rate` is given.", stacklevel=1)
        return np.full(len(samples), np.nan)
    samples.require([name], "" if given else f" Name the column with --{side.name}.")
    if side.holds_labels:
        return read_column(samples, name, side)
    values, lacking = np.full(len(samples), np.nan), gaps(samples, [name], as_words=False)
    values[~lacking] = read_column(samples.where(~lacking), name, side)
    if lacking.any():
        rows = count(lacking.sum(), "row")
        warnings.warn(f"`prediction` is empty in {rows} with no value of {name!r}.", stacklevel=1)
    return values


def _by_position(
    samples: Samples, summary: dict[str, Any], options: argparse.Namespace
) -> list[str]:
    source, others = samples.source, [samples.id_name, *reading_options(options)["written"]]
    names = [name for name in samples.names if name not in others]
    positions = summary.get("read_positions") or summary["selected_positions"]
    if (numbered := summary.get("column_labels")) and set(numbered) & set(names):
        samples.require(needed := [numbered[position] for position in positions])
        return needed
    if len(names) != summary["n_features_in"]:
        raise ValueError(
            "The model was fitted without column names, so it needs just its "
            f"{summary['n_features_in']} features, in order. {source} has {len(names)} columns."
        )
    if all(map(looks_like_number, names)) and not all(map(str.isdecimal, names)):
        values = pd.Index(pd.to_numeric(names, errors="coerce"))
        # Numbers in order may be names, such as wavelengths.
        if not (values.is_monotonic_increasing or values.is_monotonic_decreasing):
            raise ValueError(
                f"{source} needs a header: its first row holds numbers, as {names[0]}."
            )
        warnings.warn(f"The numbers in the first row of {source} are read as names.", stacklevel=1)
    return [names[position] for position in positions]
