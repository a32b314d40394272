"""What an axis calls the predictions of each kind of outcome."""

from typing import NamedTuple


class AxisTitles(NamedTuple):
    """For the curve of one output, whose name is `{}`, and for those of several."""

    one_output: str
    several_outputs: str = "Prediction, standardised"


# By task.
AXIS_TITLES = {
    "regression": AxisTitles("Predicted {}"),
    "classification": AxisTitles("Probability of {}", "Probability"),
    "survival": AxisTitles("Log relative hazard"),
    "counts": AxisTitles("Rate of {}"),
}
