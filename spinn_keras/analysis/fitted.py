"""Reading a fitted estimator through its attributes, so that nothing here needs TensorFlow."""

import re
from collections.abc import Hashable
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd

from spinn_keras.analysis.measures import MEASURES
from spinn_keras.analysis.measures.classes import usual_case
from spinn_keras.core.parts import Part
from spinn_keras.export.shapley import shapley
from spinn_keras.migrations.estimators import is_sum
from spinn_keras.solver.strengths import BARRING_STRENGTH

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator
_SCALES = {"log": "log", "cpm": "log CPM", "clr": "CLR"}


class Structure(NamedTuple):
    """What predicts, read from the weights: the penalty may have removed what a setting allowed.

    Attributes:
        kind: `"network"`, with hidden units in use; `"additive"`, with none and with ranked
            copies; `"linear"`, with neither; `"empty"`, with no features; or `"sum"`, a stored
            model of several parts, of which nothing more is said.
        units: The hidden units in use, in each layer.
        has_direct_path: Whether one is in use beside them.
        n_averaged: The fits that the network is the mean of.
        n_copies: Those of each feature: with 2, a raw and a ranked one.
    """

    kind: Literal["network", "additive", "linear", "empty", "sum"]
    units: tuple[int, ...] = ()
    has_direct_path: bool = False
    n_averaged: int = 1
    n_copies: int = 1

    @property
    def is_additive(self) -> bool:
        """Whether no feature can change the effect of another."""
        return self.kind not in ("network", "sum")

    @property
    def is_on_path(self) -> bool:
        """Whether `best_params_`, `path_` and `first_layer_` describe it."""
        return self.kind != "sum"


