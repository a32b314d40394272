"""From the journal of an estimator's search folder of formats 1 to 4 to today's entries.

The file keeps its old lines, and they are translated each time that it is read.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..common.spaces import Config
from .encoding import decode, encode
from .outcomes import Outcome, Task

# A network under `panel_size` was only held to that many features, as under `max_features`.
_PROBLEM = {"scales": ("none",), "is_panel": False}
_VARIANT = _PROBLEM | {"direct": (False,), "shrinkage": (0.0,)}
_MOST_DENSE_CONCAVITY = 3.0


def upgraded(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """The entries that a stored one stands for: none, if no job of today has its objective."""
    if "version" in entry:  # Since format 5.
        return [entry]
    is_format_4 = "variant" in entry
    variant = entry.get("variant", _VARIANT)
    if "suggestion" in entry:
        point = entry["suggestion"]
        return [{"suggestion": point if is_format_4 else _suggestion(point), "variant": variant}]
    outcomes = [entry["outcome"]] if is_format_4 else _outcomes(entry["outcome"])
    return [{"outcome": each, "variant": variant} for each in outcomes if _is_as_keyed(each)]


def _is_as_keyed(outcome: Outcome) -> bool:
    """A half of the rows was solved with no relaxed start, and with less concavity or none."""
    config = decode(outcome.task.key)
    if config["job"] != "Subsample":
        return True
    most = _MOST_DENSE_CONCAVITY if config["start"] == "dense" else 0
    return config["start"] != "relaxed" and config["concavity"] <= most


def _suggestion(point: Config) -> Config:
    if "kind" not in point:
        return point
    # The label ended in the number of networks that were averaged.
    return point | {"kind": point["kind"].rpartition(", ")[0]}


def _outcomes(old: Outcome) -> Iterator[Outcome]:
    config = decode(old.task.key)
    # A fold's lists have no `members`.
    if config.pop("members", None) != 1 or config.pop("ranked", False):
        return
    config |= _PROBLEM | {"direct": False, "shrinkage": 0.0}
    if "quota" in config:
        config["number"] = config.pop("final_restart")
        yield replace(old, task=Task(encode(config | {"job": "Subsample"}), None))
    elif "final_restart" in config:
        return
    elif config["hidden_units"]:
        yield _path(old, config, config["start"])
    else:
        # With no hidden units, `direct` makes no difference.
        for direct in (False, True):
            yield _path(old, config | {"direct": direct}, f"linear, {config['start']}")


def _path(old: Outcome, config: Config, cohort: str) -> Outcome:
    values = []
    for score in map(json.loads, old.values):
        candidate = _without(score["candidate"], "members", "ranked")
        score["candidate"] = candidate | {"direct": config["direct"], "shrinkage": 0.0}
        values.append(json.dumps(_without(score, "stalled", "supports")))
    task = Task(encode(config | {"job": "CrossValidation"}), cohort)
    return replace(old, task=task, values=values)


def _without(entries: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if name not in names}
