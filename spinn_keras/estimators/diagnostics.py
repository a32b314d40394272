"""The warnings of a fit."""

import warnings
from collections.abc import Sequence

from sklearn.exceptions import ConvergenceWarning

from spinn_keras.search.cross_validation import Score
from spinn_keras.search.selection import parameters
from spinn_keras.solver.working_set import Solution


class EmptyModelWarning(UserWarning):
    """The chosen model uses no feature, and predicts a constant."""


def warn_if_stopped_early(scores: Sequence[Score], final: Solution, max_iter: int) -> None:
    stopped = [score for score in scores if not all(score.converged)]
    fits = [] if final.converged else ["the final fit"]
    if stopped:
        flags = [flag for score in scores for flag in score.converged]
        first = ", ".join(f"{name}={value}" for name, value in parameters(stopped[0]).items())
        fits.append(
            f"{flags.count(False)} of the {len(flags)} cross-validation fits (the first in fold "
            f"{stopped[0].converged.index(False)} with {first}; `cv_results_['converged']` marks "
            "them all)"
        )
    if fits:
        warnings.warn(
            f"Stopped early, at max_iter={max_iter}, without converging: {' and '.join(fits)}. "
            "Raise `max_iter` or `tol`.",
            ConvergenceWarning,
            stacklevel=4,
        )


def warn_of_empty_model(strength_was_fixed: bool, has_covariates: bool) -> None:
    cause = (
        "the given `strength` is too high, or no feature helps"
        if strength_was_fixed
        else "no feature clearly helps"
    )
    rest = "beside the unpenalised ones" if has_covariates else "and the prediction is a constant"
    warnings.warn(
        f"The empty model won: no feature is selected {rest}, because {cause}.",
        EmptyModelWarning,
        stacklevel=3,
    )
