"""Searches on Ray Tune."""

import sys

from spinn_keras._utils.extras import require


def require_ray() -> None:
    if sys.platform == "win32":  # It has neither POSIX sessions nor `fcntl`.
        raise OSError("A search on Ray needs Linux or macOS. On Windows, run it under WSL.")
    require("ray")
