"""Plots of a fitted estimator. Each takes and returns Matplotlib axes, and shows nothing.

Example:
    >>> from spinn_keras import plots
    >>> plots.partial_dependence(fit, X).figure.savefig("dependence.png")
"""

from spinn_keras.analysis.effects import interactions, strongest_pair
from spinn_keras.plots.contributions import shapley
from spinn_keras.plots.dependence import pair_dependence, partial_dependence, survival_curves
from spinn_keras.plots.performance import calibration, kaplan_meier, roc
from spinn_keras.plots.rankings import importances, stability
from spinn_keras.plots.tuning import cross_validation, path, size_curve
from spinn_keras.plots.weights import first_layer, weight_distribution

__all__ = [
    "calibration",
    "cross_validation",
    "first_layer",
    "importances",
    "interactions",
    "kaplan_meier",
    "pair_dependence",
    "partial_dependence",
    "path",
    "roc",
    "shapley",
    "size_curve",
    "stability",
    "strongest_pair",
    "survival_curves",
    "weight_distribution",
]
