"""Reading and writing tables. Nothing here imports TensorFlow."""

from spinn_keras.tables.cells import is_missing
from spinn_keras.tables.columns import numbers, typed_columns
from spinn_keras.tables.gathering import read_data
from spinn_keras.tables.reading import read_table
from spinn_keras.tables.table import require_columns
from spinn_keras.tables.writing import write_table

__all__ = [
    "is_missing",
    "numbers",
    "read_data",
    "read_table",
    "require_columns",
    "typed_columns",
    "write_table",
]
