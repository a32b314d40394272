"""The layer whose inputs the sparse group lasso selects."""

import math
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from spinn_keras._utils.plugin_checks import check_number
from spinn_keras._utils.registration import PACKAGE
from spinn_keras.core.groups import Groups, resolve_factors, resolve_groups
from spinn_keras.core.penalty import SparseGroupPenalty

__all__ = ["SparseInputDense"]

# Keras takes each of these as an object, a function, a name or a config.
_Initializer: TypeAlias = keras.Initializer | Callable[..., tf.Tensor] | str | dict[str, Any]
_WeightFunction: TypeAlias = Callable[[tf.Tensor], tf.Tensor] | str | dict[str, Any] | None

# Tells whether the running train step applies the prox to a kernel. `ProximalCallback` sets it.
gets_prox: ContextVar[Callable[[keras.Variable], bool]] = ContextVar(
    "gets_prox", default=lambda kernel: False
)


@keras.saving.register_keras_serializable(PACKAGE)
class SparseInputDense(keras.layers.Layer):
    """A densely connected layer that learns which of its inputs to use.

    It computes `activation(inputs @ kernel + bias)`, and adds to the training objective

        strength · Σ_j w_j · ((1 − group_ratio) · ‖θ_j‖₁ + group_ratio · ‖θ_j‖₂)

    where θ_j is row j of the kernel. The penalty has no gradient at zero, so it is applied by a
    proximal step: train with `ProximalCallback`, `GISTModel` or `GISTSequential`.

    Args:
        units: Positive integer, the size of the output.
        activation: As in `keras.layers.Dense`, like `use_bias`, the initializers, the
            regularizers and the constraints.
        strength: Weight of the penalty, 0 or more. It can be assigned at any time.
        group_ratio: From 0 (the lasso) to 1 (the group lasso). It can be assigned at any time.
        groups: Inputs that share one ℓ₂ norm, weighted by the square root of their number:
            a label for each input, or lists of input positions.
        penalty_factors: The weights w, one for each input. 0 leaves an input unpenalised.

    Input shape:
        `(batch_size, ..., inputs)`

    Output shape:
        `(batch_size, ..., units)`

    Example:

    ```python
    layer = SparseInputDense(10, strength=0.05, activation="tanh")
    model = keras.Sequential([keras.Input((100,)), layer, keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.fit(x, y, epochs=50, callbacks=[ProximalCallback()])
    layer.get_support()
    ```
    """

    def __init__(
        self,
        units: int,
        activation: str | Callable[[tf.Tensor], tf.Tensor] | None = None,
        *,
        strength: float = 0.01,
        group_ratio: float = 0.9,
        groups: Groups | None = None,
        penalty_factors: ArrayLike | None = None,
        use_bias: bool = True,
        kernel_initializer: _Initializer = "glorot_uniform",
        bias_initializer: _Initializer = "zeros",
        kernel_regularizer: _WeightFunction = None,
        bias_regularizer: _WeightFunction = None,
        activity_regularizer: _WeightFunction = None,
        kernel_constraint: _WeightFunction = None,
        bias_constraint: _WeightFunction = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.units = int(check_number("units", units, 1, math.inf, integer=True))
        self.activation = keras.activations.get(activation)
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.bias_constraint = keras.constraints.get(bias_constraint)
        self.groups = _as_plain_data(groups)
        self.penalty_factors = _as_plain_data(penalty_factors)
        self.input_spec = keras.InputSpec(min_ndim=2)
        self.supports_masking = True
        # Variables, so that a traced step sees a new value. Not Keras weights, so that the
        # weights are those of `Dense`, and restoring them leaves the penalty as it was set.
        with tf.init_scope():
            self._strength = tf.Variable(0.0, dtype=tf.float64, trainable=False)
            self._group_ratio = tf.Variable(0.0, dtype=tf.float64, trainable=False)
            self.strength = strength
            self.group_ratio = group_ratio

    @property
    def strength(self) -> float:
        """The weight of the penalty. A new value takes effect at the next step."""
        return _read(self._strength)

    @strength.setter
    def strength(self, value: float) -> None:
        self._strength.assign(check_number("strength", value, 0, math.inf))

    @property
    def group_ratio(self) -> float:
        """The group lasso's share of the penalty. A new value takes effect at the next step."""
        return _read(self._group_ratio)

    @group_ratio.setter
    def group_ratio(self, value: float) -> None:
        self._group_ratio.assign(check_number("group_ratio", value, 0, 1))

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        n_inputs = input_shape[-1]
        if n_inputs is None:
            raise ValueError(
                "The last axis of the inputs of `SparseInputDense` must have a known size. "
                f"Received: input_shape={input_shape}"
            )
        self._factors = resolve_factors(self.penalty_factors, n_inputs)
        self._group_ids = resolve_groups(self.groups, self._factors)
        self.kernel = self.add_weight(
            name="kernel",
            shape=(n_inputs, self.units),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
            constraint=_KernelWatch(self),
        )
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight(
                name="bias",
                shape=(self.units,),
                initializer=self.bias_initializer,
                regularizer=self.bias_regularizer,
                constraint=self.bias_constraint,
            )
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: n_inputs})

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = keras.ops.matmul(inputs, self.kernel)
        if self.bias is not None:
            outputs = keras.ops.add(outputs, self.bias)
        return self.activation(outputs)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.units)

    def get_support(self, indices: bool = False) -> np.ndarray:
        """A boolean mask of the inputs whose row is not zero, or with `indices` their positions."""
        mask = np.count_nonzero(self._kernel_values(), axis=1) > 0
        return np.flatnonzero(mask) if indices else mask

    def input_norms(self) -> np.ndarray:
        """The ℓ₂ norm of each input's row of the kernel, of shape `(inputs,)`."""
        return np.linalg.norm(self._kernel_values(), axis=1)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "strength": self.strength,
            "group_ratio": self.group_ratio,
            "groups": _as_plain_data(self.groups),
            "penalty_factors": _as_plain_data(self.penalty_factors),
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "bias_regularizer": keras.regularizers.serialize(self.bias_regularizer),
            "kernel_constraint": keras.constraints.serialize(self.kernel_constraint),
            "bias_constraint": keras.constraints.serialize(self.bias_constraint),
        }

    def _kernel_values(self) -> np.ndarray:
        if not self.built:
            raise ValueError(
                f"Layer '{self.name}' has no kernel yet. Call it on some inputs, or fit its model."
            )
        return np.asarray(keras.ops.convert_to_numpy(self.kernel), dtype=np.float64)


