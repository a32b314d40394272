"""What the estimators share: the fit, and what it leaves."""

import os
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import keras
import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from spinn_keras._utils import arguments
from spinn_keras.estimators import columns, diagnostics, penalties
from spinn_keras.estimators.settings import Settings
from spinn_keras.export import assembly, serving
from spinn_keras.export import stock_model as export
from spinn_keras.export.predictor import Levels, one_hot
from spinn_keras.search import preparation, selection
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.folds import make_folds
from spinn_keras.search.refit import average_restarts, plan_restarts
from spinn_keras.search.searches import ThreadSearch
from spinn_keras.search.space import SearchSpace
from spinn_keras.search.validation import null_losses
from spinn_keras.solver.compiled import ACTIVATIONS
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.working_set import Solution


class SpinnEstimator(SelectorMixin, Settings):
    """A sparse-input network that tunes itself by cross-validation. `Settings` lists its arguments.

    Attributes:
        best_params_: The chosen settings.
        best_score_: Their mean validation loss, negated. Being the best of many, it is optimistic.
        null_score_: The same for the constant model.
        best_index_: Their row in `cv_results_`.
        cv_results_: Columns with a row for each candidate and strength.
        path_: Each feature's weight norm at each strength of the chosen candidate.
        feature_importances_: Each feature's share of the prediction's sensitivity.
        target_names_: The names of the columns of `y`, if it had any.
        n_iter_: The steps that the final fits took at the chosen strength.
    """

    task_: ClassVar[str]
    loss_name_: ClassVar[str]
    # The target and ID columns that a loaded run recorded, so that saving it again keeps them.
    _table_columns: dict[str, Any] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tunes and fits the network. A fit that fails leaves an earlier one as it was.

        Args:
            X: An array, a SciPy sparse matrix or a DataFrame. NaN is a missing value, and a
                DataFrame's columns of text or categories are categorical.
            groups: A label for each row, such as its patient. Rows with one label share a fold.
        """
        earlier = dict(vars(self))
        try:
            # One BLAS thread: the search has its own, and sums keep one order on any machine.
            with threadpool_limits(1, "blas"):
                self._fit(X, y, sample_weight, groups)
        except BaseException:
            self.__dict__ = earlier
            raise
        factors = penalties.feature_factors(self)
        if factors.any() and not factors[self.predictor_.inputs].any():
            fixed = not isinstance(self.strength, str)
            diagnostics.warn_of_empty_model(fixed, has_covariates=len(self.predictor_.inputs) > 0)
        return self

    @cached_property
    def model_(self) -> keras.Model:
        """The fitted network in stock Keras layers, from raw inputs to predictions."""
        check_is_fitted(self)
        return export.keras_model(self.predictor_)

    @property
    def n_outputs_(self) -> int:
        return len(self.predictor_.weights[-1])

    @property
    def categories_(self) -> dict[str, list[str]]:
        """The labels of each selected categorical feature."""
        names, levels = self.get_feature_names_out(), self.predictor_.selected_levels
        return {names[column]: list(labels) for column, labels in levels.items()}

    @property
    def kept_features_(self) -> list[str]:
        """The selected features that were not penalised."""
        kept = penalties.feature_factors(self)[self.predictor_.inputs] == 0
        return self.get_feature_names_out()[kept].tolist()

    @property
    def first_layer_(self) -> pd.DataFrame:
        """The weights from each input in use to each unit, per standard deviation."""
        return assembly.first_layer(self.predictor_, self.get_feature_names_out())

    def selected_values(self, X: Any) -> np.ndarray:
        """The selected columns of `X`, with NaN for a gap and positions in `categories_`."""
        check_is_fitted(self)
        return columns.selected_matrix(self, X)

    def export(self, path: str | os.PathLike[str], dtype: str = "auto") -> None:
        """Writes a SavedModel that takes raw inputs, and needs only TensorFlow.

        Args:
            dtype: That of its inputs and outputs. `"auto"` is float32, unless that would blur a
                selected feature or the target: then it is float64.
        """
        check_is_fitted(self)
        arguments.option("dtype", dtype, ("auto", "float32", "float64"))
        dtype = self.predictor_.dtype if dtype == "auto" else dtype
        serving.saved_model(self.predictor_, self.get_feature_names_out().tolist(), path, dtype)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the run folder that `spinn_keras.load` and `spinn predict` read."""
        # The one import that points upward: a run folder holds a report.
        from spinn_keras.runs.writing import save_run

        check_is_fitted(self)
        save_run(self, path)

    def _as_target(self, y: Any) -> Any:
        """`y` in a form that scikit-learn can check."""
        return y

    def _strata(self, y: Any) -> np.ndarray | None:
        """The labels that splits of the rows should spread evenly."""
        return None

    def _row_weights(self, y: np.ndarray, sample_weight: Any) -> np.ndarray:
        return preparation.check_weights(sample_weight, len(y))

    def _encode_targets(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, str]:
        """The targets, of shape `(outputs, rows)`, and the name of their loss."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        space = SearchSpace.from_arguments(self.get_params(deep=False))
        rules = selection.SURVIVAL_RULES if self.task_ == "survival" else selection.RULES
        rule = arguments.option("selection", self.selection, rules)
        n_restarts = arguments.count("n_restarts", self.n_restarts)
        search = ThreadSearch(self._n_threads()) if self.search is None else self.search
        if not hasattr(search, "open"):
            arguments.refuse("search", "None or a search such as spinn_tuning.RaySearch", search)
        problem, standardised, levels = self._prepare(X, y, sample_weight, groups, space)
        try:
            with self._progress_bar() as progress, search.open(problem, progress) as workers:
                scores = workers.explore(space)
                chosen = selection.choose(scores, problem, rule)
                restarts = plan_restarts(chosen, n_restarts)
                solutions = workers.refit(restarts)
            if space.average:
                final = average_restarts(problem, chosen, solutions)
            else:
                final = min(solutions, key=lambda solution: solution.objective)
            self._keep_search(problem, scores, chosen)
            self._keep_model(final, Sample.of(problem), standardised, levels)
        finally:
            problem.samples.clear()
        diagnostics.warn_if_stopped_early(scores, final, problem.max_iter)

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        space: SearchSpace,
        n_held: int | None = None,
    ) -> tuple[Problem, preparation.Standardised, Levels]:
        """`n_held` is the number of folds that will be in memory at once, if not all."""
        names = pd.DataFrame(y).columns if isinstance(y, pd.Series | pd.DataFrame) else ()
        self.target_names_ = list(names) if all(isinstance(name, str) for name in names) else []
        several = self.task_ != "classification"
        X, y, levels = columns.training_matrix(self, X, self._as_target(y), several)
        settings = self._solver_settings() | penalties.penalty_settings(self, levels)
        weights = self._row_weights(y, sample_weight)
        targets, loss = self._encode_targets(y, weights)
        strata = self._strata(y)
        stratify, labels = strata is not None, y if strata is None else strata
        folds = make_folds(self.cv, X, labels, groups, stratify=stratify, seed=settings["seed"])
        n_units = max(map(sum, space.hidden_units or [(32,)]))
        preparation.check_memory(X, n_held or len(folds), self._n_threads(), n_units)
        preparation.check_finite(X, columns.column_names(self))
        X = one_hot(X, levels)
        rows = preparation.distinct_rows(X, targets, weights, folds)
        standardised = preparation.standardise(X, rows, settings["common_scale"])
        data = (standardised.features, targets[:, rows.numbers], rows.weights, loss, rows.folds)
        return Problem(*data, gaps=standardised.gaps, **settings), standardised, levels

    def _solver_settings(self) -> dict[str, Any]:
        return {
            "common_scale": arguments.option("scale", self.scale, ("unit", "common")) == "common",
            "max_features": self.max_features,
            "activation": arguments.option("activation", self.activation, ACTIVATIONS),
            "max_iter": arguments.count("max_iter", self.max_iter),
            "tol": arguments.number("tol", self.tol),
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }

    def _n_threads(self) -> int:
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            arguments.refuse("n_jobs", "a number of threads, or -1 for all cores", self.n_jobs)
        return int(effective_n_jobs(self.n_jobs))

    def _progress_bar(self) -> tqdm:
        hidden = None if self.verbose == "auto" else not self.verbose
        return tqdm(total=0, desc="Tuning", unit="path", delay=2, leave=False, disable=hidden)

    def _keep_search(self, problem: Problem, scores: list[Score], chosen: Score) -> None:
        metric = "concordance" if problem.loss == "cox" else "accuracy"
        self.cv_results_ = selection.results_table(scores, metric)
        self.best_index_ = scores.index(chosen)
        self.best_params_ = selection.parameters(chosen)
        self.best_score_ = -chosen.loss
        self.null_score_ = -float(np.mean(null_losses(problem)))
        self.path_ = selection.path_table(scores, chosen, columns.feature_names(self))
        if chosen.size and not chosen.norms:
            # The trials in the earliest search folders did not record them.
            del self.path_

    def _keep_model(
        self, final: Solution, sample: Sample, scaled: preparation.Standardised, levels: Levels
    ) -> None:
        self.__dict__.pop("model_", None)
        self._table_columns = None
        self.predictor_ = assembly.raw_predictor(final, sample, scaled, levels)
        self.feature_importances_ = assembly.importances(final.network, sample)
        self.n_iter_ = final.iterations

    def _outputs(self, X: Any) -> np.ndarray:
        values = self.selected_values(X)
        return self.predictor_.on_selected(values)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.predictor_.inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
