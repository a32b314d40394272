"""Checks that the layer, the callback and the models share."""

import math
import numbers

import keras
import numpy as np


def check_number(
    name: str,
    value: object,
    low: float,
    high: float,
    *,
    integer: bool = False,
    strict: bool = False,
) -> float:
    """`value` as a float, if it is finite and within the bounds, which `strict` excludes."""
    number = np.asarray(value).item() if getattr(value, "shape", None) == () else value
    if (
        isinstance(number, numbers.Real)
        and (isinstance(number, numbers.Integral) or not integer)
        and not isinstance(number, bool)
        and math.isfinite(number)
        and (low < float(number) < high if strict else low <= float(number) <= high)
    ):
        return float(number)
    if high == math.inf:
        bounds = f"above {low}" if strict else f"of {low} or more"
    else:
        bounds = f"strictly between {low} and {high}" if strict else f"from {low} to {high}"
    kind = "an integer" if integer else "a finite number"
    raise ValueError(f"`{name}` must be {kind} {bounds}. Received: {name}={value!r}")


def check_backend(user: str) -> None:
    if keras.backend.backend() != "tensorflow":
        raise RuntimeError(
            f"`{user}` needs the TensorFlow backend: set KERAS_BACKEND=tensorflow before "
            f"importing Keras. Received: backend '{keras.backend.backend()}'"
        )


def check_not_distributed(user: str, model: keras.Model) -> None:
    import tensorflow as tf

    with model.distribute_strategy.scope():
        if tf.distribute.has_strategy():
            raise ValueError(
                f"`{user}` trains on one device, without a `tf.distribute` strategy. "
                f"Received: {type(model.distribute_strategy).__name__}"
            )
