"""What the user says about a file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from os import PathLike

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras.tables.cells import in_any_case

FilePath = str | PathLike[str]
TRANSPOSE = Argument("transpose", True)


@dataclass(frozen=True)
class Request:
    """The arguments of `read_data`, and then those of the commands.

    Attributes:
        sheet: Each workbook takes the first out of it.
        wanted: The columns that flags name, which a file's own annotations give too.
        written: The columns to keep as text even if they hold numbers, or `None` for all.
        usual_id: It stands in for `id` if there is such a column.
        listed: The IDs of the labels, once those are read.
        is_shared: Whether several files of data are read with these arguments.
    """

    id: str | None = None
    transpose: bool = False
    labels: FilePath | None = None
    sheet: list[str] = field(default_factory=list)
    decimal: str | None = None
    encoding: str | None = None
    labels_id: str | None = None
    label_columns: Sequence[str] | None = None
    keep_samples: Sequence[str] = ()
    drop_samples: Sequence[str] = ()
    measure: str | None = None
    wanted: Collection[str | None] = ()
    written: Collection[str | None] | None = None
    usual_id: str | None = None
    keep_unmatched: bool = False
    listed: Collection[str] | None = None
    is_shared: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','. Received: {self.decimal!r}")
        if self.labels is None and self.labels_id is not None:
            raise ValueError(Advice(Argument("labels_id"), " needs ", Argument("labels"), "."))

    def are_written(self, names: pd.Index) -> np.ndarray:
        keys = [*(self.written or ()), self.id, self.labels_id, self.usual_id]
        return in_any_case(names, keys) | (self.written is None)
