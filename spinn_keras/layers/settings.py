"""What a layer holds beside its weights: settings that can change, and the state of its cut."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras

from spinn_keras._utils import arguments
from spinn_keras._utils.plugin_checks import check_number
from spinn_keras._utils.types import Tensor

# The number for "auto", as a strength and as a goal, and the goal of a layer that is not cut.
AUTO, UNCUT = -1, -2


class Values(NamedTuple):
    """The settings as scalar tensors. `max_features` is 0 for no limit."""

    strength: Tensor
    group_ratio: Tensor
    concavity: Tensor
    max_features: Tensor

    @classmethod
    def of(cls, row: Tensor, dtype: str) -> "Values":
        return cls(*keras.ops.unstack(keras.ops.cast(row, dtype), len(cls._fields)))

    @property
    def penalty_strength(self) -> Tensor:
        """Under "auto" the cut does the selecting, and there is no penalty."""
        return keras.ops.maximum(self.strength, 0)

    @property
    def is_uncut(self) -> Tensor:
        """Whether the `goal` is `UNCUT` for any number of groups."""
        return (self.max_features == 0) & (self.strength != AUTO)

    def goal(self, n_groups: Tensor, where: Callable[..., Tensor] = keras.ops.where) -> Tensor:
        """What a cut aims at: a number of groups, `AUTO` or `UNCUT`."""
        limit = self.max_features
        is_auto = (limit == 0) & (self.strength == AUTO)
        return where(
            (limit > 0) & (limit < n_groups), limit, where(is_auto, AUTO, limit * 0 + UNCUT)
        )


class Settings:
    """Checked numbers, with a copy in a variable so that a traced step sees a new value.

    The variable is no weight of the layer, so the weights are those of `Dense`, and restoring them
    leaves the settings as they were set.
    """

    def __init__(self, layer_name: str, **given: Any) -> None:
        self.numbers: dict[str, Any] = {
            name: _checked(name, given[name]) for name in Values._fields
        }
        self.n_unpenalised = 0
        dtype = "float64" if keras.backend.backend() == "tensorflow" else "float32"
        self.variable = keras.Variable(
            lambda shape, dtype: keras.ops.convert_to_tensor(self.row(), dtype),
            (len(self.numbers),),
            dtype,
            trainable=False,
            autocast=False,
            name=f"{layer_name}_settings",
        )

    def update(self, **given: Any) -> None:
        checked = {name: _checked(name, value) for name, value in given.items()}
        self.check_room(checked.get("max_features"))
        self.numbers |= checked
        self.variable.assign(keras.ops.convert_to_tensor(self.row(), self.variable.dtype))

    def check_room(self, max_features: float | None) -> None:
        if max_features and max_features < self.n_unpenalised:
            raise ValueError(
                f"`max_features` must leave room for the {self.n_unpenalised} inputs whose "
                f"`penalty_factors` are 0. Received: max_features={max_features}"
            )

    def values(self, dtype: str) -> Values:
        return Values.of(self.variable, dtype)

    def row(self) -> list[float]:
        return [float(AUTO if value == "auto" else value or 0) for value in self.numbers.values()]


@dataclass
class CutMemory:
    """What a kernel's rows of zeros do not tell a new optimizer. It is saved with the weights.

    Attributes:
        kept_all: Whether the default's cut has ended without dropping an input.
        uncut, hasty: Checksums of the last kernel that a cut began with, and that was cut at once.
    """

    kept_all: bool = False
    uncut: int = 0
    hasty: int = 0


def setting(name: str, description: str) -> Any:
    """A property of a layer that has `settings`."""
    return property(
        lambda layer: layer.settings.numbers[name],
        lambda layer, value: layer.settings.update(**{name: value}),
        doc=f"{description} A new value takes effect at the next step.",
    )


def _checked(name: str, value: object) -> Any:
    if name == "strength" and (value is None or isinstance(value, str)):
        if value not in (None, "auto"):
            arguments.refuse(name, '"auto" or a finite number of 0 or more', value)
        return "auto"
    if name == "max_features":
        return None if value is None else int(check_number(name, value, 1, math.inf, integer=True))
    return check_number(name, value, 0, 1 if name == "group_ratio" else math.inf)
