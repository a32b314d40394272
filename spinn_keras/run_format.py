"""The earlier name of `spinn_keras.runs.format`, for programs that import it."""

from spinn_keras.runs.format import FORMAT_VERSION, check_run_target, read_summary

__all__ = ["FORMAT_VERSION", "check_run_target", "read_summary"]
