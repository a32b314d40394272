"""What a family is told of some rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse

from spinn_keras._utils.frames import Frame
from spinn_keras._utils.types import PerRow

_TIMES = {"timedelta64", "timedelta", "datetime64", "datetime", "date"}


class Outcomes(NamedTuple):
    """The checked responses of some rows.

    Attributes:
        weights: The user's sample weights.
        side: The values of the family's `side` column, if they were given.
        reweighted: The weights of the fit, where they differ: by `class_weight`.
    """

    y: np.ndarray
    weights: np.ndarray
    side: np.ndarray | None = None
    reweighted: np.ndarray | None = None

    @property
    def fit_weights(self) -> np.ndarray:
        return self.weights if self.reweighted is None else self.reweighted

    def take(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes._make(None if each is None else each[rows] for each in self)

    def only(self, rows: np.ndarray) -> "Outcomes":
        """The same rows, with no weight on any but `rows`."""
        mask = np.isin(np.arange(len(self.y)), rows)
        reweighted = None if self.reweighted is None else self.reweighted * mask
        return self._replace(weights=self.weights * mask, reweighted=reweighted)

    @staticmethod
    def joined(parts: Sequence["Outcomes"]) -> "Outcomes":
        fields = zip(*parts, strict=True)
        return Outcomes._make(None if each[0] is None else np.concatenate(each) for each in fields)


class Column(NamedTuple):
    """What a column must hold, whether it is an argument or comes from a file.

    Attributes:
        name: That of the argument.
        accepts: Marks the valid numbers, which `rule` describes. `None` for a column of labels.
    """

    name: str
    rule: str = "a label"
    accepts: Callable[[np.ndarray], np.ndarray] | None = None
    holds_counts: bool = False

    @property
    def holds_labels(self) -> bool:
        return self.accepts is None

    def faults(self, values: np.ndarray) -> np.ndarray:
        if self.accepts is None:
            return np.asarray(pd.isna(values))
        return ~(np.isfinite(values) & self.accepts(values))

    def checked(self, given: PerRow, n_rows: int, among: np.ndarray | bool = True) -> np.ndarray:
        """A value for each row, from as many or from one for all. Those `among` must be valid."""
        if not self.holds_labels:
            check_not_times(self.name, given)
        try:
            values = np.asarray(given, object if self.holds_labels else np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"`{self.name}` must be {self.rule} in each row: {error}") from error
        if values.shape not in ((), (n_rows,), (n_rows, 1)):
            raise ValueError(
                f"`{self.name}` must hold one value for each of the {n_rows} rows. "
                f"Received: shape {values.shape}"
            )
        values = np.broadcast_to(values.ravel(), n_rows)
        if (faults := self.faults(values) & among).any():
            raise ValueError(
                f"`{self.name}` must be {self.rule} in each row. "
                f"Received: {values[faults.argmax()]} in row {faults.argmax()}"
            )
        return values


def check_not_times(name: str, given: object) -> None:
    """NumPy would count durations and dates in a unit of its own, such as nanoseconds."""
    if issparse(given):
        return
    if isinstance(given, Frame):
        suspects = given.loc[:, [dtype.kind in "mMO" for dtype in given.dtypes]]
        columns = [column for _, column in suspects.items()]
    elif (values := np.asarray(given)).dtype.names:
        columns = [values[field] for field in values.dtype.names]
    elif values.dtype.kind not in "mMO":
        return
    else:
        columns = list(values.T) if values.ndim == 2 else [values.ravel()]
    for column in columns:
        if column.dtype.kind in "mM" or infer_dtype(column) in _TIMES:
            place = f" in column {column.name!r}" if isinstance(column, pd.Series) else ""
            raise ValueError(
                f"`{name}` has dates or times{place} (datetime or timedelta), which have no one "
                "unit. Give numbers in a unit of your choice, as `durations / "
                "pd.Timedelta(days=1)` does."
            )
