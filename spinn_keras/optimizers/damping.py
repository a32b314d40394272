"""Adapts a stock optimizer's rule to a target that is large or far from zero."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence

import keras
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.layers.sparse_input_dense import SparseInputDense
from spinn_keras.optimizers.cut_status import only_cut

# The norm that an output unit's kernel, or its gradient, has on a standardised target.
_USUAL_NORM = 2.5
# A rate below SGD's default may have been chosen for a large loss, and is damped that much less.
_USUAL_RATE = 0.01


def damped(
    sgd: keras.Optimizer,
    grads: Sequence[Tensor],
    variables: Sequence[keras.Variable],
    heads: Sequence[Sequence[keras.Variable]],
    summed: Mapping[int, Tensor],
    layers: Sequence[SparseInputDense],
) -> list[Tensor]:
    """The `grads` of `variables`, of the size that a standardised target would give them.

    A gradient below the output is the product of the residual and the output's kernel, and both
    are on the target's scale. The other optimizers divide a step by its gradient's size.

    A head is an output's kernel and any bias, and `summed` has their gradients by their ids.
    Those are left to `OutputScale`, which limits their steps.
    """
    pace = ops.minimum(ops.cast(sgd.learning_rate, "float32") / _USUAL_RATE, 1)
    excesses = [1.0]
    for kernel in (head[0] for head in heads if id(head[0]) in summed):
        slope = (pace / (sgd.loss_scale_factor or 1)) ** 2 * _square_by_unit(summed[id(kernel)])
        excesses.append((pace * _square_by_unit(kernel) + slope) / _USUAL_NORM**2)
    factor = ops.where(only_cut(layers), 1 / functools.reduce(ops.maximum, excesses), 1)
    own = {id(each) for head in heads for each in head}
    return [
        grad if grad is None or id(it) in own else ops.multiply(grad, ops.cast(factor, it.dtype))
        for grad, it in zip(grads, variables, strict=True)
    ]


@contextlib.contextmanager
def intercepts_spared(
    optimizer: keras.Optimizer,
    heads: Sequence[Sequence[keras.Variable]],
    layers: Sequence[SparseInputDense],
) -> Iterator[None]:
    """Keeps the weight decay of a step from the heads' biases, which hold the target's level.

    They are zero during the step. Keras's own exclusions would replace the user's.
    """
    biases = [
        it for head in heads for it in head[1:] if optimizer.weight_decay and not it.constraint
    ]
    levels = [it * ops.cast(only_cut(layers), it.dtype) for it in biases]
    for bias, level in zip(biases, levels, strict=True):
        bias.assign_sub(level)
    try:
        yield
    finally:
        for bias, level in zip(biases, levels, strict=True):
            bias.assign_add(level)


def _square_by_unit(kernel: Tensor) -> Tensor:
    return ops.sum(ops.square(ops.cast(kernel, "float32"))) / kernel.shape[-1]
