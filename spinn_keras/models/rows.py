"""A Keras model's data as arrays that can be split, and the model's loss on them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from spinn_keras._utils import arguments
from spinn_keras.core.matrices import dense

Arrays = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]

_ROWS_AT_ONCE = 4096
# The spread of the loss over this many parts of the rows gives its standard error.
_PARTS = 20
# What `tf.data` gives as the length of a dataset that repeats for ever.
_ENDLESS = -1


class Rows(NamedTuple):
    """Arrays, or lists or dicts of arrays, as `keras.Model.fit` takes them."""

    x: Any
    y: Any
    sample_weight: Any = None

    @classmethod
    def of(cls, *parts: Any) -> "Rows":
        """From `x`, `y` and maybe weights, or from a dataset of their batches, which is read."""
        if parts and is_batched(parts[0]):
            if any(part is not None for part in parts[1:]):
                raise ValueError("A dataset must hold its own targets and weights.")
            parts = _joined(parts[0])
        if len(parts) not in (2, 3) or parts[1] is None:
            raise ValueError("The data must be arrays `x` and `y`, or a dataset of their batches.")
        rows = cls(*map(_as_arrays, parts))
        lengths = {len(array) for array in keras.tree.flatten(list(rows)) if array is not None}
        if len(lengths) > 1:
            raise ValueError(f"The arrays differ in their number of rows: {sorted(lengths)}.")
        return rows

    @classmethod
    def of_validation(cls, given: Any) -> "Rows":
        return cls.of(given) if is_batched(given) else cls.of(*given)

    @property
    def n_rows(self) -> int:
        return len(keras.tree.flatten(self.y)[0])

    def take(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(*(_each(lambda array: array[rows], part) for part in self))

    def split(self, share: float) -> tuple["Rows", "Rows"]:
        """As Keras's `validation_split`: the last rows are held out."""
        first = math.floor(self.n_rows * (1 - arguments.number("validation_split", share, 1)))
        return self.take(slice(first)), self.take(slice(first, None))

    def tensors(self) -> "Rows":
        def tensor(array: np.ndarray) -> Any:
            if array.dtype.kind in "OSU":
                return keras.ops.convert_to_tensor(array, "string")
            floats = keras.config.floatx() if array.dtype.kind == "f" else None
            return keras.ops.convert_to_tensor(array.astype(floats or array.dtype))

        return Rows(*(_each(tensor, part) for part in self))


def is_batched(data: object) -> bool:
    return isinstance(data, keras.utils.PyDataset) or hasattr(data, "as_numpy_iterator")


def batch_size_of(dataset: Any) -> int:
    return len(keras.tree.flatten(next(iter(_batches(dataset))))[0])


def data_loss(model: keras.Model, rows: Rows, regularizers: bool = False) -> float:
    """The compiled loss alone. `evaluate` adds the regularizers, and in a GIST model the penalty,
    which would favour the models that penalise least."""
    return _losses(model, rows, regularizers, 1)[0]


def loss_and_error(model: keras.Model, rows: Rows) -> tuple[float, float]:
    """`data_loss`, and its standard error."""
    loss, parts = _losses(
        model, rows, False, math.ceil(_PARTS / (1 + rows.n_rows // _ROWS_AT_ONCE))
    )
    return loss, float(np.std(parts, ddof=1) / math.sqrt(len(parts))) if len(parts) > 1 else 0.0


def _losses(
    model: keras.Model, rows: Rows, regularizers: bool, n_parts: int
) -> tuple[float, list[float]]:
    """The loss, and that on each of `n_parts` of every block of rows."""
    total, parts = 0.0, []
    for block in np.array_split(np.arange(rows.n_rows), math.ceil(rows.n_rows / _ROWS_AT_ONCE)):
        x, y, weights = rows.take(block).tensors()
        outputs = model(x, training=False)
        extra = 0 if regularizers else sum(_number(keras.ops.sum(each)) for each in model.losses)
        loss = _number(model.compute_loss(x, y, outputs, weights, training=False)) - extra
        total += loss * len(block)
        count = min(n_parts, len(block))
        # Interleaved, since the rows may be sorted.
        for own in [slice(first, None, count) for first in range(count)] if count > 1 else ():
            own_x, own_y, own_weights = (_each(itemgetter(own), each) for each in (x, y, weights))
            part = own_x, own_y, _each(_MaskedRows(own), outputs), own_weights
            parts.append(_number(model.compute_loss(*part, training=False)) - extra)
        parts += [loss] * (count == 1)
    return total / rows.n_rows, parts


class _MaskedRows(keras.Layer):
    """Some rows of an output. A plain slice would lose the mask that keeps padding from a loss."""

    def __init__(self, rows: slice) -> None:
        super().__init__(name="rows", autocast=False)
        self._rows = rows

    def call(self, inputs: Any) -> Any:
        return inputs[self._rows]

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return None if previous_mask is None else previous_mask[self._rows]


def _number(tensor: Any) -> float:
    return float(keras.ops.convert_to_numpy(tensor))


def _each(function: Any, arrays: Any) -> Any:
    return None if arrays is None else keras.tree.map_structure(function, arrays)


def _batches(dataset: Any) -> Iterable[Any]:
    is_keras = isinstance(dataset, keras.utils.PyDataset)
    if dataset.num_batches is None if is_keras else dataset.cardinality() == _ENDLESS:
        raise ValueError("The dataset must end, since its rows are split: leave out `repeat()`.")
    if is_keras:
        return map(dataset.__getitem__, range(dataset.num_batches))
    return dataset.as_numpy_iterator()


def _joined(dataset: Any) -> tuple[Any, ...]:
    batches = list(_batches(dataset))
    if not batches or not isinstance(batches[0], tuple | list):
        raise ValueError("A dataset must give batches of `(x, y)` or of `(x, y, sample_weight)`.")
    if any(np.ndim(each) == 0 for each in keras.tree.flatten(batches[0])):
        raise ValueError("The dataset gives single rows. Call its `batch()`.")
    return tuple(keras.tree.map_structure(lambda *parts: np.concatenate(parts), *batches))


def _as_arrays(part: Any) -> Any:
    if isinstance(part, Mapping):
        return {name: _as_arrays(each) for name, each in part.items()}
    if isinstance(part, list | tuple) and part and hasattr(part[0], "__array__") and part[0].shape:
        return [_as_array(each) for each in part]
    return None if part is None else _as_array(part)


def _as_array(part: pd.DataFrame | ArrayLike) -> np.ndarray:
    array = np.asarray(dense(part) if issparse(part) else part)
    if array.dtype.kind == "U":  # As Polars gives text. Keras takes it only as objects.
        return array.astype(object)
    # NumPy finds no common type for columns of floats and of booleans.
    numeric = pd.api.types.is_numeric_dtype
    if isinstance(part, pd.DataFrame) and array.dtype == object and all(map(numeric, part.dtypes)):
        return part.to_numpy(float, na_value=np.nan)
    return array
