"""Tells the user's own modules from installed ones, which every node is taken to have."""

import inspect
import pickle
import sys
import sysconfig
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

Packed = list[np.ndarray]

_OURS = ("spinn_keras", "spinn_tuning")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def is_installed(module_name: str) -> bool:
    """False for a script, a notebook and the modules beside them."""
    package = module_name.partition(".")[0]
    if package in _OURS or package in sys.builtin_module_names:
        return True
    file = _file_of(sys.modules.get(module_name))
    if package == "__main__" or not file:
        return False
    in_packages = {"site-packages", "dist-packages"}.intersection(Path(file).parts)
    return bool(in_packages) or file.startswith(_STANDARD_LIBRARY) or not file.endswith(".py")


def pack(workload: object, with_modules: bool) -> Packed:
    """A pickle and then its arrays, which workers read in place in the object store.

    `with_modules` puts in the code that it uses from the user's modules, for nodes that lack them.
    """
    if with_modules:
        # What a module holds may not pickle, such as a lock. Then the nodes must import it.
        with suppress(TypeError, pickle.PicklingError), ExitStack() as registered:
            known = cloudpickle.list_registry_pickle_by_value()
            for name, module in list(sys.modules.items()):
                wanted = _file_of(module) and not is_installed(name) and name not in known
                if wanted and module.__name__ == name:
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return pack(workload, with_modules=False)
    buffers: list[pickle.PickleBuffer] = []
    header = cloudpickle.dumps(workload, protocol=5, buffer_callback=buffers.append)
    return [np.frombuffer(each, np.uint8) for each in (header, *(b.raw() for b in buffers))]


def unpack(packed: Packed) -> Any:
    return pickle.loads(packed[0].data, buffers=packed[1:])


def _file_of(module: object) -> str | None:
    # A plain look-up would make a lazy module load.
    file = inspect.getattr_static(module, "__file__", None)
    return file if isinstance(file, str) else None
