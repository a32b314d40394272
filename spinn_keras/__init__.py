"""Sparse-input neural networks (Feng & Simon) for Keras and TensorFlow.

The public names load on first use, because importing TensorFlow takes seconds.
"""

import importlib
from typing import TYPE_CHECKING, Any

from spinn_keras.registration import register_with_keras

if TYPE_CHECKING:
    import spinn_keras.datasets as datasets
    from spinn_keras.callbacks import ProximalCallback
    from spinn_keras.estimators.classifier import SpinnClassifier
    from spinn_keras.estimators.regressor import SpinnRegressor
    from spinn_keras.estimators.run_folder import load
    from spinn_keras.layers import SparseInputDense
    from spinn_keras.models import GISTModel, GISTSequential

__version__ = "0.1.0"

__all__ = [
    "GISTModel",
    "GISTSequential",
    "ProximalCallback",
    "SparseInputDense",
    "SpinnClassifier",
    "SpinnRegressor",
    "datasets",
    "load",
]

_MODULE_OF = {
    "GISTModel": "models",
    "GISTSequential": "models",
    "ProximalCallback": "callbacks",
    "SparseInputDense": "layers",
    "SpinnClassifier": "estimators.classifier",
    "SpinnRegressor": "estimators.regressor",
    "load": "estimators.run_folder",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    if name in ("callbacks", "datasets", "layers", "models"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_with_keras()
