"""The earlier home of what is in `spinn_keras.runs`, for programs that import it from here."""

from spinn_keras.runs.loading import load
from spinn_keras.runs.writing import save_run, selected_features

__all__ = ["load", "save_run", "selected_features"]
