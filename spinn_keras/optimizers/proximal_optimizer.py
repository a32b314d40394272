"""The optimizer that makes a `SparseInputDense` drop inputs."""

import contextlib
import functools
import math
import warnings
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from spinn_keras._utils.plugin_checks import check_number
from spinn_keras._utils.registration import PACKAGE
from spinn_keras._utils.types import Tensor
from spinn_keras.layers.diagnostics import warn_if_collapsed, warn_of_escapes
from spinn_keras.layers.sparse_input_dense import gets_prox, sparse_layer_of
from spinn_keras.optimizers.backends import summed_over_replicas
from spinn_keras.optimizers.damping import damped, intercepts_spared
from spinn_keras.optimizers.gradual_cut import USUAL_STEPS, cut_steps_within
from spinn_keras.optimizers.output_scale import OutputScale
from spinn_keras.optimizers.proximal_update import ProximalUpdate
from spinn_keras.optimizers.released_state import upgraded
from spinn_keras.optimizers.step_sizes import StepSizes, check_supported, lasting_moments

__all__ = ["ProximalOptimizer"]

# Every optimizer has these. Like the wrapped one's own settings, they are read and set there.
_INNER_SETTINGS = ("weight_decay", "clipnorm", "clipvalue", "global_clipnorm", "loss_scale_factor")


