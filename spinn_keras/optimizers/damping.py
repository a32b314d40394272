"""Keeps SGD stable on a target that is large or far from zero.

A gradient below the output is the product of the residual and the output's kernel, and both are on
the target's scale. The other optimizers divide a step by its gradient's size, and need no help.
"""

import functools
from collections.abc import Mapping, Sequence

import keras
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.layers.sparse_input_dense import SparseInputDense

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

    A head is an output's kernel and any bias, and `summed` has their gradients by their ids.
    A penalty is balanced against the true gradient, so nothing changes unless `layers` only cut.
    """
    usual, pace = _USUAL_NORM, ops.minimum(ops.cast(sgd.learning_rate, "float32") / _USUAL_RATE, 1)
    for settings in (layer.settings.values("float32") for layer in layers):
        usual = ops.where(settings.is_uncut | (settings.strength > 0), float("inf"), usual)
    divisors, below = dict[int, Tensor](), [1.0]
    for kernel, *biases in (head for head in heads if id(head[0]) in summed):
        size = _unit_norm(kernel)
        slope = pace * _unit_norm(summed[id(kernel)]) / (sgd.loss_scale_factor or 1)
        # So steep a slope is of a wrong level, or of a swing. With a full clip, the layers below
        # would have to supply the scale.
        own = ops.sqrt(ops.maximum(slope / ops.maximum(size, usual), 1))
        divisors |= {id(kernel): own, **dict.fromkeys(map(id, biases), 1.0)}
        below.append(own * (pace * size**2 + slope**2) / usual**2)
    others = functools.reduce(ops.maximum, below)
    factors = [ops.cast(1 / divisors.get(id(each), others), each.dtype) for each in variables]
    pairs = zip(grads, factors, strict=True)
    return [None if grad is None else ops.multiply(grad, factor) for grad, factor in pairs]


def _unit_norm(kernel: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(ops.cast(kernel, "float32"))) / kernel.shape[-1])
