"""What a step does differently on each back end, mostly to save time."""

import contextlib
import functools
from collections.abc import Callable
from typing import TypeVar, cast

import keras

from spinn_keras._utils.types import Tensor

F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R")


@functools.cache
def fused(function: F) -> F:
    """A pure function of tensors as one operation, traced once for each set of shapes.

    TensorFlow spends longer on dispatching a step's many small operations than on computing them.
    JAX compiles the whole step anyway.
    """
    if keras.backend.backend() != "tensorflow":
        return function
    import tensorflow as tf

    # A GPU that comes as a plug-in, such as Apple's, has no XLA.
    has_xla = tf.test.is_built_with_gpu_support() or not tf.config.list_physical_devices("GPU")
    return cast(F, tf.function(function, jit_compile=has_xla, autograph=False))


def branch(condition: Tensor, if_true: Callable[[], R], if_false: Callable[[], R]) -> R:
    """`ops.cond`, which outside a trace JAX would compile anew at every step."""
    if keras.backend.backend() == "jax":
        import jax

        if not isinstance(condition, jax.core.Tracer):
            return if_true() if condition else if_false()
    return cast(R, keras.ops.cond(condition, if_true, if_false))


def with_shortcut(can_skip: Tensor, shortcut: Callable[[], R], in_full: Callable[[], R]) -> R:
    """Runs one of two functions that may assign to variables, and agree if `can_skip`.

    JAX and `tf.distribute` allow no assignment in a branch, and so always take the long way.
    """
    if keras.backend.backend() == "jax":
        return in_full()
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if tf.distribute.has_strategy():
            return in_full()
        if not tf.executing_eagerly() and not tf.config.list_physical_devices("GPU"):
            # This keeps the branches out of the step's graph, where even an idle one takes time.
            with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
                return cast(R, keras.ops.cond(can_skip, shortcut, in_full))
    return cast(R, keras.ops.cond(can_skip, shortcut, in_full))


def outside_any_trace() -> contextlib.AbstractContextManager[object]:
    """Where variables have values. TensorFlow builds an optimizer while it traces its step."""
    if keras.backend.backend() != "tensorflow":
        return contextlib.nullcontext()
    import tensorflow as tf

    return cast(contextlib.AbstractContextManager[object], tf.init_scope())


def has_value(variable: keras.Variable) -> bool:
    """Outside any trace. One that a trace is making, as a first fit's may, has none yet."""
    if keras.backend.backend() != "tensorflow":
        return True
    import tensorflow as tf

    return bool(tf.compat.v1.is_variable_initialized(variable.value))


def summed_over_replicas(gradients: dict[int, Tensor]) -> dict[int, Tensor]:
    if keras.backend.backend() != "tensorflow":
        return gradients
    import tensorflow as tf

    dense = [tf.convert_to_tensor(each) for each in gradients.values()]
    context = tf.distribute.get_replica_context()
    totals = context.all_reduce("sum", dense) if context and dense else dense
    return dict(zip(gradients, totals, strict=True))
