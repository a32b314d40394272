"""The layer whose inputs the sparse group lasso selects."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, MutableMapping
from contextvars import ContextVar
from dataclasses import astuple
from typing import Any, Literal, TypeAlias

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from spinn_keras._utils import arguments
from spinn_keras._utils.plugin_checks import check_number
from spinn_keras._utils.registration import PACKAGE
from spinn_keras._utils.types import Tensor
from spinn_keras.core.groups import Groups, resolve_factors, resolve_groups
from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.layers.origins import calls_in, is_graph, table_rows
from spinn_keras.layers.settings import CutMemory, Settings, setting

__all__ = ["SparseInputDense"]

# Keras takes each of these as an object, a function, a name or a config.
_Initializer: TypeAlias = keras.Initializer | Callable[..., Tensor] | str | dict[str, Any]
_WeightFunction: TypeAlias = Callable[[Tensor], Tensor] | str | dict[str, Any] | None

# Whether the update in progress will be followed by the prox. `ProximalOptimizer` sets it.
gets_prox = ContextVar("gets_prox", default=False)


@keras.saving.register_keras_serializable(PACKAGE)
class SparseInputDense(keras.layers.Layer):
    """A densely connected layer that learns which of its inputs to use.

    It computes `activation(inputs @ kernel + bias)`. Training cuts the kernel to the rows that do
    better than chance, or with `max_features` to that many. A number for `strength` adds to the
    training objective

        strength · Σ_j w_j · Ω(θ_j),   Ω(θ) = (1 − group_ratio) · ‖θ‖₁ + group_ratio · ‖θ‖₂

    where θ_j is row j of the kernel. Neither has a gradient, so train with `ProximalOptimizer`,
    `ProximalCallback`, `GISTModel` or `GISTSequential`. A dropped input may be NaN.

    Args:
        units: Positive integer, the size of the output.
        activation: As in `keras.layers.Dense`, like `use_bias`, the initializers, the
            regularizers and the constraints.
        max_features: The most inputs, or groups, that training ends on. Unpenalised ones count.
        strength: Weight of the penalty, 0 or more. `"auto"` selects by the cut, and leaves the
            inputs that stay unpenalised.
        group_ratio: From 0 (the lasso) to 1 (the group lasso), under a number for `strength`.
        concavity: c in `log(1 + c · Ω) / c`, which replaces Ω and shrinks large rows less.
        groups: Inputs that share one ℓ₂ norm, and stay or leave together: a label for each input,
            as `groups_of` gives them, or lists of input positions.
        penalty_factors: The weights w, one for each input. 0 leaves an input unpenalised.
        feature_names: A name for each input, for `get_feature_names_out`.

    Input shape:
        `(batch_size, ..., inputs)`

    Output shape:
        `(batch_size, ..., units)`

    Example:

    ```python
    layer = SparseInputDense(32, "relu", max_features=8)
    model = keras.Sequential([keras.Input((100,)), layer, keras.layers.Dense(1)])
    model.compile(ProximalOptimizer("adam"), "mse")
    model.fit(x, y, epochs=50)
    layer.get_support()
    ```
    """

    max_features = setting("max_features", "The most inputs or groups to end on, or `None`.")
    strength = setting("strength", 'The weight of the penalty, or `"auto"`.')
    group_ratio = setting("group_ratio", "The group lasso's share of the penalty.")
    concavity = setting("concavity", "How much less the penalty shrinks large rows.")

    def __init__(
        self,
        units: int,
        activation: str | Callable[[Tensor], Tensor] | None = None,
        *,
        max_features: int | None = None,
        strength: float | Literal["auto"] = "auto",
        group_ratio: float = 0.9,
        concavity: float = 0.0,
        groups: Groups | None = None,
        penalty_factors: ArrayLike | None = None,
        feature_names: Iterable[str] | None = None,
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
        self.feature_names = _checked_names(feature_names)
        self.input_spec = keras.InputSpec(min_ndim=2)
        self.supports_masking = True
        self.cut_memory = CutMemory()
        self.settings = Settings(
            self.name,
            strength=strength,
            group_ratio=group_ratio,
            concavity=concavity,
            max_features=max_features,
        )

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        n_inputs = input_shape[-1]
        if n_inputs is None:
            raise ValueError(
                "The last axis of the inputs of `SparseInputDense` must have a known size. "
                f"Received: input_shape={input_shape}"
            )
        if self.feature_names is not None and len(self.feature_names) != n_inputs:
            raise ValueError(
                f"`feature_names` must hold one name for each of the {n_inputs} inputs. "
                f"Received: {len(self.feature_names)} names"
            )
        self.table_rows = np.zeros(n_inputs, int)
        self._factors = resolve_factors(self.penalty_factors, n_inputs)
        self._group_ids = resolve_groups(self.groups, self._factors)
        self.settings.n_unpenalised = int(np.sum(self._factors == 0))
        self.settings.check_room(self.max_features)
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

    def call(self, inputs: Tensor) -> Tensor:
        # NaN times a weight of zero is NaN. A sparse tensor takes no mask.
        if not (hasattr(inputs, "dense_shape") or hasattr(inputs, "nse")):
            in_use = ops.any(ops.not_equal(self.kernel, 0), axis=1)
            # Only the gaps: a dropped input needs its gradient to return.
            passes = ops.cast(ops.logical_or(in_use, ops.isfinite(inputs)), self.compute_dtype)
            # On TensorFlow this is faster than `where`.
            inputs = ops.divide_no_nan(inputs, passes)
        outputs = ops.matmul(inputs, self.kernel)
        if self.bias is not None:
            outputs = ops.add(outputs, self.bias)
        return self.activation(outputs)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.units)

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        if len(inputs.shape) == 2:
            self.table_rows = table_rows(inputs, {})
        return super().compute_output_spec(inputs)

    def get_support(self, indices: bool = False) -> np.ndarray:
        """A boolean mask of the inputs whose row is not zero, or with `indices` their positions.

        Raises:
            FloatingPointError: If training has diverged.
        """
        if self.max_features and (count := n_groups_in_use(self)) > self.max_features:
            warnings.warn(
                f"Layer '{self.name}' uses {count} inputs or groups, and `max_features` is "
                f"{self.max_features}: these weights are from before the end of the cut. Train on.",
                stacklevel=2,
            )
        mask = np.count_nonzero(self._kernel_values(), axis=1) > 0
        return np.flatnonzero(mask) if indices else mask

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """The names of the features in use, each once, in the order of the inputs.

        They are the labels of `groups` if those are text. Otherwise they are `input_features`,
        `feature_names`, any other labels of `groups`, or `x0`, `x1` and so on.
        """
        support, labels = self.get_support(), labels_of(self)
        names = _checked_names(input_features) or self.feature_names
        if names is None or (labels and all(isinstance(label, str) for label in labels)):
            names = labels or [f"x{position}" for position in range(len(support))]
        if len(names) != len(support):
            arguments.refuse("input_features", f"{len(support)} names", input_features)
        return np.array(list(dict.fromkeys(itertools.compress(names, support))), dtype=object)

    def input_norms(self) -> np.ndarray:
        """The ℓ₂ norm of each input's row of the kernel, of shape `(inputs,)`."""
        return np.linalg.norm(self._kernel_values(), axis=1)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            **self.settings.numbers,
            "groups": _as_plain_data(self.groups),
            "penalty_factors": _as_plain_data(self.penalty_factors),
            "feature_names": _as_plain_data(self.feature_names),
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "bias_regularizer": keras.regularizers.serialize(self.bias_regularizer),
            "kernel_constraint": keras.constraints.serialize(self.kernel_constraint),
            "bias_constraint": keras.constraints.serialize(self.bias_constraint),
        }

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        super().save_own_variables(store)
        store["cut_memory"] = np.array(astuple(self.cut_memory), "int64")

    def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
        stored = {key: store[key] for key in list(store.keys())}
        kept_all, *checksums = stored.pop("cut_memory", astuple(CutMemory()))
        super().load_own_variables(stored)
        self.cut_memory = CutMemory(bool(kept_all), *map(int, checksums))

    def _kernel_values(self) -> np.ndarray:
        if not self.built:
            raise ValueError(
                f"Layer '{self.name}' has no kernel yet. Call it on some inputs, or fit its model."
            )
        kernel = np.asarray(ops.convert_to_numpy(self.kernel), dtype=np.float64)
        if not np.isfinite(kernel).all():
            raise FloatingPointError(
                f"Layer '{self.name}' has diverged: its kernel is not finite. Lower the learning "
                "rate, and look for NaN or infinity in the data, and under `CoxLoss` for an event "
                "that is not 0 or 1."
            )
        return kernel


