"""Keras models that train by line search."""

from spinn_keras.models.gist_models import GISTFunctional, GISTModel, GISTSequential

__all__ = ["GISTFunctional", "GISTModel", "GISTSequential"]
