"""From a table on disk to the features that a saved model needs."""

import argparse
import warnings
from typing import Any

import pandas as pd

from spinn_keras.cli.data_flags import reading_options
from spinn_keras.tables.cells import looks_like_number
from spinn_keras.tables.samples import Samples, read_samples


def read_prediction_data(
    options: argparse.Namespace, summary: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The selected features in the model's order, and the IDs, for every row of the file."""
    usual_id = summary["columns"].get("id")
    samples = read_samples(
        options.data, **reading_options(options), usual_id=usual_id, keep_unmatched=True
    )
    selected = summary["selected_features"]
    if "feature_names" in summary:
        absent = len(set(selected) - set(samples.names))
        few = options.labels is None and (absent < len(selected) or absent <= 3)
        samples.require(selected, " If it is in a second table, pass --labels." if few else "")
        names = selected
    else:
        names = _by_position(samples, summary, options.data)
    labelled = summary.get("categories") or {}
    categorical = {name for name, known in zip(names, selected, strict=True) if known in labelled}
    X = samples.typed(names, categorical, numeric=set(names) - categorical)
    # A labels file may well list more samples than there are to predict.
    lacking = samples.unmatched("predicted with gaps for its columns")[:1]
    for sentence in samples.notes + (lacking if samples.without_labels else []):
        warnings.warn(sentence, stacklevel=1)
    return X.set_axis(selected, axis=1), samples.ids


def _by_position(samples: Samples, summary: dict[str, Any], source: str) -> list[str]:
    names = [name for name in samples.names if name != samples.id_name]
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
    return [names[position] for position in summary["selected_positions"]]
