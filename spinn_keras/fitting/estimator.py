"""What the estimators share: the stages of a fit, and the use of its model."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import keras
import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from spinn_keras._utils import arguments
from spinn_keras._utils.frames import heading
from spinn_keras._utils.sparse_table import SparseTable
from spinn_keras._utils.types import Features, PerRow
from spinn_keras.core.logs import LOG_SCALES
from spinn_keras.export import assembly, portable, serving, stock_model
from spinn_keras.export.predictor import Levels, one_hot
from spinn_keras.families.outcomes import Outcomes
from spinn_keras.fitting import blocks, columns, diagnostics, intake, penalties, screening
from spinn_keras.fitting.attributes import FittedAttributes
from spinn_keras.fitting.containers import plain
from spinn_keras.fitting.data import Data, aligned, in_order_of, side_argument, side_keywords
from spinn_keras.fitting.missing_codes import warn_of_likely_code
from spinn_keras.fitting.out_of_fold import FoldPredictions, fold_predictions
from spinn_keras.fitting.settings import solver_settings, thread_count
from spinn_keras.search import preparation, results
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.searches import as_search
from spinn_keras.search.space import BROAD, SearchSpace
from spinn_keras.search.stages import Runner, Tuned, tune
from spinn_keras.search.study import Study
from spinn_keras.search.validation import mean_null_loss
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.sample import Sample


class Prepared(NamedTuple):
    """Checked data, in the solver's form, and what leads back to the user's."""

    data: Data
    outcomes: Outcomes
    problem: Problem
    space: SearchSpace
    standardised: preparation.Standardised
    levels: Levels
    rows: preparation.Rows


@dataclass
class Assignment:
    """A fit's place in a whole job. `name` and `plain` are those of a `Study`.

    The fit leaves its training `outcomes`, its `choice` and the predictions of the `folds` here.
    """

    runner: Runner
    name: str = ""
    plain: bool = False
    outcomes: Outcomes | None = None
    choice: Score | None = None
    folds: list[FoldPredictions] = field(default_factory=list)


class Estimator(FittedAttributes):
    """A sparse-input network that tunes itself by cross-validation.

    `Settings` lists its arguments, and `FittedAttributes` what a fit leaves.
    """

    _assignment: Assignment | None = None

    def fit(
        self,
        X: Features,
        y: PerRow,
        sample_weight: PerRow | None = None,
        groups: PerRow | None = None,
    ) -> Self:
        """Tunes and fits the network. A fit that fails leaves an earlier one as it was.

        Args:
            X: An array, a SciPy sparse matrix, or a table of pandas, Polars or Arrow. NaN and a
                masked value are missing, and columns of text or categories are categorical.
            y: Like every argument with a value for each row, a Series is paired with `X` by index.
            groups: A label for each row, such as its patient. Rows with one label share a fold.
        """
        return self._fit(Data(X, y, sample_weight, groups))

    @cached_property
    def model_(self) -> keras.Model:
        """The fitted network in stock Keras layers, from raw inputs to predictions."""
        check_is_fitted(self)
        return stock_model.keras_model(self.predictor_)

    @property
    def kept_features_(self) -> list[str]:
        """The selected features that were not penalised."""
        kept = penalties.feature_factors(self)[self.predictor_.inputs] == 0
        return self.get_feature_names_out()[kept].tolist()

    @property
    def block_importances_(self) -> pd.Series:
        """The sum of `feature_importances_` over each of `blocks`."""
        if not (features := blocks.blocks_of(self)):
            raise AttributeError("`block_importances_` needs a fit with `blocks`.")
        shares = {label: self.feature_importances_[own].sum() for label, own in features.items()}
        return pd.Series(shares, name="importance").rename_axis("block")

    @property
    def cautions_(self) -> list[str]:
        """What the fit warned of in its scores, for a report to repeat."""
        return diagnostics.cautions(self)

    def selected_values(self, X: Features) -> np.ndarray:
        """The selected columns of `X`, with NaN for a gap and positions in `categories_`.

        Under `preprocess="log"`, `"cpm"` or `"clr"` they are on that scale.
        """
        check_is_fitted(self)
        return columns.selected_matrix(self, X)

    def filled_share(self, X: Features) -> np.ndarray:
        """For each row, the share of the importance that rests on gaps and unseen labels."""
        gaps = np.isnan(self.selected_values(X))
        return gaps @ self.feature_importances_[self.predictor_.inputs]

    def transform(self, X: Features) -> Features:
        """The selected columns of `X`, as they are."""
        X = columns.in_training_order(self, X)
        if not isinstance(X, SparseTable):
            return super().transform(X)
        validate_data(self, heading(X), reset=False, skip_check_array=True)
        selected = X.iloc[:, self.get_support()]
        return selected.to_pandas() if isinstance(selected, SparseTable) else selected

    def export(
        self, path: str | os.PathLike[str], dtype: str = "auto", format: str = "saved_model"
    ) -> None:
        """Writes a model that takes raw inputs, and needs only its runtime.

        Args:
            dtype: That of its inputs, its arithmetic and its outputs. `"auto"` is float32, unless
                that would blur a selected feature or the target: then it is float64.
            format: `"saved_model"`, a folder for TensorFlow; or one file, `"onnx"` or `"litert"`.
        """
        check_is_fitted(self)
        arguments.option("dtype", dtype, ("auto", "float32", "float64"))
        arguments.option("format", format, ("saved_model", "onnx", "litert"))
        dtype = self.predictor_.dtype if dtype == "auto" else dtype
        if format == "saved_model":
            serving.saved_model(self.predictor_, self.get_feature_names_out().tolist(), path, dtype)
        else:
            portable.write(self.predictor_, path, format, dtype)

    def fit_as(self, assignment: Assignment, data: Data) -> None:
        """Calls `fit`, which a subclass may have extended, on the runner of a whole job."""
        per_row = side_keywords(self.family, data.side)
        self._assignment = assignment
        try:
            self.fit(data.X, data.y, data.weights, data.groups, **per_row)
        finally:
            del self._assignment

    # The stages of `fit`

    def gather(
        self, data: Data, per_row: Mapping[str, PerRow | None], training: Data | None = None
    ) -> Data:
        """`data` with the further arguments of `fit`, and with `y` as the family reads it.

        Args:
            training: What this gave for the training rows, if these are others.
        """
        # A whole job has checked what the user gave, which its fits get in another form.
        if not self._assignment and getattr(self, "event_value", None) is None:
            self.family.check_meaning(plain(data.y))
        return data._replace(side=side_argument(self.family, per_row))

    def prepare(self, data: Data, n_folds_held: int | None = None) -> Prepared:
        """Checks the arguments and `data`, notes its columns, and makes the folds.

        Args:
            n_folds_held: The number of folds that will be in memory at once, if not all.
        """
        family, space = self.family, SearchSpace.from_arguments(self.get_params(deep=False))
        arguments.option("selection", self.selection, family.selection_rules)
        arguments.count("n_restarts", self.n_restarts)
        data = self._aligned(data)
        names = pd.DataFrame(data.y).columns if isinstance(data.y, pd.Series | pd.DataFrame) else ()
        self.target_names_ = list(names) if all(isinstance(name, str) for name in names) else []
        several = family.takes_several_columns
        X, y, levels = columns.training_matrix(self, data.X, family.arranged(data.y), several)
        checked = data._replace(X=X, y=y)
        settings = solver_settings(self) | penalties.penalty_settings(self, levels)
        outcomes = self._learn_outcomes(checked.outcomes(family))
        targets, variant = family.encode(outcomes)
        n_units = max(map(sum, space.hidden_units or [BROAD]))
        needs = thread_count(self), n_units, settings["scales"], self.preprocess in LOG_SCALES
        # Making the folds reads all of X, so what cannot hold even one is refused first.
        preparation.check_memory(X, 1, *needs)
        folds = checked.folds(family, self.cv, settings["seed"])
        preparation.check_memory(X, n_folds_held or len(folds), *needs)
        preparation.check_finite(X, columns.column_names(self))
        settings["intake"] = intake.intake_of(self, X, levels)
        X = screening.without_rounding(X)
        # Baselines and outer folds have rows of the main fit, which speaks for them.
        if not (self._assignment and self._assignment.name):
            screening.refuse_wild_values(self, X, levels, outcomes, data)
            if not n_folds_held:
                intake.warn_of_unequal_totals(self, X, levels)
        features = blocks.blocks_of(self)
        settings["block_ids"] = blocks.block_ids(features, levels)
        X = blocks.without_telling_gaps(X, features, targets, outcomes.weights, settings["seed"])
        X = one_hot(X, levels)
        rows = preparation.distinct_rows(X, targets, outcomes.fit_weights, folds)
        with threadpool_limits(1, "blas"):
            standardised = (
                preparation.unscaled(X, rows, settings["intake"])
                if settings["intake"]
                else preparation.standardise(X, rows, settings["common_scale"])
            )
        arrays = (standardised.features, targets[:, rows.numbers], rows.weights)
        problem = Problem(*arrays, variant, rows.folds, gaps=standardised.gaps, **settings)
        return Prepared(data, outcomes, problem, space, standardised, levels, rows)

    @contextmanager
    def running(self, title: str = "Tuning") -> Iterator[Runner]:
        """Opens `search`, or `n_jobs` threads, under a progress bar."""
        search = as_search(self.search, thread_count(self))
        hidden = None if self.verbose == "auto" else not self.verbose
        with (
            # One BLAS thread: the search has its own, and sums keep one order on any machine.
            threadpool_limits(1, "blas"),
            tqdm(total=0, desc=title, unit="path", delay=2, leave=False, disable=hidden) as bar,
            search.executor(bar) as executor,
        ):
            yield Runner(search, executor)

    def fit_prepared(
        self, prepared: Prepared, runner: Runner, name: str = "", plain: bool = False
    ) -> Score:
        """Searches, chooses, refits and assembles."""
        problem = prepared.problem
        try:
            study = Study(problem, prepared.space, name, plain)
            tuned = tune(study, runner, self.selection, self.n_restarts)
            self._assemble(prepared, tuned)
        finally:
            problem.samples.clear()
        diagnostics.warn_if_not_converged(tuned.scores, tuned.final, problem.max_iter)
        diagnostics.warn_if_panel_is_short(self)
        return tuned.choice

    def _fit(self, data: Data) -> Self:
        if job := self._assignment:
            prepared = self.prepare(data)
            job.choice = self.fit_prepared(prepared, job.runner, job.name, job.plain)
            job.outcomes = prepared.outcomes
            job.folds = fold_predictions(prepared.problem, prepared.rows, job.choice)
            return self
        earlier = dict(vars(self))
        try:
            prepared = self.prepare(data)
            warn_of_likely_code(self.family, prepared.data, prepared.outcomes)
            with self.running() as runner:
                self.fit_prepared(prepared, runner)
        except BaseException:
            self.__dict__ = earlier
            raise
        diagnostics.warn_of_the_choice(self, stacklevel=4)
        return self

    def _learn_outcomes(self, outcomes: Outcomes) -> Outcomes:
        """Notes what the estimator keeps of the training `outcomes`, and may reweight them."""
        return outcomes

    def _assemble(self, prepared: Prepared, tuned: Tuned) -> None:
        problem, (scores, choice, final) = prepared.problem, tuned
        self.cv_results_ = results.results_table(scores, problem.family.accuracy_name)
        self.best_index_, self.best_params_ = scores.index(choice), results.parameters(choice)
        self.best_score_ = -choice.loss
        self.null_score_ = -mean_null_loss(problem)
        self.size_curve_ = results.size_curve(tuned, problem)
        self.path_ = results.path_table(scores, choice, columns.feature_names(self))
        if choice.size and not choice.norms:
            # The trials in the earliest search folders did not record them.
            del self.path_

        self.__dict__.pop("model_", None)
        self.table_columns_, side = None, problem.family.side
        self.side_name_ = side.name if side and prepared.outcomes.side is not None else None
        sample, levels = Sample.of(problem), prepared.levels
        part = assembly.standardised_part(final.network, sample)
        self.predictor_ = assembly.raw_predictor(part, sample, prepared.standardised, levels)
        self.feature_importances_ = assembly.importances(part, sample)
        self.n_iter_ = max(final.iterations, 1)

    def _aligned(self, data: Data) -> Data:
        side = self.family.side
        return aligned(data, side.name) if side else aligned(data)

    def _scored(self, data: Data) -> tuple[np.ndarray, Outcomes]:
        """The outputs and the outcomes of the rows that `score` is given, if they have a value."""
        if self.side_name_ and self.family.side and data.side is None:
            diagnostics.note_missing_side(self.family.side)
        data = self._aligned(data)
        data = data._replace(y=in_order_of(self.target_names_, data.y))
        outputs, outcomes = self._outputs(data.X), data.outcomes(self.family)
        check_consistent_length(outputs, outcomes.y)
        if pd.isna(outcomes.y).any():
            raise ValueError("`y` has a missing value (NaN). Score only the rows that have one.")
        predicted = np.flatnonzero(~np.isnan(outputs[:, 0]))
        return outputs[predicted], outcomes.take(predicted)

    def _outputs(self, X: Features) -> np.ndarray:
        """NaN for a row with no value at all."""
        values = self.selected_values(X := plain(X))
        diagnostics.warn_if_far(self, values)
        if sentence := diagnostics.unmeasured(self, values):
            warnings.warn(f"{sentence} Each gets the training mean.", stacklevel=3)
        outputs = self.predictor_.on_selected(values)
        return np.where(columns.empty_rows(X, values)[:, None], np.nan, outputs)

    def _side_for(self, X: Features, side: PerRow | None) -> PerRow | None:
        """The exposure or the strata of new rows, in the order of `X`."""
        return None if side is None else self._aligned(Data(X, (), side=side)).side

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
