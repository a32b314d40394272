"""What a `ProximalOptimizer` needs of `fit()`: the length of training, and patient callbacks.

Keras tells an optimizer nothing of a fit, and a callback nothing of the other callbacks. So
`join_every_fit` wraps one method of `CallbackList`. That is the package's only change to Keras, and
it does nothing to a fit under any other optimizer.
"""

import functools
import math
import warnings
from typing import Any

import keras
from keras import callbacks

from spinn_keras.layers.diagnostics import active_input_logs
from spinn_keras.layers.sparse_input_dense import find_embeddings
from spinn_keras.optimizers.compiled_model import scale_every_head, stepping_optimizer
from spinn_keras.optimizers.gradual_cut import cut_steps_within
from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer

Logs = dict[str, Any] | None


def join_every_fit() -> None:
    begin = callbacks.CallbackList.on_train_begin

    @functools.wraps(begin)
    def on_train_begin(self: callbacks.CallbackList, logs: Logs = None) -> None:
        # A fit that raises leaves its guide behind, and a list can be used again.
        for guide in [each for each in self.callbacks if isinstance(each, FitGuide)]:
            guide.leave()
        begin(self, logs)
        # By now a `ProximalCallback` has put its optimizer in place. A list may have no model.
        model = getattr(self, "model", None)
        optimizer = stepping_optimizer(model) if hasattr(model, "optimizer") else None
        if isinstance(optimizer, ProximalOptimizer):
            find_embeddings(model)
            scale_every_head(model, optimizer)
            self.callbacks = [FitGuide(self, optimizer), *self.callbacks]

    callbacks.CallbackList.on_train_begin = on_train_begin


class FitGuide(callbacks.Callback):
    """Plans the cut, logs `active_inputs`, and keeps the cut's epochs from the judges.

    The judges are the callbacks that compare epochs. A model in the middle of its cut has more
    inputs than it may keep, and its loss rises as they go, so it is no rival to the later ones.
    """

    def __init__(self, others: callbacks.CallbackList, optimizer: ProximalOptimizer) -> None:
        super().__init__()
        self.set_model(others.model)
        self.set_params(others.params or {})
        self._list, self._optimizer = others, optimizer
        self._others: list[callbacks.Callback] = list(others.callbacks)
        self._judges = [each for each in self._others if is_judge(each)]
        self._fresh_judges = [dict(vars(each)) for each in self._judges]
        self._limits: list[float] = []
        self._is_cutting = False
        self._first_epoch: int | None = None
        self._first_count = 0
        # The last epoch and its logs, if the judges did not see it.
        self._unjudged: tuple[int, Logs] | None = None

    def leave(self) -> None:
        self._hold_judges(False)
        self._list.callbacks = self._others

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self._first_epoch is None:
            self._first_epoch, self._first_count = epoch, self._count_batches()
            self._plan(self.params.get("steps"), epoch)
            for update in self._optimizer._updates:
                update.resume()
        self._is_cutting = bool(self._judges) and self._optimizer.is_cutting()
        self._hold_judges(self._is_cutting)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        self._drop_wider_bests()
        try:
            logs.update(active_input_logs(self.model))
        except FloatingPointError as divergence:
            self._end_on_best_epoch(divergence)
        for update in self._optimizer._updates:
            update.tell_layer()
        if epoch == self._first_epoch and not self.params.get("steps"):
            self._plan(self._count_batches() - self._first_count, epoch)
        # Before its first step an optimizer may not know its layers.
        is_held = self._is_cutting or (bool(self._judges) and self._optimizer.is_cutting())
        self._hold_judges(is_held)
        self._unjudged = (epoch, logs) if is_held else None
        if is_held and any(isinstance(it, callbacks.ReduceLROnPlateau) for it in self._judges):
            logs["learning_rate"] = float(keras.ops.convert_to_numpy(self._optimizer.learning_rate))

    def on_train_end(self, logs: Logs = None) -> None:
        """A fit that ends during its cut has been cut at once, and still leaves a checkpoint."""
        self.leave()
        self._drop_wider_bests()
        for judge in self._judges:
            if self._unjudged and isinstance(judge, callbacks.ModelCheckpoint):
                judge.on_epoch_end(*self._unjudged)

    def _drop_wider_bests(self) -> None:
        """Once a callback has lowered `max_features`, the judges start again."""
        limits = [each.layer.max_features or math.inf for each in self._optimizer._updates]
        if any(new < old for new, old in zip(limits, self._limits, strict=False)):
            for judge, fresh in zip(self._judges, self._fresh_judges, strict=True):
                vars(judge).update(fresh)
        self._limits = limits

    def _end_on_best_epoch(self, divergence: FloatingPointError) -> None:
        """`EarlyStopping` would bring its weights back only after the optimizer has raised."""
        bests = [each.best_weights for each in self._judges if getattr(each, "best_weights", None)]
        if not bests:
            raise divergence
        self.model.set_weights(bests[-1])
        self.model.stop_training = True
        warnings.warn(f"{divergence} The model keeps its best epoch's weights.", stacklevel=2)

    def _hold_judges(self, is_held: bool) -> None:
        # In place and behind the guide, so that it holds for the event that is being passed on.
        held = set(map(id, self._judges)) if is_held else set()
        self._list.callbacks[1:] = [each for each in self._others if id(each) not in held]

    def _count_batches(self) -> int:
        # A callback hears only of executions, and each of those can hold many batches.
        updates = int(keras.ops.convert_to_numpy(self._optimizer.iterations))
        return updates * (self._optimizer.gradient_accumulation_steps or 1)

    def _plan(self, batches: int | None, first_epoch: int) -> None:
        optimizer, steps = self._optimizer, None
        if batches and optimizer.cut_steps is None and "epochs" in self.params:
            total = (self.params["epochs"] - first_epoch) * batches
            steps = cut_steps_within(total / (optimizer.gradient_accumulation_steps or 1))
        optimizer.plan_cut(steps, batches)


def is_judge(callback: callbacks.Callback) -> bool:
    if isinstance(callback, callbacks.ModelCheckpoint):
        return bool(callback.save_best_only)
    return isinstance(callback, callbacks.EarlyStopping | callbacks.ReduceLROnPlateau)
