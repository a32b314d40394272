"""Reading and writing tables. Nothing here imports TensorFlow."""

from spinn_keras.tables.columns import typed_columns
from spinn_keras.tables.gathering import read_data
from spinn_keras.tables.table import require_columns
from spinn_keras.tables.writing import write_table

__all__ = ["read_data", "require_columns", "typed_columns", "write_table"]
