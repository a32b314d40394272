"""The largest input that is read. Beyond it, a quick refusal beats running out of memory."""

MAX_BYTES = 500_000_000
MAX_CELLS = 50_000_000


def check_size(source: object, *, n_bytes: int = 0, n_cells: int = 0) -> None:
    for size, limit, unit in ((n_bytes, MAX_BYTES, "bytes"), (n_cells, MAX_CELLS, "cells")):
        if size > limit:
            raise ValueError(
                f"{source} is too large: unpacked, it has more than the limit of {limit:,} {unit}. "
                "Keep fewer rows or columns, or load it yourself and fit from Python."
            )
