"""What makes a folder a run folder. It imports nothing slow, so commands can check first."""

import json
import os
from pathlib import Path
from typing import Any

from spinn_keras.folders import check_replaceable

FORMAT_VERSION = 1


def check_run_target(path: str | os.PathLike[str]) -> None:
    """Refuses a `path` that a run folder must not, or cannot, be written to."""
    check_replaceable(path, ["summary.json", "model.keras"], "run folder")


def read_summary(path: str | os.PathLike[str]) -> dict[str, Any]:
    file = Path(path, "summary.json")
    if not file.is_file():
        raise FileNotFoundError(f"{path} is not a run folder: it has no summary.json.")
    try:
        summary = json.loads(file.read_text(encoding="utf-8"), object_hook=_restore_tuple)
        newer = summary["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"The run folder {path} is damaged: summary.json: {error!r}") from error
    if newer:
        raise ValueError(
            f"The run folder {path} has format version {summary['format_version']}, and this "
            f"release reads up to {FORMAT_VERSION}. Upgrade spinn-keras."
        )
    return summary


def _restore_tuple(mapping: dict[str, Any]) -> Any:
    return tuple(mapping["tuple"]) if list(mapping) == ["tuple"] else mapping
