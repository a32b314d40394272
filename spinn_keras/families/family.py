"""What the rest of the package asks of a kind of outcome.

Inside a fit, `targets` and `outputs` have shape `(..., columns, rows)`, and `shares` are weights
that sum to 1. `predictions` are what the user gets, of shape `(rows, outputs)`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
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


class Measure(NamedTuple):
    """A measure of predictions.

    Attributes:
        of_pairs: Whether it counts each pair of rows in both of them.
        ranks_models: Whether a model that does better on it is thereby the better one.
        is_share: Whether it lies between 0 and 1, as its interval then must.
    """

    name: str
    higher_is_better: bool = True
    of_pairs: bool = False
    ranks_models: bool = True
    is_share: bool = False


class Asked(NamedTuple):
    """The names of the outputs, the one of two classes that is a `case`, and times of survival."""

    names: list[Hashable]
    case: Hashable = None
    times: tuple[float, ...] = ()


class Scored(NamedTuple):
    """A model's `predictions` of held-out rows, and as `reference` those of its training rows."""

    predictions: np.ndarray
    reference: np.ndarray


class Calibration(NamedTuple):
    """Predictions of a `quantity`, and a function from some positions to what happened there."""

    predicted: np.ndarray
    observe: Callable[[np.ndarray], float]
    quantity: str


# Each row's numerator and denominator in each measure. The first measure is the headline.
Terms = dict[Measure, tuple[np.ndarray, np.ndarray]]
# A measure, its values of shape `(models, folds)`, and its value for the constant model.
OverFolds = tuple[Measure, np.ndarray, float]


class Scaled(NamedTuple):
    """The targets that a fit sees. `outputs · scale + mean` is in the user's units."""

    targets: np.ndarray
    mean: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0


class Wording(NamedTuple):
    """What plots and reports say. `{}` stands for the output's name, or the side column's."""

    subject: str
    one_output: str = "Predicted {}"
    all_outputs: str = "Prediction, standardised"
    linked: str = "values"
    on_effects: str = ""
    on_interactions: str = ""
    on_loss: str = ""
    on_side: str = ""
    effect: str = "difference"


@dataclass(frozen=True)
class Family(ABC):
    """A kind of outcome. It holds no data, so it can key a cache and travel to a worker.

    Attributes:
        task: The name that users know, as in `--task`.
        loss_name: That of the validation loss.
        explained_name: That of one minus the loss over the constant model's, if it is reported.
        accuracy_name: That of the second figure that `validate` gives, if any.
        side: A column that `fit` takes beside `y`, and that is no feature.
        selection_rules: The values that `selection` takes.
        baseline_rule: The one of them that tunes a baseline lasso.
        takes_several_columns: Whether `y` may be a matrix.
        outputs_share_a_unit: If not, several outputs are each standardised to be compared.
        couples_rows: Whether the validation loss also needs the outputs of the training rows.
        erratic_loss: Whether a few rows can ruin the validation loss while `accuracy_name` holds.
    """

    task: ClassVar[str]
    loss_name: ClassVar[str]
    wording: ClassVar[Wording]
    explained_name: ClassVar[str | None] = None
    accuracy_name: ClassVar[str | None] = None
    link: ClassVar[Link] = Link("linear", np.asarray, np.asarray)
    target: ClassVar[Column] = Column("y", "a number", np.isfinite)
    side: ClassVar[Column | None] = None
    selection_rules: ClassVar[tuple[str, ...]] = ("auto", "best", "one_se")
    baseline_rule: ClassVar[str] = "best"
    takes_several_columns: ClassVar[bool] = False
    outputs_share_a_unit: ClassVar[bool] = True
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

    def outcome_names(self, y: PerRow) -> list[str]:
        """Those of the columns of `arranged(y)`."""
        names = pd.DataFrame(y).columns.tolist()
        if all(isinstance(name, str) for name in names):
            return names
        return ["y"] if len(names) == 1 else [f"y{number}" for number in range(len(names))]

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

    # The measures

    @abstractmethod
    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        """The measures of `predictions` on the `tested` rows, or of the constant model's."""

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        """The measures that follow from what `validate` gave for some models."""
        explained = Measure(str(self.explained_name)), 1 - losses / (null_loss or 1), 0.0
        return [explained, (Measure(self.loss_name, False), losses, null_loss)]

    def asked(
        self, outcomes: Outcomes, names: Sequence[str], positive: Hashable, times: PerRow | None
    ) -> Asked:
        """Checks what a user asks to have measured. `names` are those of the outcome's columns."""
        for name, given, need in (
            ("positive", positive, "two classes"),
            ("times", times, "survival"),
        ):
            if given is not None:
                raise ValueError(Advice(Argument(name), f" is for {need}."))
        return Asked(list(names))

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        """As `held_out_terms`, for the measures that depend on what was asked."""
        return {}

    def pooled_terms(self, columns: pd.DataFrame | None, tested: Outcomes, asked: Asked) -> Terms:
        """The measures that need the `held_out_columns` of all folds at once."""
        return {}

    def held_out_columns(
        self, scored: Scored, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> dict[str, np.ndarray]:
        """A model's columns of `held_out.csv`, by what follows its name."""
        table = self.output_table(scored.predictions, asked.names, tested.side)
        suffixes = [f"_{name}".removeprefix("_prediction") for name in table]
        return dict(zip(suffixes, (each.to_numpy() for _, each in table.items()), strict=True))

    def calibration(self, columns: pd.DataFrame, tested: Outcomes, asked: Asked) -> Calibration:
        """`columns` are the `held_out_columns` of the `tested` rows."""
        y = tested.y.reshape(len(columns), -1)[:, 0].astype(float)
        return Calibration(
            columns.iloc[:, 0].to_numpy(),
            lambda own: y[own].mean(),
            str(asked.names[0]) if len(asked.names) > 1 else "value",
        )

    # The effects

    @property
    def effect_link(self) -> Link:
        """To the scale on which a difference is `wording.effect`, or the log of it."""
        return self.link

    def misfit(self, predictions: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        """The slope of each row's log-likelihood on that scale, and its curvature."""
        residuals = outcomes.y.reshape(predictions.shape).astype(float) - predictions
        return residuals, np.ones_like(residuals)

    # What the user sees

    def census(self, outcomes: Outcomes, asked: Asked) -> str:
        """Who is among the rows, in a few words."""
        return ""

    def output_table(
        self, predictions: np.ndarray, names: Sequence[Hashable], side: np.ndarray | None
    ) -> pd.DataFrame:
        """The columns that `spinn predict` writes."""
        if len(names) == 1:
            return pd.DataFrame({"prediction": predictions[:, 0]})
        return pd.DataFrame(predictions, columns=names).add_prefix("prediction_")

    def telling_outputs(self, n_outputs: int) -> range:
        """The outputs that are worth a curve."""
        return range(n_outputs)

    def subject(self, target_names: Sequence[str], n_outputs: int) -> str:
        """What is predicted, in a few words."""
        named = 0 < len(target_names) <= 3
        return ", ".join(target_names) if named else self.wording.subject.format(n_outputs)


def fold_means(per_row: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]) -> PerFold:
    """The mean of each fold's row of `per_row`, over its validation rows."""
    return tuple(
        float(np.average(values[rows], weights=weights[rows]))
        for values, (_, rows) in zip(per_row, folds, strict=True)
    )
