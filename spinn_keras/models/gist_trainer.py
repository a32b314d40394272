"""The `compile`, `fit` and `train_step` that the GIST models share."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from spinn_keras._utils.plugin_checks import check_backend, check_not_distributed
from spinn_keras.callbacks.gist_monitor import GISTMonitor
from spinn_keras.core.precision import full_float32
from spinn_keras.layers.diagnostics import warn_of_escapes
from spinn_keras.models.gist_cut import GISTCut
from spinn_keras.optimizers.gist_objective import (
    Tensors,
    batch_objective,
    check_line_search_applies,
    smooth_loss,
    total_penalty,
)
from spinn_keras.optimizers.gist_optimizer import GISTOptimizer

_DATA_OPTIONS = ("sample_weight", "class_weight", "steps_per_epoch")


class GISTTrainer(keras.Model):
    """The base of `GISTModel` and `GISTSequential`.

    Attributes:
        stop_reason: Why the last `fit()` ended: `"converged"`, `"stalled"`, `"not_finite"`,
            `"callback"` or `"epochs"`. `None` before the first.
    """

    stop_reason: str | None = None

    def compile(
        self,
        optimizer: GISTOptimizer | None = None,
        loss: Any = None,
        *,
        step_rule: str = "accelerated",
        first_step: float = 1.0,
        shrink: float = 0.5,
        sufficient_decrease: float = 1e-4,
        tolerance: float | None = 1e-4,
        iterations_per_epoch: int = 100,
        **kwargs: Any,
    ) -> None:
        """Configures the model for training by line search.

        Args:
            optimizer: Must be left out: the line search takes its place.
            loss: Any Keras loss.
            step_rule: `"fixed"` is the paper's Algorithm 1, where every line search starts at
                `first_step`. `"barzilai_borwein"` starts it at the inverse of the last step's
                curvature. `"accelerated"` adds momentum, and restarts it rather than let the
                objective rise.
            first_step: The step size γ that is tried first; by the adaptive rules, only until
                they have an estimate of their own.
            shrink: The paper's s: the factor on γ after a failed trial.
            sufficient_decrease: The paper's t in criterion (6), which the accelerated rule
                replaces with a quadratic bound.
            tolerance: Training has converged when no weight moves by more than `tolerance · γ`
                in an iteration. With `None`, `fit()` runs all its epochs.
            iterations_per_epoch: The most iterations in one full-batch epoch. A minibatch and
                `train_on_batch()` get exactly one.
            **kwargs: As in `keras.Model.compile`, such as `metrics` or `jit_compile`.
        """
        check_backend(type(self).__name__)
        check_not_distributed(type(self).__name__, self)
        if optimizer is None:
            optimizer = GISTOptimizer(
                learning_rate=first_step,
                step_rule=step_rule,
                shrink=shrink,
                sufficient_decrease=sufficient_decrease,
                tolerance=tolerance,
                iterations_per_epoch=iterations_per_epoch,
            )
        elif not isinstance(optimizer, GISTOptimizer):
            raise ValueError(
                "A GIST model takes no `optimizer`: call `compile(loss=...)`. To train with an "
                "optimizer, use a stock model and `ProximalCallback`. "
                f"Received: optimizer={optimizer!r}"
            )
        super().compile(optimizer, loss, **{**kwargs, "auto_scale_loss": False})

    @full_float32()
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | keras.callbacks.CallbackList | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | None = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """As `keras.Model.fit`, but on one full batch by default, and ending at convergence.

        The logged `loss` is the whole objective, penalty included, at the weights that each step
        ends with. `stop_reason` says why training ended. A layer's cut, under `max_features` or
        `strength="auto"`, comes before the first epoch.
        """
        if not self.compiled:
            raise ValueError("You must call `compile()` before `fit()`.")
        rows = _count_rows(x)
        if rows is None:
            full_batch = _count_batches(x) == 1
        else:
            if validation_split and validation_data is None:
                rows = math.floor(rows * (1 - validation_split))
            if batch_size is None:
                batch_size = math.ceil(rows / (kwargs.get("steps_per_epoch") or 1))
            full_batch = batch_size >= rows
        if shuffle is None:
            shuffle = not full_batch and (rows is not None or isinstance(x, keras.utils.PyDataset))

        data = {"x": x, "y": y, "batch_size": batch_size}
        data |= {name: kwargs.get(name) for name in _DATA_OPTIONS}
        data["validation_split"] = validation_split if validation_data is None else 0.0
        cut = self.__dict__.setdefault("_cut", GISTCut())
        monitor = GISTMonitor(full_batch, functools.partial(cut, self, data, full_batch))
        if isinstance(callbacks, keras.callbacks.CallbackList):
            monitor.set_model(self)
            callbacks.callbacks.insert(0, monitor)
        else:
            callbacks = [monitor, *keras.tree.flatten(callbacks or [])]
        try:
            return super().fit(
                x,
                y,
                batch_size=batch_size,
                epochs=epochs,
                verbose=verbose,
                callbacks=callbacks,
                validation_split=validation_split,
                validation_data=validation_data,
                shuffle=shuffle,
                **kwargs,
            )
        finally:
            self.optimizer.begin(iterations_per_step=1)
            if isinstance(callbacks, keras.callbacks.CallbackList):
                callbacks.callbacks.remove(monitor)

    def train_step(self, data: Tensors) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        # Keras builds a model by calling it, and the objective needs its weights to exist.
        if not self.optimizer.built:
            self(x, training=False)
        check_line_search_applies(self, x)
        warn_of_escapes(self.trainable_variables)
        objective = batch_objective(self, x, y, sample_weight)
        self.optimizer.minimize(objective, self.trainable_variables)
        return self._report(data, training=True)

    def test_step(self, data: Tensors) -> dict[str, tf.Tensor]:
        return self._report(data, training=False)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        return {**config, "trained": self.optimizer.built} if config else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        options = keras.saving.deserialize_keras_object(config)
        trained = options.pop("trained")
        self.compile(**options)
        if trained:
            self.optimizer.build(self.trainable_variables)

    def _report(self, data: Tensors, training: bool) -> dict[str, tf.Tensor]:
        """Updates the metrics. `loss` includes the penalty, as it includes Keras's regularizers."""
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        prediction = self(x, training=training)
        loss = smooth_loss(self, x, y, prediction, sample_weight, training)
        rows = tf.shape(next(part for part in keras.tree.flatten(x) if part is not None))[0]
        tracker = next(metric for metric in self.metrics if metric.name == "loss")
        tracker.update_state(loss + total_penalty(self, loss.dtype), sample_weight=rows)
        return self.compute_metrics(x, y, prediction, sample_weight=sample_weight)


def _count_rows(x: object) -> int | None:
    """The rows of an array or a structure of arrays; `None` for data that comes in batches."""
    if isinstance(x, keras.utils.PyDataset):
        return None
    parts = [part for part in keras.tree.flatten(x) if part is not None]
    shape = getattr(parts[0], "shape", None) if parts else None
    return int(shape[0]) if shape else None


def _count_batches(x: object) -> int | None:
    if isinstance(x, tf.data.Dataset):
        return int(x.cardinality())
    return x.num_batches if isinstance(x, keras.utils.PyDataset) else None
