"""What a fit asks of a kind of outcome.

Inside a fit, `targets` and `outputs` have shape `(..., columns, rows)`, and `shares` are weights
that sum to 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from spinn_keras._utils.types import Fold, PerRow
from spinn_keras.families.outcomes import Column, Outcomes

if TYPE_CHECKING:
    import tensorflow as tf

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
        loss_name: That of the validation loss.
        accuracy_name: That of the second figure that `validate` gives, if any.
        side: A column that `fit` takes beside `y`, and that is no feature.
        selection_rules: The values that `selection` takes.
        takes_several_columns: Whether `y` may be a matrix.
        couples_rows: Whether the validation loss also needs the outputs of the training rows.
        erratic_loss: Whether a few rows can ruin the validation loss while `accuracy_name` holds.
    """

    task: ClassVar[str]
    loss_name: ClassVar[str]
    accuracy_name: ClassVar[str | None] = None
    link: ClassVar[Link] = Link("linear", np.asarray, np.asarray)
    target: ClassVar[Column] = Column("y", "a number", np.isfinite)
    side: ClassVar[Column | None] = None
    selection_rules: ClassVar[tuple[str, ...]] = ("auto", "best", "one_se")
    takes_several_columns: ClassVar[bool] = False
    couples_rows: ClassVar[bool] = False
    erratic_loss: ClassVar[bool] = False

    # The data

    @property
    @abstractmethod
    def name(self) -> str:
        """That of the training loss, as search folders record it."""

    def arranged(self, y: PerRow) -> PerRow:
        """`y` in a form that scikit-learn can check."""
        return y

    @abstractmethod
    def encode(self, outcomes: Outcomes) -> tuple[np.ndarray, "Family"]:
        """The targets, and the variant of this family that fits them."""

    def fold_labels(self, y: PerRow) -> np.ndarray | None:
        """The labels that splits of the rows should spread evenly."""
        return None

    # The fit

    def scaled(self, targets: np.ndarray, weights: np.ndarray) -> Scaled:
        """The targets for a fit on the rows that have `weights`, which count observations."""
        return Scaled(targets)

    @abstractmethod
    def row_losses(
        self, outputs: "tf.Tensor", targets: "tf.Tensor", weights: "tf.Tensor"
    ) -> "tf.Tensor":
        """Each row's loss. It is finite for targets of 0, and its weighted sum is not negative."""

    def null_outputs(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The best constant outputs."""
        return np.zeros(1)

    def residuals(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The slope of the constant model's loss in each row's outputs, negated."""
        import tensorflow as tf

        outputs = tf.constant(np.outer(self.null_outputs(targets, shares), np.ones(len(shares))))
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            loss = tf.reduce_sum(shares * self.row_losses(outputs, targets, shares))
        return -tape.gradient(loss, outputs).numpy() / np.where(shares > 0, shares, 1)

    def working_responses(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """What a least-squares fit aims at, on the scale of the outputs: about a Newton step."""
        residuals = self.residuals(targets, shares)
        return residuals / (np.mean(residuals**2 @ shares) or 1)

    def loss_unit(self, targets: np.ndarray, shares: np.ndarray) -> float:
        """The size of the loss, where it is not about 1. Automatic penalties grow with it."""
        return 1.0

    def unexplained(self, loss: float, null_loss: float) -> float:
        """A training loss as a share of the constant model's, in the form that is validated."""
        return loss / max(null_loss, 1e-300)

    def deviance_gain(self, old_loss: float, new_loss: float, n_outputs: int) -> float:
        """The fall in deviance for each observation, between two training losses."""
        return 2 * (old_loss - new_loss)

    def validate(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]
    ) -> tuple[PerFold, PerFold]:
        """Each fold's loss and accuracy, from its model's `outputs` in the user's units."""
        return fold_means(self.row_losses(outputs, targets, weights).numpy(), weights, folds), ()

    def chance_accuracy_deviation(self, targets: np.ndarray, weights: np.ndarray) -> float:
        """The standard deviation of the accuracy of random outputs. An `erratic_loss` needs it."""
        return 0.5 / np.sqrt(weights.sum())

    def output_layer(
        self, kernel: np.ndarray, bias: np.ndarray, mean_outputs: np.ndarray
    ) -> list[np.ndarray]:
        """The last layer as it is exported, for `link` to follow."""
        return [kernel, bias]


def fold_means(per_row: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]) -> PerFold:
    """The mean of each fold's row of `per_row`, over its validation rows."""
    return tuple(
        float(np.average(values[rows], weights=weights[rows]))
        for values, (_, rows) in zip(per_row, folds, strict=True)
    )
