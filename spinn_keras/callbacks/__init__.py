"""Keras callbacks."""

from spinn_keras.callbacks.proximal_callback import ProximalCallback

__all__ = ["ProximalCallback"]
