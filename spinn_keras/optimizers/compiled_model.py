"""A `ProximalOptimizer`'s place in a model that is already compiled."""

import contextlib
import functools
from collections.abc import MutableMapping
from typing import Any

import keras

from spinn_keras.layers.origins import heads_of
from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer


def stepping_optimizer(model: keras.Model) -> keras.optimizers.Optimizer:
    """The model's optimizer, or the one inside its `LossScaleOptimizer`."""
    is_scaled = isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    return model.optimizer.inner_optimizer if is_scaled else model.optimizer


def train_with(model: keras.Model, optimizer: keras.optimizers.Optimizer) -> None:
    """Puts `optimizer` in the place of `stepping_optimizer(model)`, and keeps all else compiled."""
    if model.optimizer.built and not optimizer.built:
        with variable_scope(model):
            optimizer.build(model.trainable_variables)
    if isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer):
        model.optimizer.inner_optimizer = optimizer
        for name in ("save_own_variables", "load_own_variables"):
            setattr(model.optimizer, name, functools.partial(_store, model.optimizer, name))
    else:
        model.optimizer = optimizer
    model.make_train_function(force=True)


def scale_every_head(model: keras.Model, optimizer: ProximalOptimizer) -> None:
    if len(heads := heads_of(model)) < 2:
        return
    with variable_scope(model):
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        has_changed = optimizer._scale_heads(heads)
    if has_changed:
        train_with(model, optimizer)


def _store(scaler: keras.Optimizer, method: str, store: MutableMapping[str, Any]) -> None:
    """A `LossScaleOptimizer` saves and loads the `variables` of the optimizer inside it as well."""
    inner = scaler.inner_optimizer
    # Earlier releases saved them all.
    has_all = method == "load_own_variables" and len(store.keys()) == len(scaler.variables)
    is_narrowed = isinstance(inner, ProximalOptimizer) and not has_all
    with inner._as_stored() if is_narrowed else contextlib.nullcontext():
        getattr(type(scaler), method)(scaler, store)


def variable_scope(model: keras.Model) -> contextlib.AbstractContextManager[object]:
    """Where to create variables that are to be trained with the model's."""
    strategy = getattr(model, "distribute_strategy", None)
    return strategy.scope() if strategy else contextlib.nullcontext()