def penalty_of(layer: SparseInputDense, dtype: tf.DType) -> SparseGroupPenalty:
    """The layer's penalty, in tensors that follow later changes of its strength and ratio."""
    return SparseGroupPenalty(
        tf.cast(tf.convert_to_tensor(layer._strength), dtype),
        tf.cast(tf.convert_to_tensor(layer._group_ratio), dtype),
        tf.cast(tf.constant(layer._factors), dtype),
        None if layer._group_ids is None else tf.constant(layer._group_ids),
    )


def sparse_layer_of(variable: keras.Variable) -> SparseInputDense | None:
    """The layer whose kernel `variable` is. It finds layers however deep they are nested."""
    watch = variable.constraint
    return watch.layer if isinstance(watch, _KernelWatch) else None


def active_input_logs(model: keras.Model) -> dict[str, int]:
    """`active_inputs` and, like Keras's `loss` for several outputs, each layer's share of it."""
    layers = [layer for layer in map(sparse_layer_of, model.weights) if layer is not None]
    counts = [int(layer.get_support().sum()) for layer in layers]
    logs = {"active_inputs": sum(counts)} if layers else {}
    if len(layers) > 1:
        for layer, count in zip(layers, counts, strict=True):
            key = f"{layer.name}_active_inputs"
            logs[key] = logs.get(key, 0) + count
    return logs


class _KernelWatch(keras.constraints.Constraint):
    """Warns of an update without the prox. Every Keras optimizer calls a variable's constraint."""

    def __init__(self, layer: SparseInputDense) -> None:
        self.layer = layer

    def __call__(self, kernel: keras.Variable) -> tf.Tensor:
        if not gets_prox.get()(kernel):
            warnings.warn(
                f"Layer '{self.layer.name}' is being trained without its penalty, so it will "
                "drop no input. Pass `callbacks=[ProximalCallback()]` to `fit()`, or use "
                "`GISTModel` or `GISTSequential`.",
                stacklevel=2,
            )
        constraint = self.layer.kernel_constraint
        return kernel if constraint is None else constraint(kernel)


def _read(variable: tf.Variable) -> float:
    with tf.init_scope():
        return float(variable.numpy())


def _as_plain_data(value: Any) -> Any:
    """Arrays, ranges and the like as nested lists, which a Keras config can hold."""
    if isinstance(value, np.ndarray | np.generic | tf.Tensor):
        return np.asarray(value).tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
        return [_as_plain_data(item) for item in value]
    return value
