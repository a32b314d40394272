"""The check that the packages of an extra are installed."""

import sys
from importlib.util import find_spec


def require(*modules: str, extra: str = "tune") -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f"Tuning needs {module}, which is not installed. "
                f"Install spinn-keras with its extra: spinn-keras[{extra}].",
                name=module,
            )


def require_ray() -> None:
    if sys.platform == "win32":  # It has neither POSIX sessions nor `fcntl`.
        raise OSError("A search on Ray needs Linux or macOS. On Windows, run it under WSL.")
    require("ray")
