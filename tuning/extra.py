"""The check that the packages of the `tune` extra are installed."""

from importlib.util import find_spec


def require(*modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f"Tuning needs {module}, which is not installed. "
                "Install spinn-keras with its extra: spinn-keras[tune].",
                name=module,
            )
