"""Turns a stock optimizer's update of a kernel into a proximal gradient step, or a step of a cut.

The proximal step works from the kernel before and after the update. So it sees the gradient as the
optimizer did: summed over replicas, accumulated, unscaled and clipped.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from spinn_keras._utils.types import Tensor
from spinn_keras.core.penalty import SparseGroupPenalty
from spinn_keras.layers.settings import UNCUT, Values
from spinn_keras.layers.sparse_input_dense import SparseInputDense, n_groups_in_use
from spinn_keras.optimizers.backends import (
    branch,
    fused,
    has_value,
    outside_any_trace,
    with_shortcut,
)
from spinn_keras.optimizers.cut_status import (
    goal_of,
    needs_cut,
    recalled,
    remember_end,
    remember_haste,
)
from spinn_keras.optimizers.gradient_record import Record, Tally
from spinn_keras.optimizers.gradual_cut import Cut, Plan, is_due, review, survivors
from spinn_keras.optimizers.kernel_rows import Rows
from spinn_keras.optimizers.kernel_sizes import propped_up, started, tamed
from spinn_keras.optimizers.step_sizes import StepSizes
from spinn_keras.optimizers.stride import Stride

# The time constant, in updates, of the mean gradient that decides whether a dropped group returns.
_GRADIENT_MEMORY = 50
# A new layer waits for this many gradients, which tell the means and scales of its inputs, but
# for no more than this share of its cut.
_FIRST_LOOK, _LONGEST_WAIT = 10, 0.15
# The entries of a `State`'s `numbers`. For `earlier_rates`, see `StepSizes.carried`.
NUMBERS = [*Cut._fields, "n_gradients", "earlier_rates", "level", "seen", "bias_noise", "age"]
NUMBERS += ["peak", "bias_jitter", "stiffness", "period", "weight", "lowest_level", "bias_pace"]
OF_ROWS = ["noise", "shared_noise", "slope", "slope_noise", "power", "jitter", "shared_jitter"]
OF_ROWS += ["effect", "means", "paces", "kept", "probe"]
N_SETTLED = len(Values._fields) + 1


class State(NamedTuple):
    """What an update reads and writes. It is packed, since each variable costs time in every step.

    Attributes:
        numbers, of_rows: The `NUMBERS`, and a vector over the inputs for each of `OF_ROWS`.
        mean_gradient: That of the cut's `Tally`, or of about the last `n_gradients`.
        set_aside: The rows that were cut in haste when training ended, for when it goes on.
        settled: The `_situation` in which a step need only keep the dropped rows at zero.
    """

    kernel: Tensor
    bias: Tensor
    numbers: Tensor
    of_rows: Tensor
    mean_gradient: Tensor
    mean_bias_gradient: Tensor
    set_aside: Tensor
    settled: Tensor

    @property
    def any_bias(self) -> Tensor:
        return 0 if self.bias is None else self.bias

    def number(self, name: str) -> Tensor:
        return self.numbers[NUMBERS.index(name)]

    def unpacked(self) -> dict[str, Tensor]:
        numbers, of_rows = map(ops.convert_to_tensor, (self.numbers, self.of_rows))
        values = [*ops.unstack(numbers, len(NUMBERS)), *ops.unstack(of_rows, len(OF_ROWS))]
        return dict(zip(NUMBERS + OF_ROWS, values, strict=True)) | self._asdict()

    def parts(self, *kinds: Any) -> list[Any]:
        """Its `Cut`, `Tally`, `Record` or `Stride`."""
        values = self.unpacked()
        return [kind(*map(values.get, kind._fields)) for kind in kinds]

    def changed(self, *parts: Any, **changes: Tensor) -> "State":
        values = self.unpacked()
        for each in (*(part._asdict() for part in parts), changes):
            values |= each
        for field, names in (("numbers", NUMBERS), ("of_rows", OF_ROWS)):
            values[field] = ops.stack([values[name] for name in names])
        return State(*map(values.get, State._fields))

    def weighted(self, kernel: Tensor, bias: Tensor) -> "State":
        return self._replace(kernel=kernel, bias=None if self.bias is None else bias)

    def update(self, function: Callable[["State"], "State"]) -> None:
        """For a state of variables: assigns what `function` makes of their values."""
        values = State(*(None if each is None else ops.copy(each) for each in self))
        for variable, old, new in zip(self, values, function(values), strict=True):
            if new is not old:
                variable.assign(new)


class Update(NamedTuple):
    """What the wrapped optimizer has just done.

    Attributes:
        before, bias_before: The kernel and the bias before it.
        gradients: Theirs. Zeros stand in for a bias that is not trained.
        rate, earlier_rates, divisor: See `StepSizes`.
        moved: False if it only accumulated a gradient.
        is_rescaled: Whether `OutputScale` has made the earlier gradients meaningless.
    """

    before: Tensor
    bias_before: Tensor | None
    gradients: tuple[Tensor, Tensor]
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
    ) -> None:
        self.layer, self._sizes = layer, sizes
        shape, dtype = tuple(layer.kernel.shape), layer.kernel.dtype
        shapes = [(len(NUMBERS),), (len(OF_ROWS), shape[0]), shape, shape[1:], shape, (N_SETTLED,)]
        with outside_any_trace():
            new = Cut(0, 0, 0)
            numbers = _numbers_of(recalled(layer, new) if has_value(layer.kernel) else new)
        starts = {"numbers": lambda shape, dtype: ops.convert_to_tensor(numbers, dtype)}
        own = [
            add_variable(shape, starts.get(name, "zeros"), dtype, name=f"{layer.name}_{name}")
            for name, shape in zip(State._fields[2:], shapes, strict=True)
        ]
        self._variables = State(layer.kernel, None if layer.bias_constraint else layer.bias, *own)

    @property
    def progress(self) -> Tensor:
        return self._variables.number("progress")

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
        is_last: bool,
    ) -> None:
        """Follows an update at `rate`. `gradients` are by the ids of their variables."""
        layer, variables = self.layer, self._trained(id(self.layer.bias) in gradients)
        no_slope = ops.zeros(layer.kernel.shape[1:], layer.kernel.dtype)
        slopes = gradients[id(layer.kernel)], gradients.get(id(variables.bias), no_slope)

        def stride_on() -> None:
            variables.update(lambda state: _stride_on(state, before[0], slopes, Rows.of(layer)))

        def follow(settings: Tensor) -> None:
            own_rate = ops.cast(rate, layer.kernel.dtype)

            def step_sizes() -> tuple[Tensor, Tensor, Tensor]:
                earlier = variables.number("earlier_rates")
                return *self._sizes.carried(own_rate, earlier), self._sizes.divisor()

            # Only a penalty needs them.
            unknown = (own_rate, ops.zeros_like(own_rate), before[0])
            carried, earlier, divisor = branch(settings[0] > 0, step_sizes, lambda: unknown)
            update = Update(*before, slopes, carried, earlier, divisor, moved, is_rescaled)
            given = update, Rows.of(layer), settings
            # Compiling a review takes seconds, and a layer with only a penalty has none.
            variables.update(
                lambda state: with_shortcut(
                    Values.of(settings, settings.dtype).is_uncut,
                    lambda: fused(_hold)(state, *given),
                    lambda: fused(_follow)(state, *given, ops.copy(plan), is_last),
                )
            )

        def look() -> None:
            settings, not_zero = ops.copy(layer.settings.variable), _not_zero(before[0])

            def keep_zeros() -> None:
                layer.kernel.assign(layer.kernel * not_zero)

            is_settled = ops.all(ops.equal(_situation(settings, not_zero), variables.settled))
            with_shortcut(is_settled, keep_zeros, lambda: follow(settings))

        with_shortcut(_is_striding(variables, is_rescaled), stride_on, look)
        if layer.kernel_constraint:
            layer.kernel.assign(layer.kernel_constraint(ops.copy(layer.kernel)))

    def take_up(self, cut: Cut) -> None:
        """Goes on from where other training has left the cut."""
        for variable in self._variables[2:]:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        self._variables.numbers.assign(np.array(_numbers_of(cut), self.layer.kernel.dtype))

    def resume(self) -> None:
        """Begins a fit. The layer may have been given other weights since the last one."""
        if (known := recalled(self.layer, cut := self._cut())) is not cut:
            self.take_up(known)

    def is_cutting(self) -> bool:
        return needs_cut(self.layer, self._cut())

    def tell_layer(self) -> None:
        remember_end(self.layer, self._cut())

    def finish(self) -> None:
        """Ends a cut that is under way, in a way that more training can undo."""
        layer, goal = self.layer, goal_of(self.layer)
        self.tell_layer()
        if not self.is_cutting() or n_groups_in_use(layer) <= goal:
            return
        variables = self._trained(layer.bias is not None and layer.bias.trainable)
        variables.update(lambda state: _cut_at_once(state, Rows.of(layer), goal))
        remember_haste(layer)
        warnings.warn(
            f"Training ended too early for layer '{layer.name}' to select its inputs by steps, so "
            "it was cut at once: its inputs may be wrong, and it predicts worse than it could. "
            "Train on: the cut goes on where it was.",
            stacklevel=2,
        )

    def _cut(self) -> Cut:
        return Cut(*ops.convert_to_numpy(self._variables.numbers)[: len(Cut._fields)])

    def _trained(self, with_bias: bool) -> State:
        return self._variables if with_bias else self._variables._replace(bias=None)


def _numbers_of(cut: Cut) -> list[float]:
    return [float(cut._asdict().get(name, 0)) for name in NUMBERS]


def _follow(
    state: State, update: Update, rows: Rows, settings: Tensor, plan: Tensor, is_last: bool
) -> State:
    dtype, before, state = state.kernel.dtype, update.before, _with_rates(state, update)
    (cut,), in_use, n_groups = state.parts(Cut), rows.in_use(before), rows.count()
    goal, count = Values.of(settings, dtype).goal(n_groups), rows.count(in_use)

    def narrow() -> State:
        first = ops.where((goal > 0) & (count > goal), count, n_groups)
        start = ops.maximum(ops.where(cut.progress > 0, cut.start, first), goal)
        new = state.changed(start=start, kernel=before + state.set_aside * (1 - in_use)[:, None])
        new = _review(
            new, update, rows, Plan(*ops.unstack(ops.cast(plan, dtype), 2)), goal, is_last
        )
        return new.changed(
            n_gradients=ops.zeros_like(start),
            set_aside=ops.zeros_like(before),
            settled=ops.zeros_like(state.settled),
        )

    is_review = is_due(cut, goal, count, n_groups) & (update.rate > 0)
    return branch(
        _is_striding(state, update.is_rescaled),
        lambda: _stride_on(state, before, update.gradients, rows),
        lambda: branch(is_review, narrow, lambda: fused(_hold)(state, update, rows, settings)),
    )


def _hold(state: State, update: Update, rows: Rows, settings: Tensor) -> State:
    """A step outside a cut. Any penalty acts, and the rows that a cut has dropped stay at zero."""
    dtype, before, state = state.kernel.dtype, update.before, _with_rates(state, update)
    values, (cut,), in_use = Values.of(settings, dtype), state.parts(Cut), rows.in_use(before)
    goal, count = values.goal(rows.count()), rows.count(in_use)
    cutting = is_due(cut, goal, count, rows.count())

    def penalise() -> State:
        penalty = rows.penalty(values.strength, values.group_ratio)
        return _proximal_step(penalty.tangent(before, values.concavity), state, update, in_use)

    is_penalised = update.moved & (update.rate > 0) & (values.strength > 0)
    new = branch(is_penalised, penalise, lambda: state)
    # A product, and not a choice, so that a NaN stays in sight.
    stays = ops.where((goal != UNCUT) & ~cutting, in_use, 1)
    start, reached = ops.where(cutting, cut.start, count), ops.where(cutting, cut.reached, goal)
    is_settled = (goal != UNCUT) & ~cutting & (values.strength <= 0)
    settled = _situation(settings, _not_zero(before)) * ops.cast(is_settled, dtype)
    kernel = new.kernel * stays[:, None]
    return new.changed(kernel=kernel, start=start, reached=reached, settled=settled)


def _with_rates(state: State, update: Update) -> State:
    earlier = ops.where(update.moved, update.earlier_rates, state.number("earlier_rates"))
    return state.changed(earlier_rates=earlier)


def _is_striding(state: State, is_rescaled: Tensor) -> Tensor:
    """Whether this step is one of a cut's, between two reviews."""
    tally, stride = state.parts(Tally, Stride)
    return ~(stride.is_over(tally.seen) | is_rescaled)