def penalty_of(layer: SparseInputDense, dtype: str) -> SparseGroupPenalty:
    """The layer's penalty without its concavity, in tensors that follow its settings."""
    settings = layer.settings.values(dtype)
    ids = None if layer._group_ids is None else ops.convert_to_tensor(layer._group_ids)
    factors = ops.convert_to_tensor(layer._factors, dtype)
    return SparseGroupPenalty(settings.penalty_strength, settings.group_ratio, factors, ids, ops)


def penalty_value(layer: SparseInputDense, dtype: str) -> Tensor:
    concavity = layer.settings.values(dtype).concavity
    return penalty_of(layer, dtype).concave_value(ops.cast(layer.kernel, dtype), concavity)


def group_ids_of(layer: SparseInputDense) -> np.ndarray:
    """For each input, the position of its group's first."""
    return np.arange(len(layer._factors)) if layer._group_ids is None else layer._group_ids


def labels_of(layer: SparseInputDense) -> list[Any] | None:
    """The layer's `groups`, if they are a label for each input."""
    return list(layer.groups) if layer.groups and not isinstance(layer.groups[0], list) else None


def n_groups_in_use(layer: SparseInputDense) -> int:
    in_use = layer._kernel_values().any(axis=1)
    return len(np.unique(group_ids_of(layer)[in_use]))


