"""The paragraph of methods names what was used, and nothing else."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from spinn_keras import SpinnRegressor, analyse
from spinn_keras.analysis.fitted import structure
from spinn_keras.report.methods import paragraph

PLAIN = {"concavity": 0.0, "preprocess": "none", "average": False, "strength": 0.03}
PHRASES = {
    "network": "It is a sparse-input neural network with",
    "family": "Feng and Simon",
    "layers": "in 2 layers",
    "direct": "direct path",
    "shrinkage": "0.5 of it was a ridge",
    "concave": "was concave",
    "mean": "mean of 2 fits",
    "copies": "a raw and a ranked copy",
    "linear": "It is a sparse linear model with no hidden units",
    "additive": "not linear in the raw values",
    "empty": "It is the empty model",
    "panel": "size of the panel was set to 2",
}


@pytest.mark.filterwarnings("ignore:.*(empty model|no feature)")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "network family"),
        ({"hidden_units": (4, 3)}, "network family layers"),
        ({"direct": True, "shrinkage": 0.5}, "network family direct shrinkage"),
        ({"concavity": 20.0, "average": True}, "network family concave mean"),
        ({"hidden_units": (), "average": True, "direct": True}, "linear"),
        ({"hidden_units": (), "preprocess": "auto"}, "additive copies"),
        ({"hidden_units": (), "panel_size": 2}, "linear panel"),
        ({"strength": 100.0, "concavity": 20.0, "shrinkage": 0.5, "direct": True}, "empty family"),
    ],
)
def test_it_names_just_what_was_used(signal, quick, settings, expected):
    text = paragraph(analyse(SpinnRegressor(**quick | PLAIN | settings), *signal))
    assert {name for name, phrase in PHRASES.items() if phrase in text} == set(expected.split())


def test_units_that_the_penalty_removed_do_not_count(regressor):
    (part,) = regressor.predictor_.parts

    def with_units(count):
        fit, kernel = copy.copy(regressor), np.zeros_like(part.weights[0])
        kernel[0, :count] = 1
        weights = [kernel, part.weights[1], np.ones_like(part.weights[2]), part.weights[3]]
        changed = replace(part, weights=weights, direct=np.ones((len(kernel), 1)))
        fit.predictor_ = replace(fit.predictor_, parts=(changed,))
        return structure(fit)

    assert with_units(3)[:3] == ("network", (3,), True)
    assert with_units(0)[:3] == ("additive", (), False)
