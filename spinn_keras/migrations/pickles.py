"""From the pickled state of an estimator of any release to that of this one."""

from typing import Any

import numpy as np

from spinn_keras.migrations import estimators
from spinn_keras.migrations.estimators import Attributes

VERSION_KEY = "_format_version"
# Earlier pickles have no version, and hold the predictor as an object.
_FIRST_VERSION = 4


def versioned(attributes: Attributes) -> dict[str, Any]:
    """The state to pickle."""
    return attributes | {VERSION_KEY: estimators.FORMAT_VERSION}


def upgraded(state: dict[str, Any]) -> Attributes:
    """The estimator's attributes in the current format, with `predictor_` as plain data."""
    attributes = dict(state) if VERSION_KEY in state else _from_unversioned(state)
    version = attributes.pop(VERSION_KEY, _FIRST_VERSION)
    if version > estimators.FORMAT_VERSION:
        raise ValueError(
            f"The pickled estimator has format version {version}, and this release reads up to "
            f"{estimators.FORMAT_VERSION}. Upgrade spinn-keras."
        )
    return estimators.upgraded(attributes, version)


def _from_unversioned(state: dict[str, Any]) -> Attributes:
    if "predictor_" not in state:
        return dict(state)
    # The first release kept no names of targets.
    return {"target_names_": []} | state | {"predictor_": _predictor(state["predictor_"])}


def _predictor(stored: object) -> dict[str, Any]:
    fields = dict(vars(stored))
    # The first two releases had this for `link`, and a pickle that a later one made of it has both.
    classifies = fields.pop("classifies", False)
    fields.setdefault("link", "softmax" if classifies else "linear")
    if "parts" in fields:
        fields["parts"] = [_part(part) for part in fields["parts"]]
    else:
        # The first three releases had one network.
        weights, activation = fields.pop("weights"), fields.pop("activation")
        inputs = np.arange(len(weights[0]))
        fields["parts"] = [
            {"kind": "network", "inputs": inputs, "weights": weights, "activation": activation}
        ]
    return fields | {"logs": _optional(fields.get("logs"))}


def _part(stored: object) -> dict[str, Any]:
    fields = vars(stored)
    return fields | {"curves": _optional(fields["curves"])}


def _optional(stored: object | None) -> dict[str, Any] | None:
    return None if stored is None else dict(vars(stored))
