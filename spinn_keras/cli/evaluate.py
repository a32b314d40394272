"""`spinn evaluate`."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spinn_keras._utils.phrases import count, examples
from spinn_keras.analysis.measures.terms import Questions
from spinn_keras.cli import outcome_columns, targets
from spinn_keras.cli.data_flags import RECORDED_FLAGS, SIDE_FLAGS
from spinn_keras.cli.main import with_flags
from spinn_keras.cli.prediction_data import prediction_columns, read_rows, selected_values
from spinn_keras.cli.training_data import read_groups, row_names
from spinn_keras.runs.format import read_summary, task_of
from spinn_keras.tables.cells import as_label
from spinn_keras.tables.samples import Samples


def run(options: argparse.Namespace) -> None:
    summary = read_summary(options.run)
    task, asked = task_of(summary), _with_recorded_columns(options, summary)
    samples, notes = read_rows(asked, summary).matched(), list[str]()
    samples.require([*outcome_columns.outcome_names(asked), *filter(None, [*_sides(asked)])])
    samples = outcome_columns.complete_rows(samples, task, asked, notes)
    X, ids = prediction_columns(_quiet(samples), asked, summary)
    y, side = (
        _outcome(samples, task, asked, summary),
        outcome_columns.read_side(samples, task, asked),
    )
    has_groups = asked.group_by in (*samples.names, samples.id_name)
    groups = read_groups(samples, asked.group_by if has_groups else None)

    # Only now, so that a fault in the input is reported without the wait for TensorFlow.
    from spinn_keras.analysis.later_cohort import RunScores, score_cohort
    from spinn_keras.cli.describe import describe_cohort
    from spinn_keras.estimators.loading import load
    from spinn_keras.fitting.data import Data
    from spinn_keras.runs.cohort_folder import check_cohort_target, save_cohort
    from spinn_keras.runs.training_rows import refuse_training_rows

    check_cohort_target(options.out, options.run)
    estimator = load(options.run)
    selected = selected_values(estimator, X, samples.source)
    compared = ids if summary["columns"].get("id") else None
    refuse_training_rows(
        Path(options.run), estimator.predictor_, compared, selected, row_names(samples)
    )
    rows = np.flatnonzero(~np.isnan(selected).all(axis=1) | (not selected.shape[1]))
    if len(rows) < len(selected):
        empty = count(len(selected) - len(rows), "row")
        notes.append(f"Left out {empty} with no value of any feature in use.")
    data = Data(selected, y, None, groups, side).take(rows)
    ids, names = row_names(samples)[rows], outcome_columns.outcome_names(asked)
    earlier = RunScores.of(summary)
    asks = _questions(options, summary, usual_metric=next(iter(earlier.values), None))
    cohort = score_cohort(estimator, data, ids, names, asks, earlier)
    scored = cohort.predictions
    notes += [
        f"The run has measures at {time:.15g}, which lies outside this cohort's follow-up."
        for time in earlier.times
        if not options.times and time not in scored.asked.times
    ]
    notes += scored.measures.unmeasured(scored.tested, scored.asked)
    files = ", ".join(Path(file).name for file in (*options.data, options.labels) if file)
    notes = [f"The run {Path(options.run).resolve().name}, on {files}.", *map(with_flags, notes)]
    save_cohort(cohort, options.out, notes)
    print(cohort.census, *(f"  {note}" for note in notes), "", describe_cohort(cohort), sep="\n")
    print(f"\nSaved to {options.out}. The report is report.html in it.")


def _with_recorded_columns(
    options: argparse.Namespace, summary: dict[str, Any]
) -> argparse.Namespace:
    """The flags of the outcome that are not given are those of the fit."""
    recorded = {flag: summary["columns"].get(flag) for flag in (*RECORDED_FLAGS, *SIDE_FLAGS)}
    names = summary["columns"].get("target") or summary["target_names"] or None
    if task_of(summary) != "survival":
        recorded["target"] = [names] if isinstance(names, str) else names
    else:
        for flag in ("event_value", "censored_value"):
            recorded[flag] = recorded[flag] or summary["arguments"].get(flag)
    given = {flag: value for flag, value in vars(options).items() if value is not None}
    asked = argparse.Namespace(**vars(options) | recorded | given)
    needed = ["time", "event"] if task_of(summary) == "survival" else ["target"]
    if task_of(summary) == "survival" and len(summary["target_names"]) > 2:
        needed.append("entry")
    if lacking := [
        flag for flag in (*needed, summary["side_name"]) if flag and not vars(asked)[flag]
    ]:
        raise ValueError(f"The run does not record its outcome's columns. Give --{lacking[0]}.")
    foreign = ["target"] if "time" in needed else ["time", "entry"]
    if stray := [flag for flag in foreign if flag in given]:
        raise ValueError(f"--{stray[0]} does not apply to the {summary['estimator']} of the run.")
    return asked


def _questions(
    options: argparse.Namespace, summary: dict[str, Any], usual_metric: str | None
) -> Questions:
    called = summary.get("threshold", {})
    return Questions(
        options.metric, usual_metric, called.get("case"), called.get("from", 0.5), options.times
    )


def _sides(options: argparse.Namespace) -> list[str | None]:
    return [getattr(options, flag) for flag in SIDE_FLAGS]


def _quiet(samples: Samples) -> Samples:
    """Without the notes, which the report has already."""
    parts = tuple(dataclasses.replace(part, notes=()) for part in samples.parts)
    return Samples(parts, samples.ids)


def _outcome(
    samples: Samples, task: str, options: argparse.Namespace, summary: dict[str, Any]
) -> np.ndarray | pd.DataFrame:
    if "classes" not in summary:
        trained = summary["target_names"]
        if options.target and len(trained) > 1 and len(options.target) != len(trained):
            raise ValueError(f"--target needs a column for each of {examples(trained)}.")
        return outcome_columns.read_outcome(samples, task, options, summary.get("causes", ()))[0]
    classes = np.array(summary["classes"], summary["classes_dtype"])
    spelt = pd.Index(
        [each if isinstance(each, str) else as_label(each) for each in classes.tolist()]
    )
    return classes[
        spelt.get_indexer(targets.known_classes(samples, options.target[0], list(spelt)))
    ]
