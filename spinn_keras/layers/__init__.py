"""Keras layers."""

from spinn_keras.layers.sparse_input_dense import SparseInputDense

__all__ = ["SparseInputDense"]
