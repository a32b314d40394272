"""Keras models that train by proximal gradient descent with a line search."""

import functools
from typing import Any, cast

import keras

from spinn_keras._utils.registration import PACKAGE
from spinn_keras.models.gist_trainer import GISTTrainer

__all__ = ["GISTModel", "GISTSequential"]

# Keras does not export the class that `keras.Model(inputs, outputs)` returns.
_Functional: Any = type(keras.Model.__new__(keras.Model, inputs=None, outputs=None))


@keras.saving.register_keras_serializable(PACKAGE)
class GISTModel(GISTTrainer):
    """A `keras.Model` that trains by the paper's Algorithm 1, with no learning rate to choose.

    It minimises the compiled loss, plus the layers' regularizers, plus the penalty of each
    trainable `SparseInputDense`. On a full batch, the default, that objective never rises.
    Build it from inputs and outputs, or subclass it. `compile()` takes the options of the line
    search, and `stop_reason` says why `fit()` ended.

    Example:

    ```python
    inputs = keras.Input((100,))
    hidden = SparseInputDense(10, strength=0.05, activation="tanh")(inputs)
    outputs = keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(0.01))(hidden)
    model = GISTModel(inputs, outputs)
    model.compile(loss="mse")
    model.fit(x, y, epochs=50)
    ```
    """

    # Given inputs and outputs, Keras rewrites the bases of a model's class and of its ancestors,
    # after which `GISTModel` could no longer be subclassed. These two methods keep that from it.
    def __new__(cls, *args: Any, **kwargs: Any) -> "GISTModel":
        functional = cls is GISTModel and _describes_graph(args, kwargs)
        return super().__new__(GISTFunctional if functional else cls, *args, **kwargs)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if _describes_graph(args, kwargs) and not isinstance(self, GISTFunctional):
            self.__class__ = _with_graph(cast(type, type(self)))
        super().__init__(*args, **kwargs)


@keras.saving.register_keras_serializable(PACKAGE)
class GISTFunctional(GISTModel, _Functional):
    """What `GISTModel(inputs, outputs)` returns."""

    # Keras saves the graph of a model only if its constructor has the signature of this one.
    __init__ = _Functional.__init__


@keras.saving.register_keras_serializable(PACKAGE)
class GISTSequential(GISTTrainer, keras.Sequential):
    """A `keras.Sequential` that trains like `GISTModel`.

    Example:

    ```python
    model = GISTSequential([
        SparseInputDense(10, strength=0.05, activation="tanh"),
        keras.layers.Dense(1, kernel_regularizer=keras.regularizers.L2(0.01)),
    ])
    model.compile(loss="mse")
    model.fit(x, y, epochs=50)
    ```
    """


@functools.cache
def _with_graph(kind: type) -> type:
    """A twin of a user's subclass that is a functional model too, and is saved as the subclass."""
    twin = type(kind.__name__, (kind, GISTFunctional), {"__module__": kind.__module__})
    package, _, name = keras.saving.get_registered_name(kind).rpartition(">")
    return keras.saving.register_keras_serializable(package, name)(twin) if package else twin


def _describes_graph(args: tuple[object, ...], kwargs: dict[str, object]) -> bool:
    return len(args) >= 2 or "outputs" in kwargs