@keras.saving.register_keras_serializable(PACKAGE)
class ProximalOptimizer(keras.optimizers.Optimizer):
    """Wraps a stock optimizer, so that every `SparseInputDense` that it trains drops inputs.

    Each update of such a layer is a step of its cut, or is followed by the proximal step of its
    penalty. It works wherever an optimizer does: in `fit()`, in `train_on_batch()` and in a
    loop of your own, on each back end and under `tf.distribute`.

    Args:
        optimizer: SGD, Adam, AdamW, RMSprop, Adamax, Nadam or Adagrad, without `use_ema`: an
            instance or a name.
        cut_steps: The most updates that a cut takes. By default it is two thirds of the training,
            from 200 to 3,000, if `fit()` or a cosine or polynomial schedule tells its length, and
            otherwise 1,000.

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
        # The base class has made a counter and a rate, and those of `inner` take their place.
        self._n_unused = len(super().variables)
        self._plan = self.add_variable((2,), dtype="float32", name="cut_plan")
        self.plan_cut(cut_steps or _steps_by_schedule(inner))
        # The first is the last kernel's. No file holds the others: see `_scale_heads`.
        self._scales: tuple[OutputScale, ...] = ()
        self._updates: tuple[ProximalUpdate, ...] = ()
        # Those whose kernels have had no gradient, as under an output with no loss.
        self._idle: tuple[ProximalUpdate, ...] = ()
        self._is_checked = self._is_in_store = False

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

    def plan_cut(self, steps: int | None = None, steps_per_epoch: int | None = None) -> None:
        """Sets the pace of the cuts from now on. `fit()` calls it, and a loop of your own can.

        Args:
            steps: As `cut_steps`.
            steps_per_epoch: The batches that hold all the rows once. From it `strength="auto"`
                knows how large a gradient chance can give.
        """
        batches = steps and steps * (self.inner_optimizer.gradient_accumulation_steps or 1)
        pairs = zip((batches, steps_per_epoch), ops.convert_to_numpy(self._plan), strict=True)
        self._plan.assign(np.array([new or old for new, old in pairs], "float32"))

    def is_cutting(self) -> bool:
        """Whether a layer has yet to settle on its inputs."""
        return any(update.is_cutting() for update in self._updates if self._trains(update))

    def _trains(self, update: ProximalUpdate) -> bool:
        # A layer may have been frozen since the optimizer was built.
        return update.layer.kernel.trainable and update not in self._idle

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        variables, inner = list(variables), self.inner_optimizer
        if not inner.built:
            inner.build(variables)
        if layers := [layer for layer in map(sparse_layer_of, variables) if layer is not None]:
            *_, last = (each for each in variables if each.name == "kernel")
            self._scales = (
                OutputScale(last, variables, lasting_moments(inner), self.add_variable),
            )
            self._updates = tuple(
                ProximalUpdate(layer, StepSizes(inner, layer.kernel, variables), self.add_variable)
                for layer in layers
            )
        super().build(variables)

    def apply(
        self, grads: Sequence[Tensor], trainable_variables: Sequence[keras.Variable] | None = None
    ) -> None:
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
            self.build(trainable_variables)
        if self.built and not self._is_checked:
            self._is_checked, self._idle = True, self._updates
            self._warn(self._trainable_variables)
        gradients = self._of_cuts(grads, trainable_variables or self._trainable_variables)
        updates = [each for each in self._updates if id(each.layer.kernel) in gradients]
        self._idle = tuple(each for each in self._idle if each not in updates)
        token = gets_prox.set(True)
        try:
            if updates:
                self._step(grads, trainable_variables, gradients, updates)
            else:
                self.inner_optimizer.apply(grads, trainable_variables)
        finally:
            gets_prox.reset(token)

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
            if self._trains(update):
                update.finish()
            warn_if_collapsed(update.layer)

    @property
    def variables(self) -> list[keras.Variable]:
        # Under JAX a step can read only what the optimizer lists.
        settings = [each.layer.settings.variable for each in self._updates]
        stored = [*self.inner_optimizer.variables, *super().variables[self._n_unused :], *settings]
        others = () if self._is_in_store else self._scales[1:]
        return stored + [each for scale in others for each in scale.variables]

    def set_weights(self, weights: Sequence[Tensor]) -> None:
        """Takes the values of another such optimizer's `variables`."""
        with self._as_stored():
            variables = self.variables
        weights = weights[: len(variables)] if self._updates else weights
        shapes = [[tuple(np.shape(each)) for each in own] for own in (variables, weights)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "`set_weights` needs a built optimizer, and a value for each of its `variables`. "
                f"Expected shapes {shapes[0]}. Received: {shapes[1]}"
            )
        for variable, weight in zip(variables, weights, strict=True):
            variable.assign(weight)
        for each in self._updates:
            each.layer.settings.update()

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

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        with self._as_stored():
            super().save_own_variables(store)

    def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
        added = self._scales[0].variables if self._scales else ()
        current = upgraded(store, self.inner_optimizer, len(self._updates), added)
        with self._as_stored():
            super().load_own_variables(current)
        for each in self._updates:
            each.layer.settings.update()

    @contextlib.contextmanager
    def _as_stored(self) -> Iterator[None]:
        """While it lasts, `variables` lists only those that files hold."""
        self._is_in_store = True
        try:
            yield
        finally:
            self._is_in_store = False

    def get_config(self) -> dict[str, Any]:
        optimizer = keras.optimizers.serialize(self.inner_optimizer)
        return {"optimizer": optimizer, "cut_steps": self.cut_steps, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        optimizer = keras.optimizers.deserialize(config["optimizer"], custom_objects)
        return cls(**config | {"optimizer": optimizer})

    def _step(
        self,
        grads: Sequence[Tensor],
        variables: Sequence[keras.Variable] | None,
        gradients: Mapping[int, Tensor],
        updates: Sequence[ProximalUpdate],
    ) -> None:
        """The wrapped optimizer's, then the outputs', then the layers'. See `_of_cuts`."""
        inner, layers = self.inner_optimizer, [each.layer for each in updates]
        heads = [each.weights for each in self._scales]
        if isinstance(inner, keras.optimizers.SGD):
            trained = variables or self._trainable_variables
            grads = damped(inner, grads, trained, heads, gradients, layers)
        # PyTorch updates in place.
        rate, count = ops.copy(inner.learning_rate), ops.copy(inner.iterations)
        weights = [each.weights() for each in updates]
        of_heads = {id(each): ops.copy(each) for head in heads for each in head}
        with intercepts_spared(inner, heads, layers):
            inner.apply(grads, variables)
        changes = {
            id(it.weights[0]): it(of_heads, gradients, updates, count) for it in self._scales
        }
        moved = ops.greater(inner.iterations, count)
        is_rescaled = functools.reduce(ops.logical_or, [it.is_large for it in changes.values()])
        for update, (kernel, bias) in zip(updates, weights, strict=True):
            if is_last := id(update.layer.kernel) in changes:
                kernel = kernel * changes[id(update.layer.kernel)].factor
            update((kernel, bias), gradients, rate, moved, self._plan, is_rescaled, is_last)

    def _scale_heads(self, kernels: Sequence[keras.Variable]) -> bool:
        """Brings these to their targets' levels too, and says whether any was new to it.

        Only a fit knows a model's outputs, and a load comes before it. So their state is not saved.
        """
        variables, moments = self._trainable_variables, lasting_moments(self.inner_optimizer)
        trained = set(map(id, variables)) if self._updates else set()
        new = [each for each in kernels if id(each) in trained and not self._is_scaled(each)]
        zeros = functools.partial(keras.Variable, "zeros", trainable=False)
        self._scales += tuple(OutputScale(each, variables, moments, zeros) for each in new)
        return bool(new)

    def _is_scaled(self, kernel: keras.Variable) -> bool:
        return any(scale.weights[0] is kernel for scale in self._scales)

    def _of_cuts(
        self, grads: Sequence[Tensor], variables: Sequence[keras.Variable]
    ) -> dict[int, Tensor]:
        """The gradients that a cut reads, by the ids of their variables."""
        weights = [weight for each in self._updates for weight in each.layer.weights]
        read = set(map(id, [*weights, *(each for scale in self._scales for each in scale.weights)]))
        # The wrapped optimizer refuses lists of different lengths.
        pairs = zip(map(id, variables), grads, strict=False)
        return summed_over_replicas({key: g for key, g in pairs if key in read and g is not None})

    def _warn(self, variables: Sequence[keras.Variable]) -> None:
        warn_of_escapes(variables)
        if not self._updates:
            warnings.warn("The optimizer trains no `SparseInputDense` layer.", stacklevel=2)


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
