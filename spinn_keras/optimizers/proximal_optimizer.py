"""The optimizer that makes a `SparseInputDense` drop inputs."""

import contextlib
import math
import warnings
from collections.abc import MutableMapping, Sequence
from typing import Any, Self

import keras
from keras import ops

from spinn_keras._utils.plugin_checks import check_number
from spinn_keras._utils.registration import PACKAGE
from spinn_keras._utils.types import Tensor
from spinn_keras.layers.diagnostics import warn_if_collapsed, warn_of_escapes
from spinn_keras.layers.sparse_input_dense import gets_prox, sparse_layer_of
from spinn_keras.optimizers.gradual_cut import USUAL_STEPS, cut_steps_within
from spinn_keras.optimizers.proximal_update import ProximalUpdate
from spinn_keras.optimizers.step_sizes import StepSizes, check_supported

__all__ = ["ProximalOptimizer"]

# Every optimizer has these. Like the wrapped one's own settings, they are read and set there.
_INNER_SETTINGS = ("weight_decay", "clipnorm", "clipvalue", "global_clipnorm", "loss_scale_factor")


@keras.saving.register_keras_serializable(PACKAGE)
class ProximalOptimizer(keras.optimizers.Optimizer):
    """Wraps a stock optimizer, so that every `SparseInputDense` that it trains drops inputs.

    Each update of such a layer is followed by its cut to `max_features`, or by the proximal step of
    its penalty. It works wherever an optimizer does: in `fit()`, in `train_on_batch()` and in a
    loop of your own, on each back end and under `tf.distribute`.

    Args:
        optimizer: SGD, Adam, AdamW, RMSprop, Adamax, Nadam or Adagrad, without `use_ema`: an
            instance or a name.
        cut_steps: The most updates that a cut to `max_features` takes. By default it is half of
            the training, from 200 to 3,000, if `ProximalCallback` or a cosine or polynomial
            schedule tells its length, and otherwise 1,000.

    Example:

    ```python
    selector = SparseInputDense(32, "relu", max_features=8)
    model = keras.Sequential([selector, keras.layers.Dense(1)])
    model.compile(ProximalOptimizer(keras.optimizers.AdamW(3e-3)), "mse")
    model.fit(x, y, epochs=40)
    ```
    """

    def __init__(
        self,
        optimizer: keras.optimizers.Optimizer | str,
        cut_steps: int | None = None,
        name: str | None = None,
    ) -> None:
        inner = keras.optimizers.get(optimizer)
        check_supported(inner)
        super().__init__(learning_rate=0.0, name=name)
        for name in _INNER_SETTINGS:
            delattr(self, name)
        self.inner_optimizer = inner
        if cut_steps is not None:
            cut_steps = int(check_number("cut_steps", cut_steps, 1, math.inf, integer=True))
        self.cut_steps = cut_steps
        steps = keras.initializers.Constant(cut_steps or _steps_by_schedule(inner))
        self._cut_steps = self.add_variable((), steps, "float32", name="cut_steps")
        self._updates: tuple[ProximalUpdate, ...] = ()
        self._is_checked = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "inner_optimizer" not in vars(self):
            raise AttributeError(name)
        return getattr(self.inner_optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        inner = vars(self).get("inner_optimizer")
        if inner and not name.startswith("_") and name not in vars(self) and name in vars(inner):
            setattr(inner, name, value)
        else:
            super().__setattr__(name, value)

    def plan_cut(self, steps: int) -> None:
        """Sets the pace of the cuts from now on, as `cut_steps` does."""
        self._cut_steps.assign(float(steps))

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        variables, inner = list(variables), self.inner_optimizer
        if not inner.built:
            inner.build(variables)
        self._updates = tuple(
            ProximalUpdate(layer, StepSizes(inner, layer.kernel, variables), self.add_variable)
            for layer in map(sparse_layer_of, variables)
            if layer is not None
        )
        super().build(variables)

    def apply(
        self, grads: Sequence[Tensor], trainable_variables: Sequence[keras.Variable] | None = None
    ) -> None:
        updates, inner = self._updates, self.inner_optimizer
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
            self.build(trainable_variables)
            pairs = zip(grads, trainable_variables, strict=True)
            trained = {id(variable) for grad, variable in pairs if grad is not None}
            updates = tuple(each for each in self._updates if id(each.layer.kernel) in trained)
        if self.built and not self._is_checked:
            self._is_checked = True
            self._warn(self._trainable_variables)
        # PyTorch updates in place.
        kernels = [ops.copy(each.layer.kernel) for each in updates]
        rate, count = ops.convert_to_tensor(inner.learning_rate), ops.copy(inner.iterations)
        token = gets_prox.set(True)
        try:
            inner.apply(grads, trainable_variables)
        finally:
            gets_prox.reset(token)
        for update, before in zip(updates, kernels, strict=True):
            update(before, rate, ops.greater(inner.iterations, count), self._cut_steps)

    def apply_gradients(self, grads_and_vars: Any) -> Tensor:
        super().apply_gradients(grads_and_vars)
        return self.iterations

    def finalize_variable_values(self, var_list: Sequence[keras.Variable]) -> None:
        """Ends training: `fit()` calls it, and a loop of your own can.

        Raises:
            FloatingPointError: If a sparse layer has diverged.
        """
        for update in self._updates:
            # Under JAX, the state of a running epoch overwrites what a callback assigns.
            update.layer.settings.update()
            update.finish()
            warn_if_collapsed(update.layer)

    @property
    def variables(self) -> list[keras.Variable]:
        # Under JAX a step can read only what the optimizer lists.
        settings = [each.layer.settings.variable for each in self._updates]
        return [*super().variables, *self.inner_optimizer.variables, *settings]

    @property
    def learning_rate(self) -> Tensor:
        return self.inner_optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: Any) -> None:
        self.inner_optimizer.learning_rate = learning_rate

    @property
    def iterations(self) -> Tensor:
        return self.inner_optimizer.iterations

    def exclude_from_weight_decay(self, *args: Any, **kwargs: Any) -> None:
        self.inner_optimizer.exclude_from_weight_decay(*args, **kwargs)

    def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
        super().load_own_variables(store)
        for each in self._updates:
            each.layer.settings.update()

    def get_config(self) -> dict[str, Any]:
        optimizer = keras.optimizers.serialize(self.inner_optimizer)
        return {"optimizer": optimizer, "cut_steps": self.cut_steps, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        optimizer = keras.optimizers.deserialize(config["optimizer"], custom_objects)
        return cls(**config | {"optimizer": optimizer})

    def _warn(self, variables: Sequence[keras.Variable]) -> None:
        warn_of_escapes(variables)
        if not self._updates:
            warnings.warn("The optimizer trains no `SparseInputDense` layer.", stacklevel=2)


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
    else:
        model.optimizer = optimizer
    model.make_train_function(force=True)


def variable_scope(model: keras.Model) -> contextlib.AbstractContextManager[object]:
    """Where to create variables that are to be trained with the model's."""
    strategy = getattr(model, "distribute_strategy", None)
    return strategy.scope() if strategy else contextlib.nullcontext()


def _steps_by_schedule(optimizer: keras.optimizers.Optimizer) -> int:
    try:
        schedule = optimizer.get_config()["learning_rate"]
    except NotImplementedError:  # A user's own schedule need not have a config.
        return USUAL_STEPS
    if isinstance(schedule, dict) and schedule["class_name"] in ("CosineDecay", "PolynomialDecay"):
        lengths = (schedule["config"].get(name, 0) for name in ("decay_steps", "warmup_steps"))
        steps = sum(int(keras.saving.deserialize_keras_object(each)) for each in lengths)
        return cut_steps_within(steps / (optimizer.gradient_accumulation_steps or 1))
    return USUAL_STEPS
