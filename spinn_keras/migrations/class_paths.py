"""The classes that stored pickles name under a module that is gone.

`.keras` files need no entry: Keras finds their classes by the registered name.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class Fields:
    """Takes the attributes of an object whose class is gone, for `pickles` to read."""


# For each such module, what stands for each of its classes now.
MOVED = {
    "spinn_keras.predictor": {"Predictor": f"{__name__}:Fields"},
    "spinn_tuning.ray_search": {"RaySearch": "spinn_tuning:RaySearch"},
}


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        for name, successor in MOVED[module.__name__].items():
            home, _, attribute = successor.partition(":")
            setattr(module, name, getattr(importlib.import_module(home), attribute))


def install() -> None:
    """`pickle.load` imports each module by its stored name, and has no other hook."""
    sys.meta_path.append(_MovedModules())