def structure(estimator: "Estimator") -> Structure:
    names = estimator.get_feature_names_out()
    if is_sum(estimator.cv_results_, estimator.best_index_):
        return Structure("sum")
    if not len(names):
        return Structure("empty")
    (part,) = estimator.predictor_.parts
    units = _units_in_use(part)
    if units and all(units):
        width = np.ravel(estimator.best_params_["hidden_units"])[0]
        has_direct_path = part.direct is not None and bool(part.direct.any())
        n_averaged = max(len(part.weights[1]) // int(width), 1)
        return Structure("network", units, has_direct_path, n_averaged, part.n_copies)
    ranked = set(names).difference(estimator.kept_features_, estimator.categories_)
    return Structure("additive" if part.curves and ranked else "linear", n_copies=part.n_copies)


def _units_in_use(part: Part) -> tuple[int, ...]:
    """In each hidden layer, those that an input reaches and that have a weight out."""
    kernels, counts = part.weights[::2], []
    in_use: np.ndarray = np.arange(len(kernels[0]))
    for incoming, outgoing in pairwise(kernels):
        in_use = np.flatnonzero(incoming[in_use].any(axis=0) & outgoing.any(axis=1))
        counts.append(len(in_use))
    return tuple(counts)


def ranking(estimator: "Estimator") -> pd.Series:
    """The importance of each feature in use, by name, the most important first.

    Kept covariates come last, with shares of their own: they are hardly shrunk, so even those of
    pure noise would outweigh the markers.
    """
    names = estimator.get_feature_names_out()
    shares = pd.Series(estimator.feature_importances_[estimator.get_support()], index=names)
    is_kept = shares.index.isin(estimator.kept_features_)
    roles = (shares[own] / (shares[own].sum() or 1) for own in (~is_kept, is_kept))
    return pd.concat([each.sort_values(ascending=False, kind="stable") for each in roles])


def scale_of(estimator: "Estimator", name: str) -> str:
    """That of a selected feature's values, if the model takes their logs."""
    predictor, names = estimator.predictor_, estimator.get_feature_names_out()
    logs, column = predictor.logs, predictor.inputs[names == name]
    return _SCALES[logs.kind] if logs and column in logs.columns else ""


def case_of(estimator: "Estimator", recorded: Hashable = None) -> Hashable:
    """The one of two classes that counts as a case, which a run may have `recorded`."""
    if len(estimator.explained_names_) == estimator.n_outputs_:
        return None
    return usual_case(estimator.output_names_) if recorded is None else recorded


def shapley_by_output(
    estimator: "Estimator", selected: np.ndarray, case: Hashable = None
) -> dict[Hashable, tuple[float, np.ndarray]]:
    """The baseline and the values. Of two classes `case` stands for both, or else the second."""
    baseline, values = shapley(estimator.predictor_, selected)
    outputs = estimator.explained_names_
    if case is not None and case not in outputs:
        # Taken from 0, so that a gap's value is not written as -0.
        outputs, baseline, values = [case], 0 - baseline, 0 - values
    return {output: (baseline[place], values[..., place]) for place, output in enumerate(outputs)}


def explanation(
    estimator: "Estimator", selected: np.ndarray, case: Hashable = None
) -> pd.DataFrame:
    """What `explain` gives, from `selected_values`."""
    names, first = estimator.get_feature_names_out().tolist(), "baseline"
    while first in names:
        first += "_"
    tables = {
        output: pd.DataFrame(np.insert(own, 0, level, axis=1), columns=[first, *names])
        for output, (level, own) in shapley_by_output(estimator, selected, case).items()
    }
    if len(tables) == 1:
        return tables.popitem()[1]
    return pd.concat(tables, axis=1, names=["output", "feature"])


def recorded(estimator: "Estimator", attribute: str) -> pd.DataFrame:
    """A table that run folders of earlier releases lack."""
    # It raises scikit-learn's own error if there was no fit at all.
    estimator.get_support()
    if not hasattr(estimator, attribute):
        raise ValueError(
            f"This estimator has no `{attribute}`: it comes from a run folder or a search folder "
            "of an earlier release. Fit it anew to draw this plot."
        )
    return getattr(estimator, attribute)


def check_on_path(estimator: "Estimator") -> None:
    """For a plot of the chosen settings or of their weights."""
    if not structure(estimator).is_on_path:
        raise ValueError(
            "An earlier release fitted this model as a sum of parts, which this plot would not "
            "describe. Fit it anew to draw it."
        )


def loss_name(estimator: "Estimator") -> str:
    several = estimator.n_outputs_ > 1 and not MEASURES[estimator.task_].outputs_share_a_unit
    return f"standardised {estimator.loss_name_}" if several else estimator.loss_name_


def n_folds(estimator: "Estimator") -> int:
    return sum(bool(re.fullmatch(r"split\d+_test_score", name)) for name in estimator.cv_results_)


def loss_errors(estimator: "Estimator") -> np.ndarray:
    """The standard error over the folds of each row of `cv_results_`: NaN with one fold."""
    freedom = n_folds(estimator) - 1
    return np.asarray(estimator.cv_results_["std_test_score"]) / np.sqrt(freedom or np.nan)


def candidates(estimator: "Estimator") -> list[np.ndarray]:
    """Each candidate's rows of `cv_results_`, by rising strength. The chosen one's are first."""
    rows, barred = estimator.cv_results_["params"], barred_rows(estimator)
    strengths = np.asarray(estimator.cv_results_["param_strength"], dtype=float)
    # A candidate's rows are consecutive. In a stored fit, two may differ in a setting that is gone.
    runs = groupby(range(len(rows)), lambda row: (rows[row] | {"strength": None}, barred[row]))
    paths = [np.array(sorted(run, key=lambda row: strengths[row])) for _, run in runs]
    return sorted(paths, key=lambda path: estimator.best_index_ not in path)


def barred_rows(estimator: "Estimator") -> np.ndarray:
    """Which rows of `cv_results_` are of the kept covariates alone, and on no path of strengths."""
    return np.asarray(estimator.cv_results_["param_strength"], dtype=float) >= BARRING_STRENGTH
