"""The part of `keras.ops` that the penalty uses, in NumPy and for a batch of kernels."""

from functools import lru_cache
from types import SimpleNamespace

import numpy as np

_ones = lru_cache(maxsize=64)(np.ones)


def _sum_last_axis(values: np.ndarray, axis: int) -> np.ndarray:
    """As a product, which is several times faster than `np.sum` over a short axis."""
    assert axis == -1
    return values @ _ones(values.shape[-1], values.dtype)


def _divide_no_nan(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """The prox divides only 0 by 0."""
    return values / (divisors + 1e-30)


def _segment_sum(values: np.ndarray, ids: np.ndarray, _count: int) -> np.ndarray:
    """The members of a batch have distinct `ids`."""
    return np.bincount(ids.ravel(), values.ravel()).astype(values.dtype)


NUMPY_OPS = SimpleNamespace(
    abs=np.abs,
    divide_no_nan=_divide_no_nan,
    maximum=np.maximum,
    minimum=np.minimum,
    ones_like=np.ones_like,
    relu=lambda values: np.maximum(values, 0),
    segment_sum=_segment_sum,
    size=np.size,
    sqrt=np.sqrt,
    square=np.square,
    sum=_sum_last_axis,
    take=np.take,
)
