"""What an axis calls the predictions of each kind of outcome."""

from typing import NamedTuple


class AxisTitles(NamedTuple):
    """For the curve of one output, whose name is `{}`, for its Shapley values, and for several.

    `centred_shapley` is for one of several outputs whose Shapley values sum to 0.
    """

    one_output: str
    shapley: str
    several_outputs: str = "Prediction, standardised"
    centred_shapley: str = "Change in the centred logit of {}"


# By `outcome_`.
AXIS_TITLES = {
    "regression": AxisTitles("Predicted {}", "Change in {}"),
    "classification": AxisTitles(
        "Probability of {}", "Change in the log odds of {}", "Probability"
    ),
    "survival": AxisTitles("Log relative hazard", "Change in the log hazard"),
    "competing risks": AxisTitles(
        "Log hazard of {}", "Change in the log hazard of {}", "Log relative hazard"
    ),
    "counts": AxisTitles("Rate of {}", "Change in the log rate"),
}
