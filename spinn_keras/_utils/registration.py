"""Lets `keras.models.load_model` find this package's classes without importing Keras early.

Keras imports no third-party module while it loads a model: it only looks in its table of custom
objects. So that table gets a stand-in for each class, now or as soon as Keras is imported.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

PACKAGE = "spinn_keras"

_MODULE_OF = {
    "CoxLoss": "spinn_keras.losses.cox_loss",
    "GISTFunctional": "spinn_keras.models.gist_models",
    "GISTModel": "spinn_keras.models.gist_models",
    "GISTOptimizer": "spinn_keras.optimizers.gist_optimizer",
    "GISTSequential": "spinn_keras.models.gist_models",
    "ProximalOptimizer": "spinn_keras.optimizers.proximal_optimizer",
    "SparseInputDense": "spinn_keras.layers.sparse_input_dense",
}


def register_with_keras() -> None:
    keras = sys.modules.get("keras")
    if keras is None:
        sys.meta_path.insert(0, _KerasFinder())
    else:
        _add_stand_ins(keras)


def _add_stand_ins(keras: ModuleType) -> None:
    # The real classes cannot be imported here: TensorFlow imports Keras while half loaded itself.
    for name in _MODULE_OF:
        keras.utils.get_custom_objects().setdefault(f"{PACKAGE}>{name}", _StandIn(name))


class _StandIn:
    """Holds a class's place in the table, until importing the class registers it there."""

    def __init__(self, name: str) -> None:
        self._name = name

    def from_config(self, config: dict[str, Any]) -> object:
        module = importlib.import_module(_MODULE_OF[self._name])
        return getattr(module, self._name).from_config(config)


class _KerasFinder:
    """Finds Keras where the other finders do, and has `_KerasLoader` load it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "keras":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = cast(Loader, _KerasLoader(spec.loader))
                return spec
        return None


class _KerasLoader:
    """Keras's own loader, which then adds the stand-ins."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = cast(ModuleSpec, module.__spec__).loader = self._loader
        self._loader.exec_module(module)
        _add_stand_ins(module)
