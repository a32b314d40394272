"""Turns a stock optimizer's update of a kernel into a proximal gradient step, or a step of a cut.

The proximal step works from the kernel before and after the update. So it sees the gradient as the
optimizer did: summed over replicas, accumulated, unscaled and clipped.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.layers.settings import UNCUT, Values
from spinn_keras.layers.sparse_input_dense import SparseInputDense, group_ids_of, n_groups_in_use
from spinn_keras.optimizers.backends import fused, with_shortcut
from spinn_keras.optimizers.gradient_record import Record
from spinn_keras.optimizers.gradual_cut import Cut, Plan, cut_step, is_due, survivors
from spinn_keras.optimizers.kernel_rows import Rows
from spinn_keras.optimizers.step_sizes import StepSizes

# The time constant, in updates, of the mean gradient that decides whether a dropped group returns.
_GRADIENT_MEMORY = 50
# The entries of a `State`'s `numbers`. For `earlier_rates`, see `StepSizes.carried`.
NUMBERS = (*Cut._fields, "age", "level", "peak", "n_gradients", "earlier_rates")
OF_ROWS = ("power", "jitter", "effect")
N_SETTLED = len(Values._fields) + 1


class State(NamedTuple):
    """What an update reads and writes. It is packed, since each variable costs time in every step.

    Attributes:
        numbers, of_rows: The `NUMBERS`, and a vector over the inputs for each of `OF_ROWS`.
        mean_gradient: That of the cut's `Record`, or of about the last `n_gradients`.
        set_aside: The rows that were cut in haste when training ended, for when it goes on.
        settled: The `_situation` in which a step need only keep the dropped rows at zero.
    """

    kernel: Tensor
    bias: Tensor
    numbers: Tensor
    of_rows: Tensor
    mean_gradient: Tensor
    set_aside: Tensor
    settled: Tensor

    def unpacked(self) -> dict[str, Tensor]:
        values = [
            *ops.unstack(self.numbers, len(NUMBERS)),
            *ops.unstack(self.of_rows, len(OF_ROWS)),
        ]
        return dict(zip(NUMBERS + OF_ROWS, values, strict=True)) | self._asdict()

    def parts(self) -> tuple[Cut, Record]:
        values = self.unpacked()
        return Cut(*map(values.get, Cut._fields)), Record(*map(values.get, Record._fields))

    def changed(self, **changes: Tensor) -> "State":
        values = self.unpacked() | changes
        for field, names in (("numbers", NUMBERS), ("of_rows", OF_ROWS)):
            values[field] = ops.stack([values[name] for name in names])
        return State(*map(values.get, State._fields))


class Update(NamedTuple):
    """What the wrapped optimizer has just done.

    Attributes:
        before, bias_before: The kernel and the bias before it.
        rate, earlier_rates, divisor: See `StepSizes`.
        moved: False if it only accumulated a gradient.
        is_rescaled: Whether `OutputScale` has made the earlier gradients meaningless.
    """

    before: Tensor
    bias_before: Tensor | None
    gradient: Tensor
    bias_gradient: Tensor | None
    rate: Tensor
    earlier_rates: Tensor
    divisor: Tensor
    moved: Tensor
    is_rescaled: Tensor


class ProximalUpdate:
    """The state and the step of one layer. `add_variable` is the optimizer's."""

    def __init__(
        self,
        layer: SparseInputDense,
        sizes: StepSizes,
        add_variable: Callable[..., keras.Variable],
        is_last: bool,
    ) -> None:
        self.layer, self._sizes, self._is_last = layer, sizes, is_last
        shape, dtype = tuple(layer.kernel.shape), layer.kernel.dtype
        shapes = [(len(NUMBERS),), (len(OF_ROWS), shape[0]), shape, shape, (N_SETTLED,)]
        own = [
            add_variable(shape, dtype=dtype, name=f"{layer.name}_{name}")
            for name, shape in zip(State._fields[2:], shapes, strict=True)
        ]
        self._variables = State(layer.kernel, None if layer.bias_constraint else layer.bias, *own)

    @property
    def progress(self) -> Tensor:
        return self._variables.numbers[NUMBERS.index("progress")]

    def weights(self) -> tuple[Tensor, Tensor | None]:
        """Copies of the kernel and the bias, since PyTorch updates in place."""
        kernel, bias, *_ = self._variables
        return ops.copy(kernel), None if bias is None else ops.copy(bias)

    def __call__(
        self,
        before: tuple[Tensor, Tensor | None],
        gradients: Mapping[int, Tensor],
        rate: Tensor,
        moved: Tensor,
        plan: keras.Variable,
        is_rescaled: Tensor,
    ) -> None:
        """Follows an update at `rate`. `gradients` are by the ids of their variables."""
        layer, variables = self.layer, self._variables
        if id(variables.bias) not in gradients:
            variables = variables._replace(bias=None)
        settings, not_zero = ops.copy(layer.settings.variable), _not_zero(before[0])

        def keep_zeros() -> None:
            layer.kernel.assign(layer.kernel * not_zero)

        def follow() -> None:
            state = State(*(None if it is None else ops.copy(it) for it in variables))
            own_rate = ops.cast(rate, layer.kernel.dtype)

            def step_sizes() -> tuple[Tensor, Tensor, Tensor]:
                earlier = state.numbers[NUMBERS.index("earlier_rates")]
                return *self._sizes.carried(own_rate, earlier), self._sizes.divisor()

            # Only a penalty needs them.
            unknown = (own_rate, ops.zeros_like(own_rate), before[0])
            carried, earlier, divisor = ops.cond(settings[0] > 0, step_sizes, lambda: unknown)
            slopes = gradients[id(layer.kernel)], gradients.get(id(variables.bias))
            update = Update(*before, *slopes, carried, earlier, divisor, moved, is_rescaled)
            rows = Rows.of(layer)
            new = fused(_follow)(state, update, rows, settings, ops.copy(plan), self._is_last)
            for variable, value in zip(variables, new, strict=True):
                if variable is not None:
                    variable.assign(value)

        is_settled = ops.all(ops.equal(_situation(settings, not_zero), variables.settled))
        with_shortcut(is_settled, keep_zeros, follow)
        if layer.kernel_constraint:
            layer.kernel.assign(layer.kernel_constraint(ops.copy(layer.kernel)))

    def take_up(self, cut: Cut) -> None:
        """Goes on from where other training has left the cut."""
        numbers = [cut._asdict().get(name, 0) for name in NUMBERS]
        self._variables.numbers.assign(np.array(numbers, self.layer.kernel.dtype))

    def is_cutting(self) -> bool:
        numbers = ops.convert_to_numpy(self._variables.numbers)
        return needs_cut(self.layer, Cut(*numbers[: len(Cut._fields)]))

    def finish(self) -> None:
        """Ends a cut that is under way, in a way that more training can undo."""
        layer, goal = self.layer, goal_of(self.layer)
        if not self.is_cutting() or n_groups_in_use(layer) <= goal:
            return
        state = State(*(None if it is None else ops.copy(it) for it in self._variables))
        rows, zero = Rows.of(layer), ops.zeros((), layer.kernel.dtype)
        reading = state.parts()[1].read(rows, zero)
        kept = state.kernel * survivors(rows, reading, state.kernel, zero + goal)[:, None]
        self._variables.set_aside.assign(state.set_aside + state.kernel - kept)
        layer.kernel.assign(kept)
        warnings.warn(
            f"Training ended too early for layer '{layer.name}' to select its inputs by steps, so "
            "it was cut at once: its inputs may be wrong, and it predicts worse than it could. "
            "Train on: the cut goes on where it was.",
            stacklevel=2,
        )


