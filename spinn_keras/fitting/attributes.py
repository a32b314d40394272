"""The attributes of a fitted estimator."""

from collections.abc import Hashable
from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from spinn_keras.export import assembly
from spinn_keras.families import FAMILIES, Family
from spinn_keras.fitting.settings import Settings


class FittedAttributes(SelectorMixin, Settings):
    """What a fit leaves on an estimator.

    Attributes:
        best_params_: The model's settings. Passed back with the same seed, they give it again.
        best_score_: The model's mean validation loss, negated. The best of many, it is optimistic.
        null_score_: The same for the constant model.
        best_index_: The model's row in `cv_results_`.
        cv_results_: Columns with a row for each candidate and strength.
        size_curve_: The validation `score` and its `standard_error` at each `n_features` of the
            model's path.
        path_: Each feature's weight norm at each strength of the model's path.
        feature_importances_: Each feature's share of the prediction's sensitivity.
        target_names_: The names of the columns of `y`, if it had any.
        side_name_: `"exposure"` or `"strata"`, if `fit` was given it.
        table_columns_: The target and ID columns that a loaded run recorded.
        n_iter_: The steps that the final fit took at the chosen strength.
    """

    task_: ClassVar[str]
    loss_name_: ClassVar[str]
    table_columns_: dict[str, str | list[str] | None] | None = None
    side_name_: str | None = None
    # Numbers that name a DataFrame's columns, which scikit-learn takes for no names.
    column_labels_: list[str] | None = None

    @property
    def family(self) -> Family:
        """The kind of outcome, with its loss and link."""
        return FAMILIES[self.task_]

    @property
    def outcome_(self) -> str:
        """What reports and plots are worded for: the task, or a variant of it."""
        return self.task_

    @property
    def output_names_(self) -> list[Hashable]:
        """The class or the target behind each column of `model_`'s output."""
        count = self.n_outputs_
        unnamed = ["y"] if count == 1 else [f"y{number}" for number in range(count)]
        return list(getattr(self, "target_names_", None) or unnamed)

    @property
    def explained_names_(self) -> list[Hashable]:
        """The outputs of `explain`. Of two classes, the second stands for both."""
        is_mirrored = self.family.target.holds_labels and self.n_outputs_ == 2
        return self.output_names_[is_mirrored:]

    @property
    def n_outputs_(self) -> int:
        return len(self.predictor_.weights[-1])

    @property
    def categories_(self) -> dict[str, list[str]]:
        """The labels of each selected categorical feature."""
        names, levels = self.get_feature_names_out(), self.predictor_.selected_levels
        return {names[column]: list(labels) for column, labels in levels.items()}

    @property
    def parts_(self) -> dict[str, int]:
        """The kind of model, `"network"` or `"linear"`, with the number of its features."""
        return assembly.part_sizes(self.predictor_)

    @property
    def first_layer_(self) -> pd.DataFrame:
        """The weights per standard deviation of each input: to each unit, then the direct path."""
        return assembly.first_layer(self.predictor_, self.get_feature_names_out())

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.predictor_.inputs)
