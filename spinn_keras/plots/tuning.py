"""How the fit changes with the strength of the penalty, and with the length of the list."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from spinn_keras.analysis import fitted
from spinn_keras.plots import canvas

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator


def cross_validation(estimator: "Estimator", *, ax: Axes | None = None) -> Axes:
    """The validation loss against the strength, with a standard error over the folds either way.

    The candidates that were not chosen are faint. The constant model is a dashed line, and the best
    of the kept covariates alone a dotted one.
    """
    fitted.check_on_path(estimator)
    chosen, *others = fitted.candidates(estimator)
    strengths = np.asarray(estimator.cv_results_["param_strength"], dtype=float)
    losses = -np.asarray(estimator.cv_results_["mean_test_score"])
    errors = np.nan_to_num(fitted.loss_errors(estimator)[chosen])
    best, null, ax = estimator.best_index_, -estimator.null_score_, canvas.axes(ax)
    x, y, barred = strengths[chosen], losses[chosen], fitted.barred_rows(estimator)
    if barred.all():
        return canvas.blank(ax, "Only the kept covariates were fitted.")
    _strength_axis(ax, strengths[~barred])
    if barred[best]:
        lines = [ax.axhline(y[0], color=canvas.ORANGE, ls=":", label="Chosen: covariates alone")]
    else:
        label = "Chosen settings"
        if fitted.structure(estimator).kind in ("additive", "linear"):
            label += " (no hidden units)"
        ax.vlines(x, y - errors, y + errors, color=canvas.BLUE, linewidth=0.8)
        lines = ax.plot(x, y, ".-", color=canvas.BLUE, label=label, zorder=3)
        point = (strengths[best], losses[best])
        lines += ax.plot(*point, "o", color=canvas.ORANGE, label="Chosen strength", zorder=4)
        if barred.any():
            alone = losses[barred].min()
            lines.append(ax.axhline(alone, color=canvas.GREY, ls=":", label="Covariates alone"))
    if curves := [(strengths[rows], losses[rows]) for rows in others if not barred[rows[0]]]:
        lines.append(_bundle(ax, curves, canvas.FAINT, "Other settings"))
    lines.append(ax.axhline(null, color=canvas.GREY, ls="--", lw=1.2, label="Constant model"))
    _loss_axis(ax, y, errors, [null, losses.min(), losses[best]])
    ax.set_ylabel(f"Validation {fitted.loss_name(estimator)}")
    canvas.legend(ax, lines)
    return ax


def size_curve(estimator: "Estimator", *, ax: Axes | None = None) -> Axes:
    """The validation loss against the number of features, with a standard error either way."""
    curve, ax = fitted.recorded(estimator, "size_curve_"), canvas.axes(ax)
    curve = curve[curve["n_features"] > 0]
    if curve.empty:
        return canvas.blank(ax, "No feature entered at any strength.")
    sizes, losses = curve["n_features"].to_numpy(), -curve["score"].to_numpy()
    errors = curve["standard_error"].to_numpy()
    ax.set_xscale("log")
    ax.vlines(sizes, losses - errors, losses + errors, color=canvas.BLUE, linewidth=0.8)
    lines = ax.plot(sizes, losses, ".-", color=canvas.BLUE, label="Models of each size")
    if chosen := estimator.get_support().sum() - len(estimator.kept_features_):
        point = (chosen, -estimator.best_score_)
        lines += ax.plot(*point, "o", color=canvas.ORANGE, label="This model", zorder=4)
    null = -estimator.null_score_
    lines.append(ax.axhline(null, color=canvas.GREY, ls="--", lw=1.2, label="Constant model"))
    _loss_axis(ax, losses, errors, [null, -estimator.best_score_])
    ticks = np.outer(10 ** np.arange(7), [1] if sizes[-1] > 500 else [1, 2, 5]).ravel()
    ticks = ticks[ticks <= max(sizes[-1], chosen)]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    beside = ", beside the kept ones" if estimator.kept_features_ else ""
    ax.set(xlabel=f"Features{beside}", ylabel=f"Validation {fitted.loss_name(estimator)}")
    canvas.legend(ax, lines)
    return ax


def path(estimator: "Estimator", *, top: int = 6, ax: Axes | None = None) -> Axes:
    """Each feature's weight norm, as a mean over the folds, against the strength.

    The `top` features of the final model, eight at most, have a colour and a name.
    """
    fitted.check_on_path(estimator)
    norms, ax = fitted.recorded(estimator, "path_").sort_index(), canvas.axes(ax)
    norms = norms.loc[:, norms.any()]
    if norms.empty:
        return canvas.blank(ax, "No feature entered at any strength.")
    strengths = norms.index.to_numpy(float)
    selected = [name for name in fitted.ranking(estimator).index if name in norms]
    named = selected[: min(top, len(canvas.COLOURS))]
    marker = "o" if len(strengths) == 1 else ""
    _strength_axis(ax, strengths)
    lines = []
    for name, label, colour in zip(named, canvas.labels(named, 36), canvas.COLOURS, strict=False):
        style: dict[str, Any] = {"color": colour, "marker": marker, "label": label}
        lines += ax.plot(strengths, norms[name].to_numpy(), zorder=3, **style)
    for rest, colour, label in (
        (norms[selected[len(named) :]], canvas.GREY, "Other selected"),
        (norms.drop(columns=selected), canvas.FAINT, "Not selected"),
    ):
        if not rest.empty:
            curves = [(strengths, column) for column in rest.to_numpy().T]
            lines.append(_bundle(ax, curves, colour, label))
    chosen = estimator.best_params_["strength"]
    lines.append(ax.axvline(chosen, color=canvas.INK, ls="--", lw=1, label="Chosen strength"))
    ax.set(ylabel="Weight norm", ylim=norms.max(axis=None) * np.array([-0.03, 1.05]))
    canvas.legend(ax, lines)
    return ax


def _bundle(
    ax: Axes, curves: Sequence[tuple[np.ndarray, np.ndarray]], colour: str, label: str
) -> Line2D:
    """Many curves as one line with breaks: an artist for each would be slow."""
    x, y = (np.concatenate([np.append(c[axis], np.nan) for c in curves]) for axis in (0, 1))
    marker = "." if min(len(curve[0]) for curve in curves) == 1 else ""
    depth = 1 if colour == canvas.FAINT else 2
    return ax.plot(x, y, color=colour, lw=0.9, marker=marker, label=label, zorder=depth)[0]


def _strength_axis(ax: Axes, strengths: np.ndarray) -> None:
    """A log axis with room for a strength of 0, and plain numbers at its ticks."""
    distinct = np.unique(strengths)
    positive = distinct[distinct > 0]
    if len(positive) == len(distinct):
        ax.set_xscale("log")
        ax.set_xlim(positive[0] / 1.2, positive[-1] * 1.2)
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive[0])
        ax.set_xlim(-0.1 * positive[0], positive[-1] * 1.2)
    ticks = distinct if len(positive) <= 2 else distinct[[0, -1]]
    if len(positive) > 2:
        decades = 10.0 ** np.arange(np.floor(np.log10(positive[0])), np.log10(positive[-1]) + 1)
        for steps in ([1], [1, 3], [1, 2, 5]):
            rounded = np.outer(decades, steps).ravel()
            rounded = rounded[(rounded >= positive[0] / 1.01) & (rounded <= positive[-1] * 1.01)]
            if len(rounded) > 2:
                ticks = np.append(distinct[distinct == 0], rounded[:: len(rounded) // 6 + 1])
                break
    ax.set_xticks(ticks, [canvas.number(tick) for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel("Strength of the penalty")


def _loss_axis(ax: Axes, losses: np.ndarray, errors: np.ndarray, marks: list[float]) -> None:
    """An overfitted end may have any loss, and must not flatten the part that matters."""
    shown = losses <= 2 * max(marks)
    ends = [*(losses - errors)[shown], *(losses + errors)[shown], *marks]
    margin = 0.08 * (np.ptp(ends) or 1)
    ax.set_ylim(min(ends) - margin, max(ends) + margin)
