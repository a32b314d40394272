"""Turns a stock optimizer's update of a kernel into a proximal gradient step, or a step of a cut.

It works from the kernel before and after the update. So it sees the gradient as the optimizer did:
summed over replicas, accumulated, unscaled and clipped.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import keras
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.layers.sparse_input_dense import SparseInputDense, n_groups_in_use, penalty_of
from spinn_keras.optimizers.gradual_cut import Cut, Rows, cut_step, input_scales
from spinn_keras.optimizers.step_sizes import StepSizes

# The time constant, in updates, of the mean gradient that decides whether a dropped group returns.
_GRADIENT_MEMORY = 50


class State(NamedTuple):
    """What an update reads and writes.

    Attributes:
        earlier_rates: See `StepSizes.carried`.
        mean_gradient: The mean of about the last `n_gradients`.
        progress, start, power, jitter, last_gradient, reached: Those of a `Cut`.
        set_aside: The rows that were cut in haste when training ended, for when it goes on.
    """

    kernel: Tensor
    earlier_rates: Tensor
    n_gradients: Tensor
    mean_gradient: Tensor
    progress: Tensor
    start: Tensor
    power: Tensor
    jitter: Tensor
    last_gradient: Tensor
    reached: Tensor
    set_aside: Tensor


class ProximalUpdate:
    """The state and the step of one layer. `add_variable` is the optimizer's."""

    def __init__(
        self, layer: SparseInputDense, sizes: StepSizes, add_variable: Callable[..., keras.Variable]
    ) -> None:
        self.layer, self._sizes = layer, sizes
        shape, dtype = tuple(layer.kernel.shape), layer.kernel.dtype
        shapes = dict.fromkeys(["mean_gradient", "last_gradient", "set_aside"], shape)
        shapes |= dict.fromkeys(["power", "jitter"], shape[:1])
        own = [add_variable(shapes.get(n, ()), dtype=dtype, name=n) for n in State._fields[1:]]
        self._variables = State(layer.kernel, *own)

    def __call__(self, before: Tensor, rate: Tensor, moved: Tensor, cut_steps: Tensor) -> None:
        """Follows an update at `rate`. If it only accumulated a gradient, `moved` is false."""
        dtype, rows = self.layer.kernel.dtype, Rows(self.layer)
        settings = self.layer.settings.values(dtype)
        state = State(*map(ops.convert_to_tensor, self._variables))
        rate, earlier_rates = self._sizes.carried(ops.cast(rate, dtype), state.earlier_rates)
        state = state._replace(earlier_rates=ops.where(moved, earlier_rates, state.earlier_rates))
        moved = moved & (rate > 0)

        goal, in_use = settings.max_features, rows.in_use(before)
        count, limited = rows.count(in_use), (goal > 0) & (goal < rows.n_groups)
        has_room = (count < goal) & ops.not_equal(state.reached, goal)
        cutting = limited & ((state.progress > 0) | (count > goal) | has_room)

        def narrow() -> State:
            first = ops.where(count > goal, count, rows.n_groups)
            start = ops.maximum(ops.where(state.progress > 0, state.start, first), goal)
            change = state.kernel - before
            kernel, cut = cut_step(
                rows,
                Cut(*(getattr(state, name) for name in Cut._fields))._replace(start=start),
                before + state.set_aside * (1 - in_use)[:, None],
                change,
                -change * self._sizes.divisor() / rate,
                self._sizes.noise,
                goal,
                ops.cast(cut_steps, dtype),
            )
            return state._replace(kernel=kernel, set_aside=ops.zeros_like(kernel), **cut._asdict())

        def penalise() -> State:
            penalty = penalty_of(self.layer, dtype).tangent(before, settings.concavity)
            return self._proximal_step(penalty, state, before, in_use, rate)

        def hold() -> State:
            new = ops.cond(moved & (settings.strength > 0), penalise, lambda: state)
            # A product, and not a choice, so that a NaN stays in sight.
            stays = ops.where(limited & ~cutting, in_use, 1)
            reached = ops.where(limited & ~cutting, goal, new.reached)
            return new._replace(kernel=new.kernel * stays[:, None], reached=reached)

        new = ops.cond(cutting & moved, narrow, hold)
        if self.layer.kernel_constraint:
            new = new._replace(kernel=self.layer.kernel_constraint(new.kernel))
        for variable, value in zip(self._variables, new, strict=True):
            variable.assign(value)

    def finish(self) -> None:
        """Ends training within `max_features`, in a way that more training can undo."""
        layer, state = self.layer, self._variables
        count = n_groups_in_use(layer)
        if not layer.max_features or count <= layer.max_features:
            return
        rows, kernel = Rows(layer), ops.copy(layer.kernel)
        scales, _ = input_scales(ops.copy(state.power), ops.copy(state.jitter))
        kept = kernel * rows.strongest(rows.scores(kernel, scales), layer.max_features)[:, None]
        state.set_aside.assign(kernel - kept)
        layer.kernel.assign(kept)
        warnings.warn(
            f"Training ended too early for layer '{layer.name}' to reach `max_features` by steps, "
            "so it was cut at once: its inputs may be wrong, and it predicts worse than it could. "
            "Train on: the cut goes on where it was.",
            stacklevel=2,
        )

    def _proximal_step(
        self,
        penalty: SparseGroupPenalty,
        state: State,
        before: Tensor,
        in_use: Tensor,
        rate: Tensor,
    ) -> State:
        divisor = self._sizes.divisor()
        gradient = (before - state.kernel) * divisor / rate
        # The prox takes one step size for a whole group. The gradient step is rescaled to that
        # same size, or else the two would balance at another strength for every weight.
        shared = ops.sqrt(penalty.group_mean(ops.mean(divisor * divisor, axis=1)))
        step = rate / ops.maximum(shared, 1e-15)
        kernel = penalty.prox(before - step[:, None] * gradient, step)
        # One minibatch's gradient is noisy enough to revive most useless inputs at every step.
        seen = ops.minimum(state.n_gradients + 1, _GRADIENT_MEMORY)
        mean = state.mean_gradient + (gradient - state.mean_gradient) / seen
        wanted = ops.cast(penalty.optimality_gap(before, mean) > 0, kernel.dtype)
        free = ops.maximum(in_use, wanted)
        return state._replace(kernel=kernel * free[:, None], n_gradients=seen, mean_gradient=mean)
