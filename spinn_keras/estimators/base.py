"""What the regressor and the classifier share: arguments, the fit, and what it leaves."""

import os
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import keras
import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from spinn_keras import export
from spinn_keras.core.groups import resolve_factors, resolve_groups
from spinn_keras.estimators import arguments, assembly, diagnostics, preparation, selection
from spinn_keras.estimators.folds import make_folds
from spinn_keras.estimators.run_folder import save_run
from spinn_keras.estimators.search import Search, ThreadSearch
from spinn_keras.estimators.space import SearchSpace
from spinn_keras.solver.compiled import ACTIVATIONS
from spinn_keras.solver.cross_validation import Score, null_losses
from spinn_keras.solver.problem import Problem
from spinn_keras.solver.refit import average_restarts, plan_restarts
from spinn_keras.solver.sample import Sample
from spinn_keras.solver.working_set import Solution

_ARRAY_CHECKS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}


class SpinnEstimator(SelectorMixin, BaseEstimator):
    """A sparse-input network that tunes itself by cross-validation.

    `strength`, `group_ratio`, `ridge`, `hidden_units`, `concavity` and `start` each take one
    value (fixed), a list (searched) or `"auto"`. The penalties apply to standardised data.

    Args:
        strength: The weight of the penalty on the first layer.
        group_ratio: From 0, the lasso, to 1, the group lasso.
        ridge: The weight of the squared norm of the upper kernels.
        hidden_units: A width, or a tuple of widths for a deeper network.
        concavity: Divides input j's penalty by `1 + concavity · ‖θ_j ⊙ β‖`, so that strong inputs
            are shrunk less. 0 is the paper's penalty.
        start: `"sparse"` adds inputs to the empty model. `"relaxed"` does too, until they come
            as a flood of noise: from there on it keeps its inputs and only shrinks them less.
            `"dense"` sheds inputs from a model on screened ones, and finds pure interactions.
        activation: `"tanh"` or `"relu"`.
        scale: `"unit"` gives each feature unit variance. `"common"` gives all one scale, for
            features that are measured in one unit.
        groups: Features that come and go together: a label for each, or lists of positions.
        penalty_factors: A multiplier of the penalty for each feature. 0 leaves it unpenalised.
        max_features: The most features that the model may use.
        cv: A number of shuffled folds, a scikit-learn splitter, or a list of splits.
        selection: `"auto"` prefers the sparser model when scores are close, `"best"` takes the
            lowest loss, and `"one_se"` the sparsest model within one standard error of it.
        n_restarts: The number of final fits, each from its own random start.
        average: Whether to average fits into one network, or keep the best restart.
        max_iter: The most steps of one fit at one strength.
        tol: A fit has converged when 20 steps lower the objective by less than this share.
        search: Where to search, such as `spinn_tuning.RaySearch()`. `None` is this process.
        n_jobs: The number of threads; -1 is one for each core. It never changes the result.
        random_state: The seed of the folds and of the starts.
        verbose: Whether long work shows a progress bar. `"auto"`: in a terminal or a notebook.

    Attributes:
        best_params_: The chosen settings.
        best_score_: Their mean validation loss, negated. Being the best of many, it is optimistic.
        null_score_: The same for the constant model.
        best_index_: Their row in `cv_results_`.
        cv_results_: Columns with a row for each candidate and strength.
        feature_importances_: Each feature's share of the prediction's sensitivity.
        n_iter_: The steps that the final fits took at the chosen strength.
    """

    def __init__(
        self,
        *,
        strength: Any = "auto",
        group_ratio: Any = "auto",
        ridge: Any = "auto",
        hidden_units: Any = "auto",
        concavity: Any = "auto",
        start: Any = "auto",
        activation: str = "tanh",
        scale: str = "unit",
        groups: Any = None,
        penalty_factors: Any = None,
        max_features: int | None = None,
        cv: Any = 5,
        selection: str = "auto",
        n_restarts: int = 4,
        average: bool = True,
        max_iter: int = 10_000,
        tol: float = 1e-3,
        search: Search | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int | str = "auto",
    ) -> None:
        self.strength = strength
        self.group_ratio = group_ratio
        self.ridge = ridge
        self.hidden_units = hidden_units
        self.concavity = concavity
        self.start = start
        self.activation = activation
        self.scale = scale
        self.groups = groups
        self.penalty_factors = penalty_factors
        self.max_features = max_features
        self.cv = cv
        self.selection = selection
        self.n_restarts = n_restarts
        self.average = average
        self.max_iter = max_iter
        self.tol = tol
        self.search = search
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tunes and fits the network. A fit that fails leaves an earlier one as it was.

        Args:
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
        return self

    @cached_property
    def model_(self) -> keras.Model:
        """The fitted network in stock Keras layers, from raw inputs to predictions."""
        check_is_fitted(self)
        return export.keras_model(self.predictor_)

    def export(self, path: str | os.PathLike[str], dtype: str = "auto") -> None:
        """Writes a SavedModel that takes raw inputs, and needs only TensorFlow.

        Args:
            dtype: That of its inputs and outputs. `"auto"` is float32, unless that would blur a
                selected feature or the target: then it is float64.
        """
        check_is_fitted(self)
        arguments.option("dtype", dtype, ("auto", "float32", "float64"))
        export.saved_model(self.model_, path, self.predictor_.dtype if dtype == "auto" else dtype)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the run folder that `spinn_keras.load` and `spinn predict` read."""
        check_is_fitted(self)
        save_run(self, path)

    def _encode_targets(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, str]:
        """The targets, of shape `(outputs, rows)`, and the name of their loss."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        space = SearchSpace.from_arguments(self.get_params(deep=False))
        rule = arguments.option("selection", self.selection, selection.RULES)
        n_restarts = arguments.count("n_restarts", self.n_restarts)
        search = ThreadSearch(self._n_threads()) if self.search is None else self.search
        if not hasattr(search, "open"):
            arguments.refuse("search", "None or a search such as spinn_tuning.RaySearch", search)
        problem, standardised = self._prepare(X, y, sample_weight, groups, space)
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
            self._keep(problem, standardised, scores, chosen, final)
        finally:
            problem.samples.clear()
        diagnostics.warn_if_stopped_early(scores, final, problem.max_iter)
        diagnostics.warn_if_empty(final, strength_was_fixed=space.strength is not None)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, space: SearchSpace
    ) -> tuple[Problem, preparation.Standardised]:
        classifies = is_classifier(self)
        X, y = validate_data(self, X, y, multi_output=not classifies, **_ARRAY_CHECKS)
        settings = self._solver_settings()
        weights = preparation.check_weights(sample_weight, len(X))
        targets, loss = self._encode_targets(y, weights)
        folds = make_folds(self.cv, X, y, groups, stratify=classifies, seed=settings["seed"])
        n_units = max(map(sum, space.hidden_units or [(32,)]))
        preparation.check_memory(X.shape, len(folds), self._n_threads(), n_units)
        preparation.check_finite(X, getattr(self, "feature_names_in_", None))
        rows = preparation.distinct_rows(X, targets, weights, folds)
        standardised = preparation.standardise(X, rows, settings["common_scale"])
        targets = targets[:, rows.numbers]
        problem = Problem(
            standardised.features, targets, rows.weights, loss, rows.folds, **settings
        )
        return problem, standardised

    def _solver_settings(self) -> dict[str, Any]:
        factors = resolve_factors(self.penalty_factors, self.n_features_in_)
        if self.max_features is not None:
            arguments.count("max_features", self.max_features, max(1, np.sum(factors == 0)))
        return {
            "factors": factors,
            "group_ids": resolve_groups(self.groups, factors),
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

    def _keep(
        self,
        problem: Problem,
        standardised: preparation.Standardised,
        scores: list[Score],
        chosen: Score,
        final: Solution,
    ) -> None:
        sample = Sample.of(problem)
        self.__dict__.pop("model_", None)
        self.predictor_ = assembly.raw_predictor(final.network, sample, standardised)
        self.feature_importances_ = assembly.importances(final.network, sample)
        self.cv_results_ = selection.results_table(scores)
        self.best_index_ = scores.index(chosen)
        self.best_params_ = selection.parameters(chosen)
        self.best_score_ = -chosen.loss
        self.null_score_ = -float(np.mean(null_losses(problem)))
        self.n_iter_ = final.iterations

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ARRAY_CHECKS)
        preparation.check_finite(X, getattr(self, "feature_names_in_", None))
        return self.predictor_(X)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.predictor_.inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
