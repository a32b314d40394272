"""Sparse-input neural networks (Feng & Simon) for Keras and TensorFlow."""

__version__ = "0.1.0"
