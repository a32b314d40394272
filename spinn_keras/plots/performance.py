"""How well the held-out predictions of `analyse` agree with the outcomes."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from spinn_keras.analysis.held_out import Block, HeldOut
from spinn_keras.analysis.measures import censoring
from spinn_keras.analysis.measures.terms import Asked
from spinn_keras.core.survival import at_risk
from spinn_keras.families.outcomes import Outcomes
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


class _Curve(NamedTuple):
    """One line of a plot: held-out predictions, and what they are of."""

    label: str
    colour: str
    columns: pd.DataFrame
    asked: Asked


def roc(result: "Findings | LaterCohort", *, ax: Axes | None = None) -> Axes:
    """The ROC curves of the model and its baselines, over the held-out rows.

    With three to eight classes it has the model's curve for each class against the others.
    """
    held_out = _held_out(result)
    if not has_roc(held_out):
        raise ValueError("An ROC curve needs two to eight classes, and held-out rows of two.")
    case, ax = held_out.asked.case, canvas.axes(ax)
    lines: list[Line2D] = []
    for label, colour, columns, asked in _curves(held_out):
        if not (cases := held_out.tested.y == asked.case).any():
            continue
        false, true, _ = roc_curve(cases, columns[""], sample_weight=held_out.tested.weights)
        lines += ax.plot(false, true, color=colour, label=label, zorder=3 - len(lines) / 10)
    ax.plot([0, 1], [0, 1], color=canvas.FAINT, linewidth=1, zorder=1)
    canvas.legend(ax, lines, loc="lower right")
    whose = "" if case is None else f" for {canvas.label(case, 14)}"
    ax.set(xlabel="1 − specificity", ylabel=f"Sensitivity{whose}")
    ax.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    return ax


def calibration(result: "Findings | LaterCohort", *, ax: Axes | None = None) -> Axes:
    """What happened against what was predicted, in up to ten equal bins of the held-out rows.

    For survival it is the observed risk of the event by the first of `times`. Three to eight
    classes each have a curve, and more are pooled. Of several responses the first is drawn.
    """
    held_out = _held_out(result)
    lines: list[Line2D] = []
    ax = canvas.axes(ax)
    count = np.clip(len(np.unique(held_out.rows)) // _ROWS_A_BIN, 3, _MOST_BINS)
    for label, colour, columns, asked in _curves(held_out):
        predicted, observe, quantity = held_out.measures.calibration(
            columns, held_out.tested, asked
        )
        bins = pd.qcut(predicted, count, labels=False, duplicates="drop")
        members = pd.Series(predicted).groupby(np.nan_to_num(bins)).indices.values()
        points = np.array([(predicted[own].mean(), observe(own)) for own in members])
        style = {"color": colour, "label": label, "zorder": 3 - len(lines) / 10}
        lines += ax.plot(*points.T, "o-", markersize=4, linewidth=1.2, **style)  # type: ignore[arg-type]
    limits = [*ax.get_xlim(), *ax.get_ylim()]
    span = min(limits), max(limits)
    ax.plot(span, span, color=canvas.FAINT, linewidth=1, zorder=1)
    canvas.legend(ax, lines, loc="upper left")
    quantity = "probability" if _is_by_class(held_out) else quantity
    ax.set(
        xlabel=f"Predicted {canvas.label(quantity, 32)}", ylabel="Observed", xlim=span, ylim=span
    )
    return ax


def kaplan_meier(result: "Findings | LaterCohort", *, ax: Axes | None = None) -> Axes:
    """Observed survival in each third of a fold's held-out risks, with the numbers at risk.

    With competing risks it is the observed incidence of the event, in thirds of the predicted one.
    Of repeated folds it takes the first repeat, so that each row counts once.
    """
    held_out = _held_out(result)
    if not held_out.asked.times:
        raise ValueError("Kaplan–Meier curves need a survival outcome.")
    blocks, ax = [block for block in held_out.blocks if block.repeat == 1], canvas.axes(ax)
    causes = held_out.asked.causes
    places = [pd.Series(_risks(block, held_out.asked)).rank() - 0.5 for block in blocks]
    thirds = np.concatenate([3 * each // len(each) for each in places])
    tested = Outcomes.joined([block.tested for block in blocks])
    start, end = tested.y[:, 2].min() if tested.y.shape[1] > 2 else 0, tested.y[:, 0].max()
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(start, end))
    ticks, lines, top = ticks[(ticks >= start) & (ticks <= end)], [], 0.0 if causes else 1.0
    # Those who enter at the start are at risk just after it.
    counted_at = np.where(
        ticks == start, np.nextafter(ticks, np.inf) * (tested.y.shape[1] > 2), ticks
    )
    for third in np.unique(thirds).astype(int):
        own, colour = tested.take(np.flatnonzero(thirds == third)), canvas.LOW_TO_HIGH[third]
        steps, observed = np.unique(np.append(start, own.y[:, 0])), censoring.Observed.of(own)
        curve = observed.incidence(steps) if causes else observed.survival(steps)
        lines += ax.step(steps, curve, where="post", color=colour, label=_RISKS[third])
        top = max(top, curve.max())
        for tick, count in zip(ticks, at_risk(own.y, np.ones(len(own.y)), counted_at), strict=True):
            _below(ax, tick, 1 + third, f"{count:,.0f}", color=colour, ha="center")
    ax.axhline(0, color=canvas.FAINT, linewidth=0.8)
    _below(ax, start - 0.05 * (end - start), 0, "Number at risk", color=canvas.INK)
    canvas.legend(ax, lines, loc="best")
    ax.set(xticks=ticks, xlim=start + np.array([-0.07, 1.05]) * (end - start), xlabel="Time")
    levels = np.asarray(MaxNLocator(2, steps=[1, 2, 5, 10]).tick_values(0, top or 1))
    title = f"Share with {canvas.label(causes[0], 16)}" if causes else "Share with no event yet"
    ax.set(yticks=levels, ylim=np.array([-0.53, 1.03]) * levels[-1], ylabel=title)
    return ax


def _risks(block: Block, asked: Asked) -> np.ndarray:
    """A high hazard of the event gives few events, if that of another cause is higher still."""
    scored = block.models["network"]
    if not asked.causes:
        return scored.predictions[:, 0]
    return censoring.risk_by(asked.times[0], scored, block.training, block.tested)


def _below(ax: Axes, time: float, line: int, text: str, **style: Any) -> None:
    """Writes on a `line` of the table under the curves."""
    height = 0.263 - 0.077 * line
    ax.text(time, height, text, transform=ax.get_xaxis_transform(), size="small", **style)


def has_roc(held_out: HeldOut) -> bool:
    has_cases = held_out.asked.case is not None or _is_by_class(held_out)
    return has_cases and len(np.unique(held_out.tested.y)) > 1


def _is_by_class(held_out: HeldOut) -> bool:
    """In a pooled curve, a class that is called too often would hide one that is missed."""
    has_classes = held_out.measures.family.target.holds_labels
    return has_classes and 2 < len(held_out.asked.names) <= len(canvas.COLOURS)


def _curves(held_out: HeldOut) -> list[_Curve]:
    """One for each model, or for each class as the model's case."""
    asked = held_out.asked
    if not _is_by_class(held_out):
        names = held_out.model_names
        return [_Curve(*_MODELS[name], held_out.columns(name), asked) for name in names]
    chances = held_out.columns("network")
    return [
        _Curve(label, colour, chances[f"_{name}"].to_frame(""), asked._replace(case=name))
        for name, label, colour in zip(
            asked.names, canvas.labels(asked.names), canvas.COLOURS, strict=False
        )
    ]


def _held_out(result: "Findings | LaterCohort") -> HeldOut:
    if (held_out := getattr(result, "predictions", None)) is None:
        raise ValueError("This plot needs the result of `analyse`, with its held-out predictions.")
    return held_out
