"""Stock copies of single layers, on some of their input columns."""

from typing import Any

import keras
import numpy as np
from keras import layers

from spinn_keras.layers.sparse_input_dense import SparseInputDense, sparse_layer_of

_DENSE_SETTINGS = ["units", "activation", "use_bias", "trainable", "activity_regularizer"]
_DENSE_SETTINGS += [
    "kernel_regularizer",
    "bias_regularizer",
    "kernel_constraint",
    "bias_constraint",
]


class StockCopies:
    """Calls the copy of a layer. One that is called twice on the same columns has one copy."""

    def __init__(self, taken_names: list[str]) -> None:
        self._names = set(taken_names)
        self._copies: dict[tuple[int, str], list[Any]] = {}

    def __call__(self, operation: Any, kept: np.ndarray | None, *args: Any, **kwargs: Any) -> Any:
        """`kept` are the columns that `args[0]` still has, if that matters to `operation`."""
        key = (id(operation), str(kept is None or kept.tolist()))
        if key not in self._copies:
            self._copies[key] = self._copied(operation, kept, args[0] if args else None)
        if isinstance(operation, layers.Normalization):
            (values,) = args
            for step in self._copies[key]:
                values = step(values)
            return values
        (copy,) = self._copies[key]
        is_new = copy is not operation and not copy.built
        outputs = copy(*args, **kwargs)
        if is_new and copy.weights:
            _fill(copy, operation, kept)
        return outputs

    def name(self, wanted: str) -> str:
        """Nested models may use one name twice, and a shared layer may need several copies."""
        name = wanted
        while name in self._names:
            name += "_copy"
        self._names.add(name)
        return name

    def _copied(self, operation: Any, kept: np.ndarray | None, first: Any) -> list[Any]:
        if not isinstance(operation, keras.Layer):
            return [operation]
        name = self.name(operation.name)
        if isinstance(operation, layers.Normalization):
            return _as_steps(operation, kept, name, first.shape)
        return [_empty_copy(operation, kept, name)]


def _empty_copy(layer: keras.Layer, kept: np.ndarray | None, name: str) -> keras.Layer:
    """Or `layer` itself, if it has no weights or its config would not rebuild it."""
    if isinstance(layer, SparseInputDense):
        settings = {each: getattr(layer, each) for each in _DENSE_SETTINGS}
        return layers.Dense(**settings, name=name, dtype=layer.dtype_policy)
    if any(map(sparse_layer_of, layer.weights)):
        raise ValueError(
            f"`prune` cannot see into the `call()` of layer '{layer.name}', which holds a "
            "`SparseInputDense`. Make that part a functional model."
        )
    changes: dict[str, Any] = {"name": name}
    if isinstance(layer, layers.Rescaling) and kept is not None:
        changes |= {each: _narrowed(getattr(layer, each), kept) for each in ("scale", "offset")}
    if isinstance(layer, layers.Dropout) and kept is not None and layer.noise_shape:
        *others, last = layer.noise_shape
        changes["noise_shape"] = (*others, last and min(last, len(kept)))
    # A vocabulary, and the constants of a `Normalization` inside it, are in no config.
    is_adapted = hasattr(layer, "adapt") or any(each.name == "count" for each in layer.weights)
    if is_adapted or (not layer.weights and changes == {"name": layer.name}):
        return layer
    try:
        copy = layer.from_config(layer.get_config() | changes)
    except (NotImplementedError, TypeError, ValueError):
        return layer
    is_stock = type(layer).__module__.startswith("keras.")
    return copy if is_stock or _has_same_constants(copy, layer, changes) else layer


def _has_same_constants(copy: keras.Layer, layer: keras.Layer, changes: dict[str, Any]) -> bool:
    """A user's config may leave out an argument, or an attribute that was assigned later."""
    own = vars(copy).keys() - vars(keras.Layer(name="bare")).keys() - changes.keys()
    return all(
        np.array_equal(value, vars(copy)[name])
        for name, value in vars(layer).items()
        if name in own and isinstance(value, int | float | str | np.generic | np.ndarray)
    )


def _fill(copy: keras.Layer, layer: keras.Layer, kept: np.ndarray | None) -> None:
    weights = layer.get_weights()
    if kept is not None and isinstance(layer, SparseInputDense):
        weights[0] = weights[0][kept]
    elif kept is not None:
        pairs = zip(weights, copy.weights, strict=True)
        weights = [old if old.shape == new.shape else old[..., kept] for old, new in pairs]
    copy.set_weights(weights)


def _as_steps(
    layer: layers.Normalization, kept: np.ndarray | None, name: str, shape: tuple[int | None, ...]
) -> list[keras.Layer]:
    """Keras exports a `Normalization` to ONNX with its constants as further inputs.

    In one step, a large mean would blur the result. A `Rescaling` cannot take the factors, since
    it turns them under `image_data_format="channels_first"`.
    """
    constants = (keras.ops.convert_to_numpy(each)[0] for each in (layer.mean, layer.variance))
    mean, variance = (np.array(_narrowed(each, kept), float) for each in constants)
    axes = [axis + 1 for axis, size in enumerate(mean.shape) if size > 1]
    settings = {"name": name, "dtype": layer.dtype_policy}
    if len(axes) > 1:
        constants_of = {"mean": mean.squeeze(), "variance": variance.squeeze()}
        return [layers.Normalization(axes, **constants_of, invert=layer.invert, **settings)]
    spread = np.maximum(np.sqrt(variance), keras.config.epsilon()).ravel()
    factors = spread if layer.invert else 1 / spread
    if axes:
        scale = layers.BatchNormalization(
            axes[0], epsilon=0.0, center=False, trainable=False, **settings
        )
        scale.build(shape)
        scale.set_weights([factors, np.zeros_like(factors), np.ones_like(factors)])
    else:
        scale = layers.Rescaling(factors.item(), **settings)
    offset = (mean if layer.invert else -mean).tolist()
    shift = layers.Rescaling(1, offset, name=f"{name}_shift", dtype=layer.dtype_policy)
    return [scale, shift] if layer.invert else [shift, scale]


def _narrowed(value: Any, kept: np.ndarray | None) -> Any:
    has_columns = kept is not None and np.ndim(value) and np.shape(value)[-1] > 1
    return np.asarray(value)[..., kept].tolist() if has_columns else value