def goal_of(layer: SparseInputDense) -> float:
    return float(Values(*layer.settings.row()).goal(_n_groups(layer), np.where))


def needs_cut(layer: SparseInputDense, cut: Cut) -> bool:
    return bool(is_due(cut, goal_of(layer), n_groups_in_use(layer), _n_groups(layer)))


def _n_groups(layer: SparseInputDense) -> int:
    return len(np.unique(group_ids_of(layer)))


def _follow(
    state: State, update: Update, rows: Rows, settings: Tensor, plan: Tensor, is_last: bool
) -> State:
    dtype, before = state.kernel.dtype, update.before
    values, (cut, record) = Values.of(settings, dtype), state.parts()
    earlier = ops.where(update.moved, update.earlier_rates, state.unpacked()["earlier_rates"])
    state = state.changed(earlier_rates=earlier)
    goal, in_use, n_groups = values.goal(rows.count()), rows.in_use(before), rows.count()
    count = rows.count(in_use)
    cutting = is_due(cut, goal, count, n_groups)

    def narrow() -> State:
        is_under_way = cut.progress > 0
        first = ops.where((goal > 0) & (count > goal), count, n_groups)
        start = ops.maximum(ops.where(is_under_way, cut.start, first), goal)
        kernel = before + state.set_aside * (1 - in_use)[:, None]
        age = ops.where(is_under_way & ~update.is_rescaled, record.age, 0)
        new_record = record._replace(age=age).after(rows, update.gradient, kernel)
        kernel, bias_step, new_cut = cut_step(
            rows,
            cut._replace(start=start),
            new_record,
            Plan(*ops.unstack(ops.cast(plan, dtype), 2)),
            goal,
            kernel,
            0.0 if state.bias is None else update.bias_gradient,
            is_last,
        )
        bias = None if state.bias is None else state.bias + bias_step
        if bias is not None and not is_last:
            bias = ops.where(ops.any(update.bias_before != 0), bias, _spread(kernel))
        changes = new_record._asdict() | new_cut._asdict()
        changes |= {"n_gradients": ops.zeros_like(age), "settled": ops.zeros_like(state.settled)}
        return state.changed(kernel=kernel, bias=bias, set_aside=ops.zeros_like(kernel), **changes)

    def penalise() -> State:
        penalty = rows.penalty(values.strength, values.group_ratio)
        return _proximal_step(penalty.tangent(before, values.concavity), state, update, in_use)

    def hold() -> State:
        is_penalised = update.moved & (update.rate > 0) & (values.strength > 0)
        new = ops.cond(is_penalised, penalise, lambda: state)
        # A product, and not a choice, so that a NaN stays in sight.
        stays = ops.where((goal != UNCUT) & ~cutting, in_use, 1)
        start, reached = ops.where(cutting, cut.start, count), ops.where(cutting, cut.reached, goal)
        is_settled = (goal != UNCUT) & ~cutting & (values.strength <= 0)
        settled = _situation(settings, _not_zero(before)) * ops.cast(is_settled, dtype)
        kernel = new.kernel * stays[:, None]
        return new.changed(kernel=kernel, start=start, reached=reached, settled=settled)

    return ops.cond(cutting & (update.rate > 0), narrow, hold)


