"""A trained model as one of stock layers that takes only the selected columns."""

import warnings
from collections import defaultdict
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from spinn_keras.layers.origins import has_mask, is_graph
from spinn_keras.layers.sparse_input_dense import SparseInputDense, sparse_layer_of
from spinn_keras.models.graph import Call, Graph, input_like, replaced, tensors_in
from spinn_keras.models.stock_copies import StockCopies

# The need of a mask, which looks at whatever columns others need.
_ANY_COLUMNS = -1


def prune(model: keras.Model) -> tuple[keras.Model, np.ndarray | dict[str, np.ndarray]]:
    """A copy of `model` with `Dense` for each `SparseInputDense`, on the selected columns alone.

    An input narrows if a sparse layer reads it, directly or through `Concatenate`, a flattened
    `Embedding`, `TimeDistributed` or layers that treat each column alone: Normalization,
    BatchNormalization, Rescaling, Masking, dropout and noise. An input of which nothing is left,
    such as a feature of a `FeatureSpace`, is dropped. A layer that its config cannot rebuild is
    shared with `model`. A narrowed `Masking` sees only the selected channels, so a `mask_value`
    that real steps are likely to have, such as 0, gives a warning.

    Args:
        model: A built `Sequential` or functional model. It may nest others.

    Returns:
        The model, not compiled, and the positions of the columns that it takes. If the selection
        concerns several inputs, the positions are in a dict, under the names of those that stay.

    Example:

    ```python
    small, columns = prune(model)
    small.predict(x[:, columns])
    ```
    """
    pruning = Pruning(model)
    pruning.check()
    inputs, columns, direct = tensors_in(pruning.graph.inputs), pruning.columns, pruning.direct()
    changed = {it.name for it in inputs if len(columns.get(it.name, ())) < _width(it)} | direct
    if len(changed) == 1 and (direct or len(inputs) == 1) and len(columns) == len(inputs):
        return pruning.copy(), columns[changed.pop()]
    named = changed if direct and len(columns) == len(inputs) else columns
    return pruning.copy(), {name: kept for name, kept in columns.items() if name in named}


