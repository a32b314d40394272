"""Whole Keras models: those that train by line search, the path over sizes, and pruning."""

from typing import TYPE_CHECKING

from spinn_keras._utils.lazy import lazy_names

if TYPE_CHECKING:
    from spinn_keras.models.gist_models import GISTFunctional, GISTModel, GISTSequential
    from spinn_keras.models.pruning import prune
    from spinn_keras.models.size_path import fit_path

__all__ = ["GISTFunctional", "GISTModel", "GISTSequential", "fit_path", "prune"]

# Only the line search needs TensorFlow.
__getattr__ = lazy_names(
    __name__,
    dict.fromkeys(__all__, "gist_models") | {"fit_path": "size_path", "prune": "pruning"},
)
