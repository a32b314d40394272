"""What a fit asks of a kind of outcome.

Inside a fit, `targets` and `outputs` have shape `(..., columns, rows)`, and `shares` are weights
that sum to 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from spinn_keras._utils.types import PerRow
from spinn_keras.core.losses import Loss
from spinn_keras.families.outcomes import Column, Outcomes

PerFold = tuple[float, ...]


class Link(NamedTuple):
    """From outputs to predictions, by a Keras `activation` or by `inverse`; `forward` goes back."""

    activation: str
    inverse: Callable[[np.ndarray], np.ndarray]
    forward: Callable[[np.ndarray], np.ndarray]


class Scaled(NamedTuple):
    """The targets that a fit sees. `outputs · scale + mean` is in the user's units."""

    targets: np.ndarray
    mean: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0


@dataclass(frozen=True)
class Family(ABC):
    """A kind of outcome. It holds no data, so it can key a cache and travel to a worker.

    Attributes:
        task: The name that users know, as in `--task`.
        loss: The class of the training loss.
        loss_name: That of the validation loss.
        accuracy_name: That of the second figure that `validate` gives, if any.
        side: A column that `fit` takes beside `y`, and that is no feature.
        selection_rules: The values that `selection` takes.
        takes_several_columns: Whether `y` may be a matrix.
        couples_rows: Whether the validation loss also needs the outputs of the training rows.
        is_censored: Whether only the rows with an event tell much, so that the loss is erratic.
        is_separable: Whether a network can set its rows apart, and then gains by endless weights.
    """

    task: ClassVar[str]
    loss: ClassVar[type[Loss]]
    loss_name: ClassVar[str]
    accuracy_name: ClassVar[str | None] = None
    link: ClassVar[Link] = Link("linear", np.asarray, np.asarray)
    target: ClassVar[Column] = Column("y", "a number", np.isfinite)
    side: ClassVar[Column | None] = None
    selection_rules: ClassVar[tuple[str, ...]] = ("auto", "best", "one_se")
    takes_several_columns: ClassVar[bool] = False
    couples_rows: ClassVar[bool] = False
    is_censored: ClassVar[bool] = False
    is_separable: ClassVar[bool] = False

    # The data

    @property
    @abstractmethod
    def name(self) -> str:
        """That of the training loss, as search folders record it."""

    def arranged(self, y: PerRow) -> PerRow:
        """`y` in a form that scikit-learn can check."""
        return y

    def check_meaning(self, y: PerRow) -> None:  # noqa: B027
        """Refuses a `y` that, with no word on its values, could be read the wrong way round."""

    @abstractmethod
    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, "Family"]:
        """The targets, and the variant of this family that fits them."""

    def of_output(self, y: np.ndarray, output: int, name: Hashable) -> np.ndarray:
        """The `y` of a model of that one output, which has the `name`."""
        return y if y.ndim == 1 else y[:, output]

    def fold_labels(self, y: PerRow) -> np.ndarray | None:
        """The labels that splits of the rows should spread evenly."""
        return None

    def wild_rows(self, outcomes: Outcomes) -> list[np.ndarray]:
        """For each column of `y`, the rows that would decide a fit alone, where one row can."""
        return []

    # The fit

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        """The targets for a fit on the rows that have `weights`, which count observations."""
        return Scaled(targets)

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The best constant outputs."""
        return np.zeros(1)

    def loss_unit(self, null_loss: float) -> float:
        """The size of the loss, where it is not about 1. Automatic penalties grow with it."""
        return 1.0

    def deviance_gain(self, old_loss: float, new_loss: float, n_outputs: int) -> float:
        """The fall in deviance for each observation, between two training losses."""
        return 2 * (old_loss - new_loss)

    def chance_share(self, targets: np.ndarray, weights: np.ndarray) -> float:
        """The share of the loss that Schwarz's criterion asks of one more parameter."""
        return float(np.log(max(weights.sum(), 1)) / weights.sum())

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> tuple[PerFold, PerFold]:
        """Each fold's loss and accuracy, from its model's `outputs` in the user's units.

        `train` and `test` are the weights of the rows on the two sides of each fold.
        """
        loss = self.loss(targets[None], test / test.sum(axis=1, keepdims=True))
        return tuple(loss.value(outputs).tolist()), ()

    def output_layer(
        self, kernel: np.ndarray, bias: np.ndarray, mean_outputs: np.ndarray
    ) -> list[np.ndarray]:
        """The last layer as it is exported, for `link` to follow."""
        return [kernel, bias]