class Pruning:
    """The columns of each tensor of a model that its output needs, and a copy with just those.

    Attributes:
        columns: The positions of those of each input that has any, by its name.
    """

    def __init__(self, model: keras.Model) -> None:
        if not is_graph(model):
            raise ValueError(
                "`prune` needs a built `Sequential` or functional model, since it cannot see into "
                "a `call()`. For a subclassed model, give it `keras.Model(inputs, "
                "model.call(inputs))`, where `inputs` is a `keras.Input` or a structure of them. "
                f"Received: {type(model).__name__}"
            )
        self._name, self.graph = model.name, Graph(model)
        self._needs: dict[int, set[int]] = defaultdict(set)
        self._inner: dict[int, Pruning] = {}
        for tensor in tensors_in(self.graph.outputs):
            self._need(tensor)
        self._live = [call for call in reversed(self.graph.calls) if self._trace_back(call)][::-1]
        inputs = [each for each in tensors_in(self.graph.inputs) if self._needs[id(each)]]
        self.columns = {
            each.name: np.array(
                sorted(self._needs[id(each)] - {_ANY_COLUMNS} or range(_width(each)))
            )
            for each in inputs
        }

    def check(self) -> None:
        """Raises if no input narrows where the user expects it."""
        inputs = tensors_in(self.graph.inputs)
        if self.columns and any(len(self.columns.get(it.name, ())) < _width(it) for it in inputs):
            return
        for tensor in inputs:
            readers = self.last_readers(tensor)
            others = [call for call in readers if not self._selects(call)]
            if others and len(others) < len(readers):
                raise ValueError(
                    f"Input '{tensor.name}' cannot narrow, because '{others[0].operation.name}' "
                    "reads all of it too. Give that part of the model an input of its own."
                )
        selectors = [call for call in self.graph.calls if self._selects(call)]
        if not self.direct() and not any(self._follows_a_table(call) for call in selectors):
            raise ValueError(
                "`prune` needs a `SparseInputDense` that reads an input of the model, directly or "
                f"through layers that treat each column alone. Model '{self._name}' has none."
            )
        if not self.columns:
            raise ValueError(
                f"No column of input '{inputs[0].name}' is selected. Lower the `strength`."
            )

    def direct(self) -> set[str]:
        """The inputs that a sparse layer reads with nothing but columnwise layers between."""
        inputs = tensors_in(self.graph.inputs)
        return {it.name for it in inputs if any(map(self._selects, self.last_readers(it)))}

    def last_readers(self, tensor: keras.KerasTensor) -> list[Call]:
        """The calls that read `tensor`, looking through the columnwise ones."""
        return [
            last
            for call in self.graph.readers(tensor)
            if not self.graph.is_mask(call)
            for last in (self.last_readers(call.outputs) if call.is_columnwise else [call])
        ]

    def rows_of(self, tensor: keras.KerasTensor) -> tuple[SparseInputDense, np.ndarray] | None:
        """A sparse layer that `tensor` reaches, and the first of its rows for each column."""
        for call in self.last_readers(tensor):
            places = np.arange(_width(tensor))
            if isinstance(call.operation, SparseInputDense):
                return call.operation, places
            if inner := self._inner.get(id(call)):
                found = inner.rows_of(inner.graph.inputs)
            elif parts := call.joined:
                own = next(n for n, part in enumerate(parts) if self._source(part) is tensor)
                found = self.rows_of(call.outputs)
                found = found and (found[0], found[1][places + sum(map(_width, parts[:own]))])
            else:
                flat = next(filter(self.graph.embedded, self.graph.readers(call.outputs)), None)
                found = flat and self.rows_of(flat.outputs)
                found = found and (found[0], found[1][:: call.outputs.shape[-1]])
            if found:
                return found
        return None

    def copy(self) -> keras.Model:
        # By the id of each tensor: its copy, and the columns that this still has.
        self._copies: dict[int, Any] = {}
        self._kept: dict[int, np.ndarray] = {}
        for tensor in tensors_in(self.graph.inputs):
            if (kept := self.columns.get(tensor.name)) is not None:
                width = len(kept) if len(kept) < _width(tensor) else None
                self._copies[id(tensor)], self._kept[id(tensor)] = input_like(tensor, width), kept
        self._stock = StockCopies(list(self.columns))
        for call in self._live:
            outputs, kept = self._copy_of(call)
            for old, new in zip(tensors_in(call.outputs), tensors_in(outputs), strict=True):
                self._copies[id(old)] = new
                self._kept[id(old)] = np.arange(_width(old)) if kept is None else kept
        self._warn_of_masks()
        inputs = _with_only(self.graph.inputs, set(self.columns))
        small = keras.Model(*replaced((inputs, self.graph.outputs), self._copies), name=self._name)
        small(small.input)  # Keras exports no model that was never called.
        return small

    def _warn_of_masks(self) -> None:
        """No copy can tell padding from a real step that differs only in dropped channels."""
        for call in self.graph.calls:
            is_narrowed = len(self._kept.get(id(call.first), ())) < _width(call.first)
            layer = call.operation
            # Flags, counts and imputed means are 0 or ±1. Padding further out was chosen as rare.
            if is_narrowed and isinstance(layer, layers.Masking) and abs(layer.mask_value) <= 1:
                warnings.warn(
                    f"Layer '{layer.name}' now sees only the selected channels. Where they all "
                    f"equal {layer.mask_value} in a real step, the pruned model masks that step "
                    "and may predict differently. If that can happen, pad with a `mask_value` "
                    "that the data never have, such as -999.",
                    stacklevel=4,
                )

    def _need(self, tensor: keras.KerasTensor, columns: Any = None) -> None:
        self._needs[id(tensor)].update(range(_width(tensor)) if columns is None else columns)

    def _trace_back(self, call: Call) -> bool:
        """Notes what `call` needs of its inputs, if anything needs its outputs."""
        if not any(self._needs[id(each)] for each in tensors_in(call.outputs)):
            return False
        operation, wanted = call.operation, self._needs[id(tensors_in(call.outputs)[0])]
        whole = call.inputs[1:]
        if isinstance(operation, SparseInputDense):
            self._need(call.first, operation.get_support(indices=True).tolist())
        elif isinstance(operation, layers.TimeDistributed) and self._narrows_inside(call):
            self._need(call.first, *self._inner[id(call)].columns.values())
        elif call.is_columnwise or self._embeds_a_table(call):
            self._need(call.first, wanted)
        elif parts := call.joined:
            ends, whole = np.cumsum([0, *map(_width, parts)]).tolist(), []
            for part, start, end in zip(parts, ends, ends[1:], strict=False):
                self._need(part, [column - start for column in wanted if start <= column < end])
        elif self.graph.embedded(call):
            # Of the embedded table, the needs are places in the table.
            self._need(call.first, [column // call.first.shape[-1] for column in wanted])
        elif self.graph.is_mask(call):
            self._need(call.first, [_ANY_COLUMNS])
        else:
            whole = call.inputs
        for tensor in whole:
            self._need(tensor)
        return True

    def _copy_of(self, call: Call) -> tuple[Any, np.ndarray | None]:
        """The outputs in the copy, and the columns that they have unless they have all."""
        operation, kept = call.operation, self._kept.get(id(call.first))
        args, kwargs = replaced((call.args, call.kwargs), self._copies)
        if parts := call.joined:
            return self._joined(call, parts)
        if isinstance(operation, SparseInputDense) and not operation.get_support().any():
            return self._constant(call), None
        if inner := self._inner.get(id(call)):
            inner.columns = dict.fromkeys(inner.columns, self._kept[id(call.first)])
            wrapper = layers.TimeDistributed(inner.copy(), name=self._stock.name(operation.name))
            return wrapper(*args, **kwargs), None
        if isinstance(operation, layers.TimeDistributed) and call.is_columnwise:
            step = keras.Input(args[0].shape[2:], dtype=args[0].dtype)
            each_step = keras.Model(step, self._stock(operation.layer, kept, step))
            wrapper = layers.TimeDistributed(each_step, name=self._stock.name(operation.name))
            return wrapper(*args, **kwargs), kept
        if kept is not None and self.graph.embedded(call):
            width, name = call.first.shape[-1], self._stock.name(operation.name)
            flat = layers.Flatten("channels_last", name=name, dtype=operation.dtype_policy)(*args)
            return flat, (kept[:, None] * width + np.arange(width)).ravel()
        narrows = isinstance(operation, SparseInputDense) or call.is_columnwise
        outputs = self._stock(operation, kept if narrows else None, *args, **kwargs)
        return outputs, kept if call.is_columnwise or self._embeds_a_table(call) else None

    def _joined(self, call: Call, parts: list[keras.KerasTensor]) -> tuple[Any, np.ndarray]:
        starts, wanted = np.cumsum([0, *map(_width, parts)]), self._needs[id(call.outputs)]
        staying = [
            (self._copies[id(part)], self._kept[id(part)] + start)
            for part, start in zip(parts, starts, strict=False)
            if not wanted.isdisjoint(range(start, start + _width(part)))
        ]
        tensors, columns = zip(*staying, strict=True)
        joined = tensors[0]
        if len(tensors) > 1:
            name = self._stock.name(call.operation.name)
            joined = layers.Concatenate(name=name, dtype=call.outputs.dtype)(list(tensors))
        # One part without a mask unmasks every step, and it may have gone. A copy has no mask.
        if all(map(has_mask, tensors)) and not all(map(has_mask, parts)):
            joined = ops.copy(joined)
        return joined, np.concatenate(columns)

    def _constant(self, call: Call) -> keras.KerasTensor:
        """The output of a layer with no input left. Another input tells the number of rows."""
        inputs = replaced(
            _with_only(tensors_in(self.graph.inputs), set(self.columns)), self._copies
        )
        numeric = [each for each in inputs if each.dtype != "string"]
        if not numeric or len(call.first.shape) != 2:
            raise ValueError(
                f"Layer '{call.operation.name}' has no input left. Lower its `strength`."
            )
        zeros = layers.Flatten()(ops.zeros_like(numeric[0], dtype=keras.config.floatx()))[:, :1]
        return self._stock(call.operation, np.zeros(1, int), zeros)

    def _narrows_inside(self, call: Call) -> bool:
        """Whether the layer in a `TimeDistributed` holds a sparse one. It is then pruned alone."""
        if not any(map(sparse_layer_of, call.operation.weights)):
            return False
        step = keras.Input(call.first.shape[2:], dtype=call.first.dtype, name="step")
        inner = Pruning(keras.Model(step, call.operation.layer(step)))
        if not inner.columns:
            inner.check()
        self._inner[id(call)] = inner
        return True

    def _selects(self, call: Call) -> bool:
        inner = self._inner.get(id(call))
        return isinstance(call.operation, SparseInputDense) or bool(inner and inner.direct())

    def _embeds_a_table(self, call: Call) -> bool:
        is_embedding = isinstance(call.operation, layers.Embedding)
        return is_embedding and any(map(self.graph.embedded, self.graph.readers(call.outputs)))

    def _follows_a_table(self, call: Call) -> bool:
        """Whether a sparse layer reads joined or embedded inputs."""
        maker = self.graph.maker(self._source(call.first))
        return maker is not None and bool(maker.joined or self.graph.embedded(maker))

    def _source(self, tensor: keras.KerasTensor) -> keras.KerasTensor:
        """The tensor whose columns `tensor` has, through columnwise layers."""
        maker = self.graph.maker(tensor)
        return self._source(maker.first) if maker and maker.is_columnwise else tensor


def _width(tensor: keras.KerasTensor) -> int:
    return (tensor.shape[-1] or 1) if len(tensor.shape) > 1 else 1


def _with_only(inputs: Any, names: set[str]) -> Any:
    """A structure of inputs without those whose names are not among `names`."""
    if isinstance(inputs, keras.KerasTensor):
        return inputs

    def stays(part: Any) -> bool:
        return any(tensor.name in names for tensor in tensors_in(part))

    if isinstance(inputs, dict):
        return {key: _with_only(part, names) for key, part in inputs.items() if stays(part)}
    return [_with_only(part, names) for part in inputs if stays(part)]
