"""Tuning of sparse-input networks with Ray Tune and KerasTuner.

The public names load on first use, because importing Ray and TensorFlow takes seconds.
"""

from typing import TYPE_CHECKING

from spinn_keras._utils.lazy import lazy_names

from .ray import require_ray

if TYPE_CHECKING:
    from .keras_tuner.hypermodel import SpinnHyperModel
    from .ray.model_search import TunedModel, tune_model
    from .ray.search import RaySearch
    from .ray.trainable import trainable

__all__ = ["RaySearch", "SpinnHyperModel", "TunedModel", "trainable", "tune_model"]

_MODULE_OF = {
    "RaySearch": "ray.search",
    "SpinnHyperModel": "keras_tuner.hypermodel",
    "TunedModel": "ray.model_search",
    "trainable": "ray.trainable",
    "tune_model": "ray.model_search",
}


def __getattr__(name: str) -> object:
    if _MODULE_OF.get(name) in ("ray.model_search", "ray.trainable"):
        require_ray()
    return lazy_names(__name__, _MODULE_OF)(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
