"""A fitted network, from raw inputs to predictions in the user's units."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spinn_keras.families import LINKS

Levels = Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class Predictor:
    """Dense layers, in float64, on the selected columns `inputs` of `n_inputs`.

    Attributes:
        weights: Kernels and biases in turn, with all scaling folded in. The first kernel has a
            row for each column that `one_hot` makes of the selected ones.
        link: The activation of the last layer, as Keras names it.
        dtype: `"float64"` if float32 would blur a selected input or the target.
        means: For each row of the first kernel, the training mean, which fills a gap. `None` in
            a run of format 1.
        scales: Likewise, the standard deviation that the fit divided by.
        levels: The labels of each categorical column, by position. An unused one has none.
    """

    n_inputs: int
    inputs: np.ndarray
    weights: list[np.ndarray]
    activation: str
    link: str
    dtype: str
    means: np.ndarray | None = None
    scales: np.ndarray | None = None
    levels: Levels = field(default_factory=dict)

    @property
    def selected_levels(self) -> Levels:
        """`levels`, by position among the selected columns."""
        used = enumerate(self.inputs.tolist())
        return {place: self.levels[column] for place, column in used if column in self.levels}

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.on_selected(X[:, self.inputs])

    def __setstate__(self, state: dict[str, object]) -> None:
        # Pickles of earlier releases have `classifies` for `link`, and perhaps no `levels`.
        link = "softmax" if state.get("classifies") else "linear"
        self.__dict__.update({"levels": {}, "link": link, **state})

    def digest(self) -> str:
        """It changes with any number that a prediction depends on."""
        arrays = [self.inputs, *self.weights, *([] if self.means is None else [self.means])]
        return hashlib.sha256(b"".join(each.astype("<f8").tobytes() for each in arrays)).hexdigest()

    def narrowed(self) -> "Predictor":
        """The same network, for a table of just the selected columns."""
        count = len(self.inputs)
        return replace(self, n_inputs=count, inputs=np.arange(count), levels=self.selected_levels)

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
        values = values @ self.weights[0] + self.weights[1]
        for kernel, bias in zip(self.weights[2::2], self.weights[3::2], strict=True):
            values = np.tanh(values) if self.activation == "tanh" else np.maximum(values, 0)
            values = values @ kernel + bias
        return LINKS[self.link].inverse(values)


def one_hot(values: np.ndarray, levels: Levels) -> np.ndarray:
    """The numeric columns, then an indicator for each label of each categorical one.

    A gap is NaN in all of its indicators.
    """
    if not levels:
        return values
    parts = [np.delete(values, list(levels), axis=1)]
    for column, labels in sorted(levels.items()):
        codes = values[:, [column]]
        parts.append(np.where(np.isnan(codes), np.nan, codes == np.arange(len(labels))))
    return np.hstack(parts)


def one_hot_sources(n_columns: int, levels: Levels) -> np.ndarray:
    """For each column that `one_hot` makes, the column that it comes from."""
    repeated = [np.full(len(labels), column) for column, labels in sorted(levels.items())]
    return np.concatenate([np.delete(np.arange(n_columns), list(levels)), *repeated])
