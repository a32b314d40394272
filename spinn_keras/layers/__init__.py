"""Keras layers."""

from spinn_keras.layers.origins import groups_of
from spinn_keras.layers.sparse_input_dense import SparseInputDense

__all__ = ["SparseInputDense", "groups_of"]
