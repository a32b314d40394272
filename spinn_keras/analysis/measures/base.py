"""What an analysis asks of a kind of outcome."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from spinn_keras._utils.advice import Advice, Argument
from spinn_keras._utils.types import PerRow
from spinn_keras.analysis.measures.terms import (
    Asked,
    Calibration,
    Measure,
    OverFolds,
    Scored,
    Terms,
)
from spinn_keras.families import Family, Link
from spinn_keras.families.outcomes import Outcomes


class Measures(ABC):
    """How the predictions of one kind of outcome are scored and tabulated. It holds no data.

    Attributes:
        explained_name: That of one minus the loss over the constant model's, if it is reported.
        effect_name: What a feature's effect is: a difference, or a kind of ratio.
        baseline_rule: The value of `selection` that tunes a baseline lasso.
        outputs_share_a_unit: If not, several outputs are each standardised to be compared.
    """

    family: ClassVar[Family]
    explained_name: ClassVar[str | None] = None
    effect_name: ClassVar[str] = "difference"
    baseline_rule: ClassVar[str] = "best"
    outputs_share_a_unit: ClassVar[bool] = True

    # The scores

    @abstractmethod
    def held_out_terms(
        self, predictions: np.ndarray | None, training: Outcomes, tested: Outcomes
    ) -> Terms:
        """The measures of `predictions` on the `tested` rows, or of the constant model's."""

    def fold_measures(
        self, losses: np.ndarray, accuracies: np.ndarray, null_loss: float, training: Outcomes
    ) -> list[OverFolds]:
        """The measures that follow from what the family's `validate` gave for some models."""
        explained = Measure(str(self.explained_name)), 1 - losses / (null_loss or 1), 0.0
        return [explained, (Measure(self.family.loss_name, False), losses, null_loss)]

    def asked(
        self, outcomes: Outcomes, y: PerRow, positive: Hashable, times: PerRow | None
    ) -> Asked:
        """Checks what a user asks to have measured. `y` has the names that `outcomes` lack."""
        for name, given, need in (
            ("positive", positive, "two classes"),
            ("times", times, "survival"),
        ):
            if given is not None:
                raise ValueError(Advice(Argument(name), f" is for {need}."))
        return Asked(list(self.outcome_names(y)))

    def further_terms(
        self, scored: Scored | None, training: Outcomes, tested: Outcomes, asked: Asked
    ) -> Terms:
        """As `held_out_terms`, for the measures that depend on what was asked."""
        return {}

    def pooled_terms(self, columns: pd.DataFrame | None, tested: Outcomes, asked: Asked) -> Terms:
        """The measures that need the `held_out_columns` of all folds at once."""
        return {}

    def unmeasured(self, tested: Outcomes, asked: Asked) -> list[str]:
        """A sentence for each measure that was asked for, and that these rows cannot support."""
        return []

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
        """To the scale on which a difference is `effect_name`, or the log of it."""
        return self.family.link

    @property
    def effects_are_ratios(self) -> bool:
        return self.effect_name != "difference"

    # The tables

    def outcome_names(self, y: PerRow) -> list[str]:
        """Those of the columns of `y`, as the family arranges them."""
        names = pd.DataFrame(y).columns.tolist()
        if all(isinstance(name, str) for name in names):
            return names
        return ["y"] if len(names) == 1 else [f"y{number}" for number in range(len(names))]

    def outcome_columns(self, tested: Outcomes, asked: Asked) -> list[np.ndarray]:
        """Those of `held_out.csv`."""
        return list(tested.y.reshape(len(tested.y), -1).T)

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
