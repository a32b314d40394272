"""`spinn fit`."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import effective_n_jobs

from spinn_keras._utils.advice import Argument
from spinn_keras._utils.phrases import examples
from spinn_keras.cli.outcome_columns import outcome_names
from spinn_keras.cli.parser import MODEL_FLAGS
from spinn_keras.cli.training_data import TrainingData, read_training_data
from spinn_keras.estimators import estimator_class
from spinn_keras.families import FAMILIES
from spinn_keras.families.survival import causes_of
from spinn_keras.fitting.data import side_keywords
from spinn_keras.runs.format import check_run_target
from spinn_keras.search.folds import usual_outer_folds
from spinn_keras.search.preparation import check_room_for_job
from spinn_keras.search.searches import Search


def run(options: argparse.Namespace, search: Search | None = None) -> None:
    check_run_target(options.out)
    data = read_training_data(options)
    given = {name: value for name in MODEL_FLAGS if (value := getattr(options, name)) is not None}
    if options.class_weight is not None:
        given["class_weight"] = _class_weight(options.class_weight, data)
    given["blocks"] = data.blocks or None
    if causes := causes_of(data.y):
        given |= {"event_value": causes[0], "censored_value": options.censored_value}
    outcome = ", ".join(options.target or [options.time])
    n_rows, n_features = data.X.shape
    print(f"{data.task.capitalize()} of {outcome}: {n_rows:,} rows, {n_features:,} features")
    for note in data.notes:
        print(f"  {note}")
    print(flush=True)
    nested = usual_outer_folds(n_rows) if options.nested is None else options.nested
    check_room_for_job(data.X, effective_n_jobs(options.n_jobs or -1), 0 if data.test else nested)

    # Only now, so that a fault in the input is reported without the wait for TensorFlow.
    from spinn_keras.analysis.leaks import GiveawayError
    from spinn_keras.cli.describe import describe_analysis
    from spinn_keras.estimators.whole_job import analyse

    kind = estimator_class(data.task)
    estimator = kind(search=search, keep=data.keep or None, groups=data.feature_groups, **given)
    family, test = FAMILIES[data.task], data.test
    asked = ("nested", "repeats", "metric", "positive", "times", "allow")
    try:
        result = analyse(
            estimator,
            data.X,
            data.y,
            groups=data.groups,
            test=test and (test.X, test.y, test.groups, side_keywords(family, test.side)),
            stability=_stability(options),
            # Reading the table has seen to them.
            missing_codes=(),
            **{name: getattr(options, name) for name in asked},
            **side_keywords(family, data.side),
        )
    except GiveawayError as error:
        raise ValueError(error.advice(Argument("drop", error.names))) from error
    names = result.estimator.target_names_ = outcome_names(options)
    result = result.named(names, data.n_left_out)
    notes = data.cautions + _design(options, data) + data.notes
    result.save(options.out, notes=notes, columns=data.columns)
    print(describe_analysis(result))
    print(f"\nSaved to {options.out}. The report is report.html in it.")


def _design(options: argparse.Namespace, data: TrainingData) -> list[str]:
    """What the reader of a report cannot know, since the command is not in it."""
    # Not at the top, since a fault in the input should not wait for Matplotlib.
    from spinn_keras.report.wording import WORDING

    files = " and ".join(Path(file).name for file in (*options.data, options.labels) if file)
    notes = [f"Fitted on {len(data.X):,} rows of {files}."]
    if options.drop:
        notes.append(f"Left out on request: {examples(options.drop)}.")
    if options.group_by and data.groups is not None:
        notes.append(
            f"Rows with the same {options.group_by!r} stay together in every split. It has "
            f"{len(set(data.groups)):,} labels."
        )
    if options.entry:
        notes.append(f"A row is at risk only after its time of entry, {options.entry!r}.")
    family = FAMILIES[data.task]
    if family.side and data.side is not None:
        notes.append(WORDING[data.task].on_side.format(repr(data.columns[family.side.name])))
    return notes


def _class_weight(words: list[str], data: TrainingData) -> str | dict[str, float]:
    if not FAMILIES[data.task].target.holds_labels:
        raise ValueError(f"--class-weight needs classes, and the task is {data.task}.")
    if words == ["balanced"]:
        return "balanced"
    weights, classes = {}, sorted(set(data.y.tolist()))
    for word in words:
        label, _, text = word.rpartition("=")
        weights[label] = float(pd.to_numeric(text, errors="coerce"))
        if label not in classes or not weights[label] >= 0:
            raise ValueError(
                f"--class-weight takes 'balanced', or LABEL=WEIGHT for labels among {classes}. "
                f"Received: {word!r}"
            )
    return weights


def _stability(options: argparse.Namespace) -> dict[str, Any] | None:
    if options.stability is None:
        return None
    flags = {
        "threshold": options.stability_threshold,
        "max_false": options.max_false,
        "fdr": options.fdr,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    return {"n_subsamples": options.stability, **given}
