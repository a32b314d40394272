"""The warnings of a fit."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from spinn_keras._utils.phrases import examples
from spinn_keras.families.outcomes import Column
from spinn_keras.fitting.attributes import FittedAttributes
from spinn_keras.fitting.penalties import feature_factors
from spinn_keras.search.cross_validation import Score
from spinn_keras.search.results import parameters
from spinn_keras.solver.policy import FARTHEST_VALUE
from spinn_keras.solver.working_set import Solution

# Training rows lie as far out as a copy is clipped three times in a hundred at the very most, so
# this share of new rows is a change of scale or of population.
_MANY_FAR = 0.25
# Fewer such values than this may be those of a rare feature in a row or two.
_FEWEST_FAR = 3
# A feature with no value in this many rows was not measured, or was misread.
_MANY_GAPS = 20
# A model that was chosen by its accuracy is overfitted at this multiple of the lowest loss.
_OVERFITTED = 1.1


class FarFromTrainingWarning(UserWarning):
    """Many new rows have values unlike any that the model was trained on."""


class EmptyModelWarning(UserWarning):
    """The chosen model uses no feature, and predicts a constant."""


def warn_if_not_converged(scores: Sequence[Score], final: Solution, max_iter: int) -> None:
    stopped = [score for score in scores if not all(score.converged)]
    fits = [] if final.converged else ["the final fit"]
    if stopped:
        first = ", ".join(f"{name}={value}" for name, value in parameters(stopped[0]).items())
        fits.append(
            f"{len(stopped)} of the {len(scores)} cross-validated settings (the first with "
            f"{first}; `cv_results_['converged']` marks them all)"
        )
    if fits:
        warnings.warn(
            f"Stopped early, at max_iter={max_iter}, without converging: {' and '.join(fits)}. "
            "Raise `max_iter` or `tol`.",
            ConvergenceWarning,
            stacklevel=5,
        )


def note_missing_side(side: Column) -> None:
    """Rows can be ranked across strata, but no count can be judged without its exposure."""
    message = (
        f"The model was fitted with `{side.name}`, and is scored without it. Pass it to `score`. "
        "In scikit-learn's searches, call `sklearn.set_config(enable_metadata_routing=True)`."
    )
    if not side.holds_labels:
        raise ValueError(message)
    warnings.warn(message, stacklevel=4)


def warn_if_panel_is_short(fit: FittedAttributes) -> None:
    size = np.count_nonzero(feature_factors(fit)[fit.predictor_.inputs])
    if fit.panel_size is not None and size < fit.panel_size:
        warnings.warn(
            f"The panel has {size} features, not {fit.panel_size}: the others are constant or too "
            "rare, or come in groups that are too large for the places left.",
            stacklevel=5,
        )


def warn_if_far(fit: FittedAttributes, selected: np.ndarray) -> None:
    """`selected` are the `selected_values` of some rows."""
    predictor = fit.predictor_
    # A common scale is no column's own deviation.
    if fit.scale == "common":
        return
    numeric = np.delete(np.arange(len(predictor.inputs)), list(predictor.selected_levels))
    low, high = (each[: len(numeric)] for each in predictor.usual_range(FARTHEST_VALUE))
    is_far = (selected[:, numeric] < low) | (selected[:, numeric] > high)
    shares = is_far.sum(axis=0) / max(len(selected), 1)
    is_moved = shares >= _MANY_FAR
    if is_far[:, is_moved].sum() >= _FEWEST_FAR:
        count = is_moved.sum()
        worst = shares.argmax()
        name = fit.get_feature_names_out()[numeric[worst]]
        warnings.warn(
            f"The data lie far outside the training range in {count:,} of the {len(numeric):,} "
            f"numeric features in use: {shares[worst]:.0%} of the rows have {name!r} outside "
            f"{low[worst]:.3g} to {high[worst]:.3g}. Check that they are in the same units, and "
            "not raw counts for a model of logs.",
            FarFromTrainingWarning,
            stacklevel=4,
        )


def unmeasured(fit: FittedAttributes, selected: np.ndarray) -> str | None:
    """A sentence, if a feature is a gap, or an unseen label, in all of many rows."""
    if len(selected) < _MANY_GAPS or not (is_empty := np.isnan(selected).all(axis=0)).any():
        return None
    names = examples(fit.get_feature_names_out()[is_empty])
    return f"None of the {len(selected):,} rows has a known value of {names}, which the model uses."


def overfitting(fit: FittedAttributes) -> str | None:
    """A sentence, if `selection` chose by an accuracy a model whose loss is clearly poor."""
    loss, lowest = -fit.best_score_, -np.max(fit.cv_results_["mean_test_score"])
    if fit.selection != fit.family.accuracy_name or loss <= min(
        _OVERFITTED * lowest, -fit.null_score_ + 1e-6
    ):
        return None
    return (
        f"The model with the best {fit.selection} is overfitted. Its tuning loss is {loss:.3g}, "
        f"against {lowest:.3g} at best and {-fit.null_score_:.3g} with no features. It may order "
        "the rows well, but its risks and chances of survival are too extreme. The default "
        "selection avoids this."
    )


def unscored_folds(fit: FittedAttributes) -> str | None:
    name = fit.family.accuracy_name
    own = [key for key in fit.cv_results_ if key.startswith("split") and key.endswith(f"_{name}")]
    if not (n_unscored := sum(np.isnan(fit.cv_results_[key][fit.best_index_]) for key in own)):
        return None
    fate = "are left out of its mean" if n_unscored < len(own) else "it is given as 0.5"
    return (
        f"In {n_unscored} of the {len(own)} tuning folds no row outlives an event, so they have no "
        f"{name}, and {fate}."
    )


def cautions(fit: FittedAttributes) -> list[str]:
    return [sentence for sentence in (overfitting(fit), unscored_folds(fit)) if sentence]


def warn_of_the_choice(fit: FittedAttributes, stacklevel: int) -> None:
    for sentence in cautions(fit):
        warnings.warn(sentence, stacklevel=stacklevel)
    warn_if_empty(fit, stacklevel + 1)


def warn_if_empty(fit: FittedAttributes, stacklevel: int) -> None:
    factors, used = feature_factors(fit), fit.predictor_.inputs
    if factors[used].any() or not factors.any():
        return
    cause = (
        "no feature clearly helps"
        if isinstance(fit.strength, str)
        else "the given `strength` is too high, or no feature helps"
    )
    rest = "beside the unpenalised ones" if len(used) else "and the prediction is a constant"
    warnings.warn(
        f"The empty model won: no feature is selected {rest}, because {cause}.",
        EmptyModelWarning,
        stacklevel=stacklevel,
    )
