"""From a run folder to its estimator."""

import os
import zipfile
from pathlib import Path

from spinn_keras.estimators import estimator_class
from spinn_keras.estimators.base import SpinnEstimator
from spinn_keras.migrations.estimators import upgraded
from spinn_keras.runs.format import read_summary, task_of
from spinn_keras.runs.loading import restore


def load(path: str | os.PathLike[str]) -> SpinnEstimator:
    """The fitted estimator that `save` or `spinn fit` wrote to the folder `path`.

    An argument that is no plain data, such as a splitter or a search, returns to its default.
    """
    summary = read_summary(path)
    try:
        estimator = estimator_class(task_of(summary))(**summary["arguments"])
        restore(estimator, summary, Path(path))
        vars(estimator).update(upgraded(vars(estimator), summary["format_version"]))
    except (OSError, ValueError, LookupError, TypeError, SyntaxError, zipfile.BadZipFile) as error:
        raise ValueError(f"The run folder {path} is damaged: {error!r}") from error
    return estimator