def _not_zero(kernel: Tensor) -> Tensor:
    return ops.sign(ops.max(ops.abs(kernel), axis=1, keepdims=True))


def _situation(settings: Tensor, not_zero: Tensor) -> Tensor:
    """It changes with a new setting or other weights, and is never all zeros."""
    return ops.concatenate([ops.cast(settings, not_zero.dtype), ops.sum(not_zero, axis=0) + 1])


def _spread(kernel: Tensor) -> Tensor:
    """Biases as large as a unit's input. With none, odd units such as tanh see no even effect."""
    units = kernel.shape[1]
    pattern = ops.convert_to_tensor(np.cos(2.4 * np.arange(units)), kernel.dtype)
    return pattern * ops.sqrt(ops.sum(kernel * kernel) / units)


def _proximal_step(
    penalty: SparseGroupPenalty, state: State, update: Update, in_use: Tensor
) -> State:
    before, divisor, rate = update.before, update.divisor, update.rate
    gradient = (before - state.kernel) * divisor / rate
    # The prox takes one step size for a whole group. The gradient step is rescaled to that
    # same size, or else the two would balance at another strength for every weight.
    shared = ops.sqrt(penalty.group_mean(ops.mean(divisor * divisor, axis=1)))
    step = rate / ops.maximum(shared, 1e-15)
    kernel = penalty.prox(before - step[:, None] * gradient, step)
    # One minibatch's gradient is noisy enough to revive most useless inputs at every step.
    seen = ops.minimum(state.unpacked()["n_gradients"] + 1, _GRADIENT_MEMORY)
    mean = state.mean_gradient + (gradient - state.mean_gradient) / seen
    wanted = ops.cast(penalty.optimality_gap(before, mean) > 0, kernel.dtype)
    free = ops.maximum(in_use, wanted)
    return state.changed(kernel=kernel * free[:, None], n_gradients=seen, mean_gradient=mean)
