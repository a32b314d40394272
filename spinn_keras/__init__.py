"""Sparse-input neural networks (Feng & Simon) for Keras and TensorFlow.

The public names load on first use, because importing TensorFlow takes seconds.
"""

import importlib
from typing import TYPE_CHECKING, Any

from spinn_keras.registration import register_with_keras

if TYPE_CHECKING:
    import spinn_keras.datasets as datasets
    import spinn_keras.plots as plots
    from spinn_keras.analysis import analyse
    from spinn_keras.callbacks import ProximalCallback
    from spinn_keras.estimators.classifier import SpinnClassifier
    from spinn_keras.estimators.cox import SpinnCox
    from spinn_keras.estimators.regressor import SpinnRegressor
    from spinn_keras.layers import SparseInputDense
    from spinn_keras.losses import CoxLoss
    from spinn_keras.models import GISTModel, GISTSequential
    from spinn_keras.runs.loading import load
    from spinn_keras.stability import stability_selection
    from spinn_keras.tables import read_data

__version__ = "0.1.0"

__all__ = [
    "CoxLoss",
    "GISTModel",
    "GISTSequential",
    "ProximalCallback",
    "SparseInputDense",
    "SpinnClassifier",
    "SpinnCox",
    "SpinnRegressor",
    "analyse",
    "datasets",
    "load",
    "plots",
    "read_data",
    "stability_selection",
]

_MODULE_OF = {
    "CoxLoss": "losses",
    "GISTModel": "models",
    "GISTSequential": "models",
    "ProximalCallback": "callbacks",
    "SparseInputDense": "layers",
    "SpinnClassifier": "estimators.classifier",
    "SpinnCox": "estimators.cox",
    "SpinnRegressor": "estimators.regressor",
    "analyse": "analysis",
    "load": "runs.loading",
    "read_data": "tables",
    "stability_selection": "stability",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    if name in ("callbacks", "datasets", "layers", "losses", "models", "plots"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_with_keras()
