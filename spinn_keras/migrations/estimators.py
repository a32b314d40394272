"""The format of a stored estimator, and the steps that pickles and run folders share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

Attributes: TypeAlias = dict[str, Any]

# 3 adds `side_name` to 2. 4 adds models of several `parts`, `logs` and the size curve. 5 has one
# part again, with a direct path, and the settings `direct` and `shrinkage`.
FORMAT_VERSION = 5

_SEARCHED_IN_FORMAT_4 = ("strength", "group_ratio", "ridge", "hidden_units", "concavity", "start")
# What every network was up to format 4.
_PLAIN_NETWORK = {"direct": False, "shrinkage": 0.0}


def is_sum(cv_results: Mapping[str, Any], best_index: int) -> bool:
    """Whether a fit is one of format 4 that chose a sum of parts over its best network.

    Its `best_params_`, its `path_` and its row of `cv_results_` hold the settings of that network.
    """
    return "model" in cv_results and cv_results["model"][best_index] == "blend"


def _to_format_5(old: Attributes) -> Attributes:
    new = dict(old)
    if _asked_for_a_plain_network(old):
        new |= _PLAIN_NETWORK
        if old.get("preprocess", "auto") == "auto":
            new["preprocess"] = "none"
    if "best_params_" in old:
        new["best_params_"] = _settings(old["best_params_"])
        new["cv_results_"] = _results(old["cv_results_"])
    return new


def _asked_for_a_plain_network(arguments: Attributes) -> bool:
    """Any fixed setting did, on raw values, unless a panel or `prefer` brought in other parts."""
    if arguments.get("panel_size") is not None or arguments.get("prefer") == "prediction":
        return False
    values = [arguments[name] for name in _SEARCHED_IN_FORMAT_4]
    is_open = all(isinstance(value, str) and value == "auto" for value in values)
    return not (is_open and arguments["average"])


def _settings(old: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in old.items() if name != "members"} | _PLAIN_NETWORK


def _results(old: dict[str, Any]) -> dict[str, Any]:
    rows = [_settings(row) for row in old["params"]]
    new: dict[str, Any] = {}
    for name, column in (old | {"params": rows}).items():
        if name == "param_members":
            new |= {f"param_{key}": np.full(len(rows), v) for key, v in _PLAIN_NETWORK.items()}
        else:
            new[name] = column
    return new


# The step to each format from the one before it, for a change to the estimators' arguments or
# fitted attributes. Up to format 4 only the storage changed: see `pickles` and `run_folders`.
STEPS: dict[int, Callable[[Attributes], Attributes]] = {5: _to_format_5}


def upgraded(attributes: Attributes, version: int) -> Attributes:
    """The `vars` of an estimator, fitted or not, from format `version` to the current one.

    A step leaves `predictor_` alone, whose new fields take their defaults.
    """
    for later in sorted(STEPS):
        if later > version:
            attributes = STEPS[later](attributes)
    return attributes
