"""The only imports that may point upward.

They keep the import paths of earlier releases working, in programs, pickles and `.keras` files,
and let a fit save itself.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _moved(old: str, new: str, *names: str) -> dict[str, tuple[str, ...]]:
    return {f"spinn_keras.{old}{name}": (f"spinn_keras.{new}{name}",) for name in names}


# Each earlier module, and the modules that hold its names.
HOMES: dict[str, tuple[str, ...]] = {
    **_moved("", "_utils.", "folders", "plugin_checks", "registration"),
    **_moved("", "analysis.", "fitted", "stability"),
    **_moved("", "callbacks.", "gist_monitor"),
    **_moved("", "export.", "predictor", "serving"),
    **_moved("", "models.", "gist_trainer"),
    **_moved("", "optimizers.", "gist_objective", "gist_optimizer", "proximal_update"),
    **_moved("estimators.", "_utils.", "arguments"),
    **_moved("estimators.", "export.", "assembly"),
    **_moved("estimators.", "search.", "folds", "preparation", "space"),
    **_moved("evaluation.", "analysis.", "comparison", "lasso", "metrics", "results"),
    **_moved("plots.", "analysis.", "effects"),
    **_moved("solver.", "search.", "cross_validation", "refit", "subsample", "validation"),
    "spinn_keras.estimators.run_folder": ("spinn_keras.runs.loading", "spinn_keras.runs.writing"),
    "spinn_keras.estimators.search": (
        "spinn_keras.search.searches",
        "spinn_keras.search.cross_validation",
    ),
    "spinn_keras.estimators.selection": (
        "spinn_keras.search.selection",
        "spinn_keras.search.results",
    ),
    "spinn_keras.evaluation": (),
    "spinn_keras.solver.features": ("spinn_keras.core.matrices",),
    "spinn_keras.solver.survival": ("spinn_keras.core.survival",),
    "spinn_keras.run_format": ("spinn_keras.runs.format",),
    **{
        f"spinn_tuning.{name}": (f"spinn_tuning.ray.{name}",)
        for name in ("messages", "model_search", "nelder_mead", "search_folder", "user_code")
    },
    "spinn_tuning.encoding": ("spinn_tuning.ray.encoding", "spinn_tuning.ray.fingerprints"),
    "spinn_tuning.extra": ("spinn_tuning.common.extra",),
    "spinn_tuning.hypermodel": ("spinn_tuning.keras_tuner.hypermodel",),
    "spinn_tuning.model_fits": ("spinn_tuning.common.model_fits",),
    "spinn_tuning.ray_search": ("spinn_tuning.ray.search",),
    "spinn_tuning.spaces": ("spinn_tuning.common.spaces", "spinn_tuning.ray.spaces"),
}


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=not HOMES[name]) if name in HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        homes = [importlib.import_module(home) for home in HOMES[module.__name__]]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
        for home in homes:
            vars(module).update({n: v for n, v in vars(home).items() if not n.startswith("_")})


def save_run(*given: Any, **named: Any) -> None:
    """`runs.writing.save_run`, for the `save` methods below it: a run folder holds a report."""
    from spinn_keras.runs.writing import save_run

    save_run(*given, **named)


def install() -> None:
    sys.meta_path.append(_Forwarder())