def find_embeddings(model: keras.Model) -> None:
    """Sets the `table_rows` of the model's layers. One in a nested model cannot see beyond that."""
    for layer, inputs, given in calls_in(model, {}) if is_graph(model) else ():
        if isinstance(layer, SparseInputDense) and len(inputs.shape) == 2:
            layer.table_rows = table_rows(inputs, given)


def sparse_layer_of(variable: keras.Variable) -> SparseInputDense | None:
    """The layer whose kernel `variable` is. It finds layers however deep they are nested."""
    watch = getattr(variable, "constraint", None)
    return watch.layer if isinstance(watch, _KernelWatch) else None


class _KernelWatch(keras.constraints.Constraint):
    """Warns of an update without the prox. Every Keras optimizer calls a variable's constraint."""

    def __init__(self, layer: SparseInputDense) -> None:
        self.layer = layer

    def __call__(self, kernel: keras.Variable) -> Tensor:
        if gets_prox.get():
            return kernel
        warnings.warn(
            f"Layer '{self.layer.name}' is being trained without its penalty or its cut, so it "
            "will drop no input. Compile with `ProximalOptimizer(optimizer)`, or pass "
            "`callbacks=[ProximalCallback()]` to `fit()`.",
            stacklevel=2,
        )
        constraint = self.layer.kernel_constraint
        return kernel if constraint is None else constraint(kernel)


def _checked_names(names: Iterable[str] | None) -> list[str] | None:
    if isinstance(names, str | set) or not isinstance(names, Iterable | None):
        arguments.refuse("feature_names", "a sequence with a name for each input", names)
    return None if names is None else [str(name) for name in names]


def _as_plain_data(value: Any) -> Any:
    """Arrays, ranges and the like as nested lists, which a Keras config can hold."""
    if ops.is_tensor(value):
        value = ops.convert_to_numpy(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
        return [_as_plain_data(item) for item in value]
    return value
