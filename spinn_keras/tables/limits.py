"""Whether a file fits in memory. If it does not, a quick refusal beats being killed."""

from spinn_keras._utils.memory import available_memory, in_units
from spinn_keras.tables.table import SoundFileError

# In bytes: a number with the copies that reading makes, and a row's name with its index.
_CELL, _ROW = 24, 400


def check_size(
    source: object, n_bytes: int = 0, n_cells: int = 0, n_rows: int = 0, free: int = 0
) -> None:
    free = free or available_memory()
    if (needed := max(n_bytes, _CELL * n_cells + _ROW * n_rows)) > free:
        raise SoundFileError(
            f"{source} is too large: reading it needs over {in_units(needed)} of memory, and "
            f"{in_units(free)} is free. Keep fewer rows or columns, or give the job more memory."
        )