def _stride_on(state: State, kernel: Tensor, gradients: tuple[Tensor, Tensor], rows: Rows) -> State:
    """A step from `kernel`, in place of the optimizer's."""
    tally, stride = state.parts(Tally, Stride)
    tally = tally.after(rows, gradients, kernel, stride.means, stride.weight)
    return state.changed(tally).weighted(*stride.take(tally, kernel, state.any_bias))


def _review(
    state: State, update: Update, rows: Rows, plan: Plan, goal: Tensor, is_last: bool
) -> State:
    """The first step of a new `Stride`, from the state's kernel."""
    cut, tally, record, stride = state.parts(Cut, Tally, Record, Stride)
    probe = stride.applied_probe(tally.seen)
    kernel, bias = stride.unprobed(tally, state.kernel, state.any_bias)

    is_stale = (cut.progress <= 0) | (record.age <= 0) | update.is_rescaled
    tally = Tally(*(ops.where(is_stale, 0, each) for each in tally))
    tally = tally.after(
        rows, update.gradients, kernel, stride.means, ops.where(is_stale, 1, stride.weight)
    )
    earlier = record._replace(age=ops.where(is_stale, 0, record.age))
    record = earlier.after(rows, tally, kernel, stride.means, probe)
    reading = record.read(rows, tally.level, plan.batches, kernel.shape[1])

    is_new = (
        ops.zeros((), "bool") if state.bias is None or is_last else ops.all(update.bias_before == 0)
    )
    first_kernel, first_bias = started(rows, reading, kernel)
    kernel, bias = ops.where(is_new, first_kernel, kernel), ops.where(is_new, first_bias, bias)
    resized = tamed(earlier, record, kernel)
    resized = resized if is_last else propped_up(reading, resized)
    tally = tally.emptied()
    stride, cut = review(rows, cut, tally, reading, record.age, plan, goal, resized, is_last)
    kernel, bias = stride.take(tally, resized, stride.recentred(bias, resized - kernel))

    is_waiting = (
        is_new & (record.age < _FIRST_LOOK) & (cut.progress > 0) & (cut.progress < _LONGEST_WAIT)
    )
    kernel, bias = ops.where(is_waiting, state.kernel, kernel), ops.where(is_waiting, 0, bias)
    return state.changed(cut, tally, record, stride).weighted(kernel, bias)


