"""The check that the packages of an extra are installed."""

from importlib.util import find_spec


def require(*modules: str, extra: str = "tune", purpose: str = "Tuning") -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f"{purpose} needs {module}, which is not installed. "
                f"Install spinn-keras with its extra: spinn-keras[{extra}].",
                name=module,
            )
