"""The arguments that all the estimators take."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator

from spinn_keras._utils import arguments
from spinn_keras._utils.types import PerRow
from spinn_keras.core.logs import LOG_SCALES
from spinn_keras.core.parts import ACTIVATIONS
from spinn_keras.export.predictor import Predictor
from spinn_keras.migrations import pickles
from spinn_keras.search.folds import Cv, Seed, draw_seed
from spinn_keras.search.preparation import BOTH_SCALES
from spinn_keras.search.searches import Search

T = TypeVar("T")
# One value, several to search, or "auto".
Searched: TypeAlias = T | Sequence[T] | np.ndarray | str
PerFeature: TypeAlias = PerRow | Mapping[Hashable, Any]
# The copies of each feature under each `preprocess`. Logs are taken before, by the intake.
_COPIES = {"auto": BOTH_SCALES, "rank": ("rank",)} | dict.fromkeys(("none", *LOG_SCALES), ("none",))


@dataclass(kw_only=True, repr=False, eq=False)
class Settings(BaseEstimator):
    """The keyword-only arguments of the estimators. `fit` checks them.

    The first eight each take one value (fixed), a list (searched) or `"auto"`. The penalties apply
    to standardised data.

    Args:
        strength: The weight of the penalty on the first layer.
        group_ratio: From 0, the lasso, to 1, the group lasso.
        ridge: The weight of the squared norm of the upper kernels.
        hidden_units: A width, or a tuple of widths for a deeper network. `()` is a linear model.
        concavity: Divides input j's penalty by `1 + concavity · ‖θ_j ⊙ β‖`, so that strong inputs
            are shrunk less. 0 is the paper's penalty.
        start: `"sparse"` adds inputs to the empty model. `"relaxed"` does too, until many come
            at once and gain little: from there on it keeps its inputs and only shrinks them less.
            `"dense"` sheds inputs from a model on screened ones, and finds pure interactions.
        direct: Whether the features also reach the output directly, beside the hidden units.
        shrinkage: The share of the first layer's penalty that is a ridge, from 0 to 1. It keeps
            correlated features together, and makes the list longer.
        activation: `"tanh"` or `"relu"`.
        scale: `"unit"` gives each feature unit variance. `"common"` gives all one scale, for
            features that are measured in one unit.
        preprocess: The scale of the numeric features that are not kept: `"none"`, `"rank"`,
            `"log"`, `"cpm"` (log counts per million) or `"clr"` (centred log-ratios). `"auto"`
            gives a raw and a ranked copy. It is learnt in each fold, and is part of the model.
        min_prevalence: Leaves out the features that are nonzero in less than this share of the
            training rows.
        groups: Features that come and go together: a label for each, lists of names or
            positions, or a dict from name to label.
        blocks: The assay or source of each feature, given as `groups` is. Each gets a penalty that
            suits it, and that a row lacks one is never evidence.
        penalty_factors: A multiplier of the penalty for each feature, or a dict by name. 0
            leaves it unpenalised.
        keep: The names or positions of covariates that are always in the model, unpenalised.
            Under a concave penalty, their weights into the hidden units have a ridge.
        max_features: The most features that the model may use.
        panel_size: The exact number of features to use, beside the kept ones.
        prefer: `"sparsity"` seeks a short list. `"prediction"` seeks the best predictor, from any
            number of features.
        cv: A number of shuffled folds, a scikit-learn splitter, or a list of splits.
        selection: `"auto"` prefers the sparser model when scores are close, `"best"` takes the
            lowest loss, and `"one_se"` the sparsest model within one standard error of it.
            For survival, `"concordance"` takes the highest concordance.
        n_restarts: The number of final fits, each from its own random start.
        average: Whether to average those fits into one network, or keep the best restart.
        max_iter: The most steps of one fit at one strength.
        tol: A fit has converged when 10 steps change the objective by less than this share.
        search: Where to search, such as `spinn_tuning.RaySearch()`. `None` is this process.
        n_jobs: The number of threads; -1 is one for each core. It never changes the result.
        random_state: The seed of the folds and of the starts.
        verbose: Whether long work shows a progress bar. `"auto"`: in a terminal or a notebook.
    """

    strength: Searched[float] = "auto"
    group_ratio: Searched[float] = "auto"
    ridge: Searched[float] = "auto"
    hidden_units: Searched[int | tuple[int, ...]] = "auto"
    concavity: Searched[float] = "auto"
    start: Searched[str] = "auto"
    direct: Searched[bool] = "auto"
    shrinkage: Searched[float] = "auto"
    activation: str = "tanh"
    scale: str = "unit"
    preprocess: str = "auto"
    min_prevalence: float = 0.0
    groups: PerFeature | None = None
    blocks: PerFeature | None = None
    penalty_factors: PerFeature | None = None
    keep: Sequence[str | int] | str | int | None = None
    max_features: int | None = None
    panel_size: int | None = None
    prefer: str = "sparsity"
    cv: Cv = 5
    selection: str = "auto"
    n_restarts: int = 4
    average: bool = True
    max_iter: int = 10_000
    tol: float = 1e-3
    search: Search | None = None
    n_jobs: int | None = -1
    random_state: Seed = None
    verbose: int | str = "auto"

    def __getstate__(self) -> dict[str, Any]:
        """A version and plain data, so that a pickle outlives the classes of its release."""
        attributes = dict(super().__getstate__())
        # A cache, which is built again from `predictor_`.
        attributes.pop("model_", None)
        if "predictor_" in attributes:
            attributes["predictor_"] = attributes["predictor_"].to_plain()
        return pickles.versioned(attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = pickles.upgraded(state)
        if "predictor_" in attributes:
            attributes["predictor_"] = Predictor.from_plain(attributes["predictor_"])
        super().__setstate__(_defaults(self) | attributes)


def _defaults(given: Settings) -> dict[str, Any]:
    """For the arguments that are newer than a pickle."""
    defaults = {}
    for argument in fields(given):
        if argument.default is not MISSING:
            defaults[argument.name] = argument.default
        elif argument.default_factory is not MISSING:
            defaults[argument.name] = argument.default_factory()
    return defaults


def solver_settings(given: Settings) -> dict[str, Any]:
    """The checked arguments that are fields of the `Problem`."""
    preprocess = arguments.option("preprocess", given.preprocess, tuple(_COPIES))
    return {
        "scales": _COPIES[preprocess],
        "is_panel": given.panel_size is not None,
        "common_scale": arguments.option("scale", given.scale, ("unit", "common")) == "common",
        "activation": arguments.option("activation", given.activation, ACTIVATIONS),
        "max_iter": arguments.count("max_iter", given.max_iter),
        "tol": arguments.number("tol", given.tol),
        "seed": draw_seed(given.random_state),
    }


def thread_count(given: Settings) -> int:
    if given.n_jobs is not None and not (isinstance(given.n_jobs, Integral) and given.n_jobs):
        arguments.refuse("n_jobs", "a number of threads, or -1 for all cores", given.n_jobs)
    return int(effective_n_jobs(given.n_jobs))
