"""A Keras model's objective on one batch, as a pure function of its trainable weights."""

import inspect
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import keras
import tensorflow as tf

from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.core.step import Objective, Weights
from spinn_keras.layers.settings import AUTO
from spinn_keras.layers.sparse_input_dense import (
    SparseInputDense,
    penalty_of,
    penalty_value,
    sparse_layer_of,
)
from spinn_keras.optimizers.kernel_rows import Rows

# Inputs, targets or weights, in any of the nestings that Keras takes.
Tensors: TypeAlias = "tf.Tensor | Sequence[Tensors] | Mapping[str, Tensors] | None"

# No gradient outweighs it, so a row that was cut stays at zero.
_BARRING_FACTOR = 1e18
_RANDOM_OPERATIONS = ("Random", "TruncatedNormal", "Multinomial", "Rng")


def read_weights(variables: Sequence[keras.Variable]) -> Weights:
    """The variables' values in one dtype, as the step rules need them."""
    dtype = _common_dtype(variables)
    return [tf.cast(tf.convert_to_tensor(variable), dtype) for variable in variables]


def batch_objective(
    model: keras.Model, x: Tensors, y: Tensors, sample_weight: Tensors
) -> Objective:
    """The compiled loss and the regularizers, plus the penalty of each trainable sparse layer."""
    variables = model.trainable_variables
    dtype = _common_dtype(variables)

    def smooth(weights: Weights) -> tf.Tensor:
        with _scope(variables, weights):
            prediction = model(x, training=True)
            return tf.cast(smooth_loss(model, x, y, prediction, sample_weight, True), dtype)

    layers = map(sparse_layer_of, variables)
    return Objective(smooth, [None if it is None else _penalty(it, dtype) for it in layers])


def _penalty(layer: SparseInputDense, dtype: tf.DType) -> SparseGroupPenalty:
    """The convex penalty of the next iterations. What a cut has dropped stays out."""
    rows, settings = Rows.of(layer), layer.settings.values(dtype)
    penalty = penalty_of(layer, dtype).tangent(tf.cast(layer.kernel, dtype), settings.concavity)
    in_use, goal = rows.in_use(layer.kernel), settings.goal(tf.cast(rows.count(), dtype))
    count = tf.cast(rows.count(in_use), dtype)
    is_full = ((goal > 0) & (count >= goal)) | ((goal == AUTO) & (count > 0))
    barred = _BARRING_FACTOR * tf.cast(is_full & tf.equal(in_use, 0), dtype)
    return penalty._replace(
        strength=tf.ones((), dtype), factors=penalty.strength * penalty.factors + barred
    )


def smooth_loss(
    model: keras.Model,
    x: Tensors,
    y: Tensors,
    prediction: Tensors,
    sample_weight: Tensors,
    training: bool,
) -> tf.Tensor:
    # Keras also accepts a `compute_loss` that was overridden without `training`.
    takes_training = "training" in inspect.signature(model.compute_loss).parameters
    options = {"training": training} if takes_training else {}
    return model.compute_loss(x, y, prediction, sample_weight, **options)


def total_penalty(model: keras.Model, dtype: tf.DType) -> tf.Tensor:
    """The penalties of the trainable sparse layers, at their present kernels."""
    total = tf.zeros((), dtype)
    for layer in map(sparse_layer_of, model.trainable_variables):
        if layer is not None:
            total += tf.cast(penalty_value(layer, _common_dtype([layer.kernel])), dtype)
    return total


def check_line_search_applies(model: keras.Model, x: Tensors) -> None:
    """Raises unless the objective is a fixed function of free weights."""
    if not model.trainable_variables:
        raise ValueError(f"Model '{model.name}' has no trainable weights.")
    for variable in model.trainable_variables:
        layer = sparse_layer_of(variable)
        constraint = variable.constraint if layer is None else layer.kernel_constraint
        if constraint is not None:
            raise ValueError(
                "The line search does not support weight constraints. Remove them, or train a "
                f"stock model with `ProximalCallback`. Received: a constraint on '{variable.path}'"
            )
    if causes := _causes_of_change(model, x):
        raise ValueError(
            "The line search compares values of the objective, so no layer may be random or "
            "change its state in training, as Dropout and BatchNormalization do. Remove such "
            "layers, or train a stock model with `ProximalCallback`. "
            f"Received: {', '.join(causes)}"
        )


def _causes_of_change(model: keras.Model, x: Tensors) -> list[str]:
    """What a training call assigns to or draws from. Watching one also catches custom layers."""
    variables = model.trainable_variables
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    known_operations = len(graph.get_operations()) if graph else 0
    with _scope(variables, read_weights(variables)) as scope:
        before = dict(scope.state_mapping)
        model(x, training=True)
    assigned = {key for key, value in scope.state_mapping.items() if before.get(key) is not value}
    assigned -= set(map(id, model.metrics_variables))
    if assigned:
        return _owners(model, assigned) or ["a random draw or an assignment in `call()`"]
    operations = graph.get_operations()[known_operations:] if graph else []
    return sorted({op.type for op in operations if op.type.startswith(_RANDOM_OPERATIONS)})


def _owners(model: keras.Model, variable_ids: set[int]) -> list[str]:
    names = []
    for layer in model.layers:
        if variable_ids.intersection(map(id, layer.variables)):
            inner = _owners(layer, variable_ids) if isinstance(layer, keras.Model) else []
            names += inner or [f"layer '{layer.name}' ({type(layer).__name__})"]
    return names


def _scope(variables: Sequence[keras.Variable], weights: Weights) -> keras.StatelessScope:
    """A scope in which the variables read as `weights`, and no assignment lasts."""
    mapping = [(v, tf.cast(weight, v.dtype)) for v, weight in zip(variables, weights, strict=True)]
    return keras.StatelessScope(mapping, collect_losses=True)


def _common_dtype(variables: Sequence[keras.Variable]) -> tf.DType:
    return tf.float64 if any(v.dtype == "float64" for v in variables) else tf.float32
