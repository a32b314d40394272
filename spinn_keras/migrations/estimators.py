"""The format of a stored estimator, and the steps that pickles and run folders share."""

from collections.abc import Callable
from typing import Any, TypeAlias

Attributes: TypeAlias = dict[str, Any]

# 3 adds `side_name` to 2. 4 adds models of several `parts`, `logs` and the size curve.
FORMAT_VERSION = 4

# The step to each format from the one before it, for a change to the estimators' arguments or
# fitted attributes. Up to format 4 only the storage changed: see `pickles` and `run_folders`.
STEPS: dict[int, Callable[[Attributes], Attributes]] = {}


def upgraded(attributes: Attributes, version: int) -> Attributes:
    """The `vars` of an estimator, fitted or not, from format `version` to the current one.

    A step leaves `predictor_` alone, whose new fields take their defaults.
    """
    for later in sorted(STEPS):
        if later > version:
            attributes = STEPS[later](attributes)
    return attributes
