"""A fitted model, from raw inputs to predictions in the user's units."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from spinn_keras.core.curves import Curves
from spinn_keras.core.logs import Logs
from spinn_keras.core.matrices import Matrix, dense
from spinn_keras.core.parts import Part, total
from spinn_keras.families import LINKS

Levels = Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class Predictor:
    """A model, in float64, on the selected columns `inputs` of `n_inputs`.

    Attributes:
        parts: One, or in a stored model of format 4 several to sum, with all scaling folded in.
            Their inputs are among the columns that `one_hot` makes of the selected ones.
        link: The activation of the last layer, as Keras names it.
        dtype: `"float64"` if float32 would blur a selected input or the target.
        means: For each of those columns, the training mean, which fills a gap. `None` in a run
            of format 1.
        scales: Likewise, the standard deviation that the fit divided by.
        levels: The labels of each categorical column, by position. An unused one has none.
        logs: They are taken first, of the table's own columns.
    """

    n_inputs: int
    inputs: np.ndarray
    parts: tuple[Part, ...]
    link: str
    dtype: str
    means: np.ndarray | None = None
    scales: np.ndarray | None = None
    levels: Levels = field(default_factory=dict)
    logs: Logs | None = None

    @property
    def weights(self) -> list[np.ndarray]:
        """Those of the first part, and as a rule the only one."""
        return self.parts[0].weights

    @property
    def reads(self) -> np.ndarray:
        """The columns that a prediction needs: the selected ones, and those of a row's total."""
        return self.inputs if self.logs is None else np.union1d(self.inputs, self.logs.columns)

    @property
    def selected_levels(self) -> Levels:
        """`levels`, by position among the selected columns."""
        return self.levels_among(self.inputs)

    def usual_range(self, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """For each column that `one_hot` makes: its mean ± `reach` deviations.

        A constant has no limits, and nor has a model without means.
        """
        n_columns = len(one_hot_sources(len(self.inputs), self.selected_levels))
        if self.means is None or self.scales is None:
            return np.full(n_columns, -np.inf), np.full(n_columns, np.inf)
        distances = np.where(self.scales > 0, reach * self.scales, np.inf)
        return self.means - distances, self.means + distances

    def levels_among(self, columns: np.ndarray) -> Levels:
        used = enumerate(columns.tolist())
        return {place: self.levels[column] for place, column in used if column in self.levels}

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.on_selected(self.selected(X[:, self.reads]))

    def to_plain(self) -> dict[str, Any]:
        """Its fields as dicts of arrays, which a pickle can hold without naming our classes."""
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Predictor":
        """From what `to_plain` gave. A field that has been added since takes its default."""
        parts = tuple(_part_from_plain(part) for part in plain["parts"])
        logs = None if plain["logs"] is None else Logs(**plain["logs"])
        return cls(**{**plain, "parts": parts, "logs": logs})

    def digest(self) -> str:
        """It changes with any number that a prediction depends on."""
        arrays = [self.inputs]
        for part in self.parts:
            arrays += part.weights + ([part.inputs, *part.curves.arrays] if part.curves else [])
            arrays += [] if part.direct is None else [part.direct]
        arrays += [] if self.means is None else [self.means]
        arrays += [self.logs.columns, self.logs.floors, self.logs.prevalent] if self.logs else []
        return hashlib.sha256(b"".join(each.astype("<f8").tobytes() for each in arrays)).hexdigest()

    def narrowed(self) -> "Predictor":
        """The same model, for a table of just the columns that it `reads`."""
        reads = self.reads
        return replace(
            self,
            n_inputs=len(reads),
            inputs=np.searchsorted(reads, self.inputs),
            levels=self.levels_among(reads),
            logs=self.logs and self.logs.among(reads),
        )

    def selected(self, read: np.ndarray) -> np.ndarray:
        """From the columns that it `reads` to the selected ones, after any logs."""
        if self.logs is None:
            return read
        values, places = read.copy(), np.searchsorted(self.reads, self.logs.columns)
        values[:, places] = self.logs(read[:, places])
        return values[:, np.searchsorted(self.reads, self.inputs)]

    def on_selected(self, selected: np.ndarray) -> np.ndarray:
        """`selected` has NaN for a gap, and for a category its position in `levels`."""
        values = one_hot(selected, self.selected_levels)
        if np.isnan(values).any():
            if self.means is None:
                raise ValueError(
                    "A selected feature has a missing value (NaN), and this model was saved in "
                    "format 1, which has no means to fill it with. Fill it, or fit again."
                )
            values = np.where(np.isnan(values), self.means, values)
        return LINKS[self.link].inverse(total(self.parts, values.T).T)


def _part_from_plain(plain: Mapping[str, Any]) -> Part:
    curves = None if plain.get("curves") is None else Curves(**plain["curves"])
    return Part(**{**plain, "curves": curves})


def one_hot(values: Matrix, levels: Levels) -> Matrix:
    """The numeric columns, then an indicator for each label of each categorical one.

    A gap is NaN in all of its indicators.
    """
    if not levels:
        return values
    parts = [values[:, np.delete(np.arange(values.shape[1]), list(levels))]]
    for column, labels in sorted(levels.items()):
        codes = dense(values[:, [column]])
        parts.append(np.where(np.isnan(codes), np.nan, codes == np.arange(len(labels))))
    return csr_array(hstack(parts)) if issparse(values) else np.hstack(parts)


def one_hot_sources(n_columns: int, levels: Levels) -> np.ndarray:
    """For each column that `one_hot` makes, the column that it comes from."""
    repeated = [np.full(len(labels), column) for column, labels in sorted(levels.items())]
    return np.concatenate([np.delete(np.arange(n_columns), list(levels)), *repeated])