def _cut_at_once(state: State, rows: Rows, goal: float) -> State:
    tally, record, stride = state.parts(Tally, Record, Stride)
    kernel, bias = stride.unprobed(tally, state.kernel, state.any_bias)
    zero = ops.zeros_like(tally.seen)
    reading = record.read(rows, tally.level, zero, kernel.shape[1])
    kept = kernel * survivors(rows, reading, kernel, zero + goal)[:, None]
    aside = state.set_aside + kernel - kept
    return state.changed(set_aside=aside, period=zero, probe=0 * stride.probe).weighted(kept, bias)


def _not_zero(kernel: Tensor) -> Tensor:
    return ops.sign(ops.max(ops.abs(kernel), axis=1, keepdims=True))


def _situation(settings: Tensor, not_zero: Tensor) -> Tensor:
    """It changes with a new setting or other weights, and is never all zeros."""
    return ops.concatenate([ops.cast(settings, not_zero.dtype), ops.sum(not_zero, axis=0) + 1])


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
    seen = ops.minimum(state.number("n_gradients") + 1, _GRADIENT_MEMORY)
    mean = state.mean_gradient + (gradient - state.mean_gradient) / seen
    wanted = ops.cast(penalty.optimality_gap(before, mean) > 0, kernel.dtype)
    free = ops.maximum(in_use, wanted)
    return state.changed(kernel=kernel * free[:, None], n_gradients=seen, mean_gradient=mean)
