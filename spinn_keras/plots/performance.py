"""How well the held-out predictions of `analyse` agree with the outcomes."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from spinn_keras.analysis.held_out import HeldOut
from spinn_keras.analysis.measures import censoring
from spinn_keras.plots import canvas

if TYPE_CHECKING:
    from spinn_keras.analysis.findings import Findings
    from spinn_keras.analysis.later_cohort import LaterCohort
_MODELS = {
    "network": ("Model", canvas.BLUE),
    "lasso": ("Lasso", canvas.ORANGE),
    "covariates": ("Covariates alone", canvas.COLOURS[2]),
}
_RISKS = ("Low risk", "Middle risk", "High risk")
_ROWS_A_BIN, _MOST_BINS = 25, 10


def roc(result: "Findings | LaterCohort", *, ax: Axes | None = None) -> Axes:
    """The ROC curves of the model and its baselines, over the held-out rows of two classes."""
    held_out = _held_out(result)
    if not has_roc(held_out):
        raise ValueError("An ROC curve needs two classes, and held-out rows of both.")
    case, ax = held_out.asked.case, canvas.axes(ax)
    lines: list[Line2D] = []
    for model in held_out.model_names:
        label, colour = _MODELS[model]
        chances = held_out.columns(model)[""]
        false, true, _ = roc_curve(
            held_out.tested.y == case, chances, sample_weight=held_out.tested.weights
        )
        lines += ax.plot(false, true, color=colour, label=label, zorder=3 - len(lines) / 10)
    ax.plot([0, 1], [0, 1], color=canvas.FAINT, linewidth=1, zorder=1)
    canvas.legend(ax, lines, loc="lower right")
    ax.set(xlabel="1 − specificity", ylabel=f"Sensitivity for {canvas.label(case, 14)}")
    ax.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    return ax


def calibration(result: "Findings | LaterCohort", *, ax: Axes | None = None) -> Axes:
    """What happened against what was predicted, in up to ten equal bins of the held-out rows.

    For survival it is the Kaplan–Meier risk of an event by the first of `times`. More than two
    classes are pooled, and of several responses the first is drawn.
    """
    held_out = _held_out(result)
    lines: list[Line2D] = []
    ax = canvas.axes(ax)
    count = np.clip(len(np.unique(held_out.rows)) // _ROWS_A_BIN, 3, _MOST_BINS)
    for model in held_out.model_names:
        predicted, observe, quantity = held_out.measures.calibration(
            held_out.columns(model), held_out.tested, held_out.asked
        )
        bins = pd.qcut(predicted, count, labels=False, duplicates="drop")
        members = pd.Series(predicted).groupby(np.nan_to_num(bins)).indices.values()
        points = np.array([(predicted[own].mean(), observe(own)) for own in members])
        label, colour = _MODELS[model]
        style = {"color": colour, "label": label, "zorder": 3 - len(lines) / 10}
        lines += ax.plot(*points.T, "o-", markersize=4, linewidth=1.2, **style)  # type: ignore[arg-type]
    limits = [*ax.get_xlim(), *ax.get_ylim()]
    span = min(limits), max(limits)
    ax.plot(span, span, color=canvas.FAINT, linewidth=1, zorder=1)
    canvas.legend(ax, lines, loc="upper left")
    ax.set(
        xlabel=f"Predicted {canvas.label(quantity, 32)}", ylabel="Observed", xlim=span, ylim=span
    )
    return ax


def kaplan_meier(result: "Findings | LaterCohort", *, ax: Axes | None = None) -> Axes:
    """Observed survival in each third of a fold's held-out risks, with the numbers at risk.

    Of repeated folds it takes the first repeat, so that each row counts once.
    """
    held_out = _held_out(result)
    if not held_out.asked.times:
        raise ValueError("Kaplan–Meier curves need a survival outcome.")
    blocks, ax = [block for block in held_out.blocks if block.repeat == 1], canvas.axes(ax)
    places = [pd.Series(b.models["network"].predictions[:, 0]).rank() - 0.5 for b in blocks]
    thirds = np.concatenate([3 * each // len(each) for each in places])
    times, events = np.concatenate([block.tested.y for block in blocks]).T
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(0, times.max()))
    ticks, lines = ticks[(ticks >= 0) & (ticks <= times.max())], []
    for third in np.unique(thirds).astype(int):
        own, colour = thirds == third, canvas.LOW_TO_HIGH[third]
        steps = np.unique(np.append(0, times[own]))
        curve = censoring.kaplan_meier(times[own], events[own], steps)
        lines += ax.step(steps, curve, where="post", color=colour, label=_RISKS[third])
        for tick in ticks:
            at_risk = f"{np.sum(times[own] >= tick):,}"
            ax.text(tick, -0.24 - 0.12 * third, at_risk, color=colour, ha="center", size="small")
    ax.axhline(0, color=canvas.FAINT, linewidth=0.8)
    ax.text(-0.05 * times.max(), -0.12, "Number at risk", color=canvas.INK, size="small")
    canvas.legend(ax, lines, loc="best")
    ax.set(xticks=ticks, xlim=np.array([-0.07, 1.05]) * times.max(), xlabel="Time")
    ax.set(yticks=[0, 0.5, 1], ylim=(-0.53, 1.03), ylabel="Share with no event yet")
    return ax


def has_roc(held_out: HeldOut) -> bool:
    return held_out.asked.case is not None and len(np.unique(held_out.tested.y)) == 2


def _held_out(result: "Findings | LaterCohort") -> HeldOut:
    if (held_out := getattr(result, "predictions", None)) is None:
        raise ValueError("This plot needs the result of `analyse`, with its held-out predictions.")
    return held_out
