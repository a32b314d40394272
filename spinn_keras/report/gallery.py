"""Which plots a report shows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from spinn_keras import plots
from spinn_keras._utils.types import Features
from spinn_keras.analysis import fitted
from spinn_keras.analysis.effects import Effects
from spinn_keras.plots.performance import has_roc
from spinn_keras.report import drawing
from spinn_keras.report.drawing import Picture, new_axes, picture

if TYPE_CHECKING:
    from spinn_keras.analysis.findings import Findings
    from spinn_keras.analysis.later_cohort import LaterCohort
    from spinn_keras.analysis.stability import Stability
    from spinn_keras.fitting.estimator import Estimator
_DEPENDENCE_PLOTS, _SHAPLEY_PLOTS, _ROWS = 4, 4, 15
# Shares of the variance of the predictions. Where the truth is additive, a regressor stays below
# the first, but a classifier's units saturate and can take it halfway to the second.
_NEGLIGIBLE, _WEAK = 0.01, 0.05


def figures(estimator: "Estimator", X: Features | Effects | None = None) -> dict[str, Any]:
    """The plots of a fit, for `write_report`. They are nearly all of a report's work.

    They need no evaluation, so they can be drawn while it runs. Matplotlib's settings are changed
    meanwhile: no other thread should plot.
    """
    drawn: dict[str, Any] = {}
    model = fitted.structure(estimator)
    with drawing.style():
        if len(getattr(estimator, "size_curve_", ())) > 2:
            ax = plots.size_curve(estimator, ax=new_axes())
            alt = f"Validation {fitted.loss_name(estimator)} against the number of features"
            drawn["size_curve"] = picture(ax, alt)
        if model.is_on_path and np.sum(~fitted.barred_rows(estimator)) > 1:
            ax = plots.cross_validation(estimator, ax=new_axes())
            alt = f"Validation {fitted.loss_name(estimator)} against the strength of the penalty"
            drawn["cross_validation"] = picture(ax, alt)
        path = getattr(estimator, "path_", ()) if model.is_on_path else ()
        if len(path) > 1 and np.any(path):
            ax = plots.path(estimator, ax=new_axes())
            drawn["path"] = picture(ax, "Each feature's weight against the strength of the penalty")
        if model.kind == "network" and hasattr(estimator, "first_layer_"):
            ax = plots.first_layer(estimator, top=_ROWS, ax=new_axes())
            drawn["first_layer"] = picture(ax, "Map of the first layer's weights", named_rows=True)
        if X is not None:
            drawn |= _effects(Effects.of(estimator, X))
    return drawn


def performance_figures(result: "Findings | LaterCohort") -> dict[str, Picture]:
    if (held_out := result.predictions) is None or not result.evaluation.network_features:
        return {}
    wanted = [
        (plots.roc, has_roc(held_out), "ROC curves of the held-out rows"),
        (plots.kaplan_meier, held_out.asked.times, "Observed outcomes over time, by held-out risk"),
        (plots.calibration, True, "Observed against predicted outcomes of the held-out rows"),
    ]
    with drawing.style():
        return {
            plot.__name__: picture(plot(result, ax=new_axes()), alt, for_paper=True)
            for plot, applies, alt in wanted
            if applies
        }


def files(drawn: dict[str, Any]) -> dict[str, bytes]:
    """The figures of a paper among those `drawn`, by the names of their files."""
    effects = {f"effect_{n}": each for n, each in enumerate(drawn.get("dependence", ()), start=1)}
    pictures = {name: each for name, each in (drawn | effects).items() if isinstance(each, Picture)}
    return {f"{name}.svg": each.file for name, each in pictures.items() if each.file}


def stability_figure(stability: "Stability") -> Picture:
    with drawing.style():
        ax = plots.stability(stability, top=_ROWS, ax=new_axes())
        return picture(ax, "Selection frequency of the top features", named_rows=True)


def _effects(effects: Effects) -> dict[str, Any]:
    estimator = effects.estimator
    drawn: dict[str, Any] = {"dependence": _dependence(effects)}
    if effects.names and estimator.predictor_.means is not None:
        drawn["shapley"] = _shapley(effects)
    if hasattr(estimator, "predict_survival"):
        ax = plots.survival_curves(estimator, effects, ax=new_axes())
        drawn["survival"] = picture(ax, "Predicted chances over time, by level of risk")
    if not fitted.structure(estimator).is_additive and len(shares := effects.interactions()):
        pair, share = shares.index[0], shares.iloc[0]
        drawn["interaction"] = {
            "pair": pair,
            "share": share,
            "weak": share < _WEAK,
            "picture": None,
        }
        if share >= _NEGLIGIBLE:
            ax = plots.pair_dependence(estimator, effects, ax=new_axes())
            alt = "Mean prediction as {} and {} vary together".format(*pair)
            drawn["interaction"]["picture"] = picture(ax, alt)
    return drawn


def _shapley(effects: Effects) -> list[Picture]:
    """One for each of a few outputs, since a feature may matter to only one of them."""
    outputs = effects.estimator.explained_names_
    shown = outputs if 1 < len(outputs) <= _SHAPLEY_PLOTS else [None]
    panels = [plots.shapley(effects.estimator, effects, each, ax=new_axes()) for each in shown]
    return [picture(ax, "Shapley values of the top features", named_rows=True) for ax in panels]


def _dependence(effects: Effects) -> list[Picture]:
    names = [name for name in effects.ranked if len(effects.seen(name))][:_DEPENDENCE_PLOTS]
    panels = [plots.partial_dependence(effects.estimator, effects, n, ax=new_axes()) for n in names]
    # One scale, so that a weak effect looks weak.
    limits = [limit for ax in panels for limit in ax.get_ylim()]
    for ax in panels:
        ax.set_ylim(min(limits), max(limits))
    return [
        picture(ax, f"Mean prediction as {name} varies", for_paper=True)
        for ax, name in zip(panels, names, strict=True)
    ]
