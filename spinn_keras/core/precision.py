"""Full float32 on any device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

_LOCK = threading.Lock()
# The setting that each open `full_float32` found. The first is the user's.
_FOUND: list[bool] = []


@contextmanager
def full_float32() -> Iterator[None]:
    """Switches TF32 off while any thread is inside: its rounding would mislead a line search.

    Recent GPUs keep ten bits of each factor of a product under it. The switch is the process's.
    """
    switches = tf.config.experimental
    with _LOCK:
        _FOUND.append(switches.tensor_float_32_execution_enabled())
        switches.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _LOCK:
            switches.enable_tensor_float_32_execution(_FOUND.pop())
