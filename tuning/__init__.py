"""Tuning of sparse-input networks with Ray Tune and KerasTuner.

The public names load on first use, because importing Ray and TensorFlow takes seconds.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .hypermodel import SpinnHyperModel
    from .model_search import TunedModel, tune_model
    from .ray_search import RaySearch

__all__ = ["RaySearch", "SpinnHyperModel", "TunedModel", "tune_model"]

_MODULE_OF = {
    "RaySearch": "ray_search",
    "SpinnHyperModel": "hypermodel",
    "TunedModel": "model_search",
    "tune_model": "model_search",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .extra import require

    # KerasTuner imports tensorboard only inside a trial, and then fails every trial quietly.
    require("ray", *(["keras_tuner", "tensorboard"] if name == "SpinnHyperModel" else []))
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
