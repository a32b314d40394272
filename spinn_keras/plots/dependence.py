"""What the features do to the prediction."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from spinn_keras._utils.types import Features
from spinn_keras.analysis.effects import Effects, strongest_pair
from spinn_keras.analysis.inference.estimates import Interval
from spinn_keras.core.curves import pooled
from spinn_keras.plots import canvas
from spinn_keras.plots.wording import AXIS_TITLES

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator
_LOW_TO_HIGH = np.array([0.1, 0.5, 0.9])
_RUG = 100


def partial_dependence(
    estimator: "Estimator",
    X: Features | Effects,
    feature: str | int | None = None,
    output: Hashable = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The mean prediction over the rows of `X`, as one feature varies.

    A rug shows where its values lie. Each tick is the mean of five rows or more.

    Args:
        X: The rows, or the `curves` that `analyse` gives. Those add the estimate of the curve
            in the population, which is not shrunk, with its 95% confidence band.
        feature: A name, or a position in `X`. By default the most important.
        output: A class, or a target's name or position. By default the second of two classes,
            or else all, up to the eight that vary most. Several targets have no common unit, so
            together they are centred and drawn in standard deviations of their predictions.
    """
    effects = Effects.of(estimator, X)
    if feature is None and not effects.names:
        return canvas.blank(canvas.axes(ax), canvas.NO_FEATURES)
    name = effects.ranked[0] if feature is None else effects.name(feature)
    outputs, grid = _outputs(effects, output), effects.grid(name)
    means = effects.mean([name], [grid])
    if len(outputs) > 1 and not effects.measures.outputs_share_a_unit:
        means = (means - effects.predict(effects.rows).mean(axis=0)) / effects.spread()
    ax, labels = canvas.axes(ax), canvas.labels(estimator.output_names_)
    curves = [(means[:, output], labels[output]) for output in outputs]
    lines = _draw(ax, effects, name, grid, curves, canvas.COLOURS)
    if len(lines) > 1:
        canvas.legend(ax, lines)
    elif effects.estimates and (band := effects.estimates.curve(name, grid, outputs[0])):
        _draw_band(ax, lines[0], band)
    ax.set_ylabel(_quantity(estimator, outputs))
    return ax


def pair_dependence(
    estimator: "Estimator",
    X: Features | Effects,
    pair: Sequence[str | int] | None = None,
    output: Hashable = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The partial dependence on one feature, at a low, a middle and a high value of another.

    Lines that are not parallel show an interaction. A second feature with few values, or with
    categories, gets a line for each.

    Args:
        pair: Two names, or positions in `X`. By default `strongest_pair`.
        output: As in `partial_dependence`. By default the one in which the pair interacts most.
    """
    effects = Effects.of(estimator, X)
    if pair is None:
        pair = strongest_pair(estimator, effects)
        if pair is None:
            return canvas.blank(canvas.axes(ax), "The model uses fewer than two features.")
        # Curves are easier to read along the feature with more values.
        pair = sorted(pair, key=lambda name: -len(effects.grid(name)))
    if isinstance(pair, str) or len(names := list(dict.fromkeys(map(effects.name, pair)))) != 2:
        raise ValueError(f"`pair` must be two different features. Received: pair={pair!r}")
    first, second = names
    grid, levels = effects.grid(first), effects.grid(second, len(canvas.COLOURS))
    categories = estimator.categories_.get(second)
    if categories is None and len(levels) > len(_LOW_TO_HIGH):
        levels = np.unique(effects.typical(second, _LOW_TO_HIGH))
        levels = levels if len(levels) > 1 else effects.grid(second)[[0, -1]]
    outputs = _outputs(effects, output)
    units = 1 if effects.measures.outputs_share_a_unit else effects.spread() ** 2
    shown = max(outputs, key=(effects.interaction(names) / units).__getitem__)
    means = effects.mean(names, [grid, levels])[..., shown]
    labels = [categories[int(level)] for level in levels] if categories else _numbers(levels)
    curves = list(zip(means.T, canvas.labels(labels), strict=True))
    ordered = categories is None and len(levels) == len(_LOW_TO_HIGH)
    ax = canvas.axes(ax)
    lines = _draw(
        ax, effects, first, grid, curves, canvas.LOW_TO_HIGH if ordered else canvas.COLOURS
    )
    title = canvas.label(second) + _shown_of(levels, categories)
    canvas.legend(ax, lines, title=title, title_fontsize="small")
    ax.set_ylabel(_quantity(estimator, [shown]))
    return ax


def survival_curves(
    estimator: "Estimator",
    X: Features | Effects,
    *,
    stratum: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """The predicted survival of the rows of `X` at the 10th, 50th and 90th percentile of risk.

    With competing risks it is the cumulative incidence of the event, and the rows are ranked by
    that at the middle one of the training times.

    Args:
        stratum: For a model with strata, the one whose baseline is drawn. By default the one with
            the most distinct times.
    """
    if not hasattr(estimator, "predict_survival"):
        raise TypeError(f"Survival curves need a SpinnCox. Received: {type(estimator).__name__}")
    effects = Effects.of(estimator, X)
    if stratum is None and estimator.strata_:
        stratum = estimator.cumulative_hazard_.groupby("stratum").size().idxmax()
    risks, competes = effects.predict(effects.values), estimator.n_outputs_ > 1
    ranked_by = risks[:, 0]
    if competes:
        known = estimator.survival_of(risks[:1], strata=stratum).dropna(axis=1).columns
        ranked_by = estimator.incidence_of(risks, np.median(known), stratum).iloc[:, 0].to_numpy()
    risks = risks[np.argsort(ranked_by)[np.round(_LOW_TO_HIGH * (len(risks) - 1)).astype(int)]]
    curves_of = estimator.incidence_of if competes else estimator.survival_of
    curves = curves_of(risks, strata=stratum).dropna(axis=1)
    times = np.append(0, curves.columns.to_numpy(float))
    labels = ("Low risk (10th percentile)", "Median risk", "High risk (90th percentile)")
    styles = zip(labels, canvas.LOW_TO_HIGH, strict=True)
    ax, lines = canvas.axes(ax), []
    for curve, (label, colour) in zip(
        curves.to_numpy(), styles if effects.names else [("Every row", canvas.BLUE)], strict=False
    ):
        curve = np.append(0 if competes else 1, curve)
        lines += ax.step(times, curve, where="post", color=colour, label=label)
    title = None if stratum is None else f"Stratum {canvas.label(stratum)}"
    canvas.legend(ax, lines, title=title, title_fontsize="small")
    ax.set(xlabel="Time", ylabel="Probability of no event yet", xlim=(0, None))
    ax.set_ylim(0, None if competes else 1.02)
    if competes:
        ax.set_ylabel(f"Probability of {canvas.label(estimator.output_names_[0], 16)}")
    return ax


def _draw(
    ax: Axes,
    effects: Effects,
    name: str,
    grid: np.ndarray,
    curves: list[tuple[np.ndarray, str]],
    colours: tuple[str, ...],
) -> list[Line2D]:
    categories = effects.estimator.categories_.get(name)
    places = grid if categories is None else np.arange(len(grid))
    style: dict[str, Any] = {"marker": "o"} if categories or len(grid) < 8 else {}
    if categories:
        # Nothing lies between categories: dots only keep the curves apart.
        style |= {"linestyle": ":" if len(curves) > 1 else "none", "linewidth": 1}
    lines = [
        ax.plot(places, curve, color=colour, label=label, **style)[0]
        for (curve, label), colour in zip(curves, colours, strict=False)
    ]
    title = canvas.label(effects.axis_name(name), 38)
    if categories:
        slanted = sum(canvas.width(str(categories[int(code)])) + 2 for code in grid) > 30
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ticks = canvas.labels([categories[int(code)] for code in grid], 14 if slanted else 26)
        ax.set_xticks(places, ticks, **(slant if slanted else {}))
        ax.set_xlim(-0.5, len(grid) - 0.5)
        title += _shown_of(grid, categories)
    else:
        means = pooled(effects.seen(name))
        rug = np.unique(means[(means >= grid[0]) & (means <= grid[-1])][:: len(means) // _RUG + 1])
        marks: dict[str, Any] = {"color": canvas.GREY, "markersize": 9, "markeredgewidth": 0.6}
        ax.plot(rug, 0 * rug, "|", transform=ax.get_xaxis_transform(), **marks)
        if len(grid) <= 3:
            ax.set_xticks(grid)
    ax.margins(y=0.1)
    ax.set_xlabel(title)
    return lines


def _draw_band(ax: Axes, model: Line2D, band: Interval) -> None:
    places = model.get_xdata()
    style: dict[str, Any] = {"color": canvas.GREY, "label": "Estimate, with 95% band"}
    if model.get_marker() == "o":
        ax.vlines(places, band.low, band.high, color=canvas.GREY, alpha=0.3, linewidth=9)
        style |= {"linestyle": "none", "marker": "_"}
    else:
        ax.fill_between(places, band.low, band.high, color=canvas.GREY, alpha=0.2, linewidth=0)
        style |= {"linestyle": "--"}
    model.set_label("Model")
    canvas.legend(ax, [model, *ax.plot(places, band.estimate, zorder=1, **style)])


def _outputs(effects: Effects, output: Hashable) -> list[int]:
    """The columns of the predictor's output to draw."""
    names = effects.estimator.output_names_
    are_classes = effects.estimator.family.target.holds_labels
    output = effects.case if output is None else output
    if output is None and are_classes and len(names) == 2:
        # The first class is the mirror of the second.
        return [1]
    if output is None:
        spread = effects.spread()
        varied = sorted(range(len(names)), key=lambda each: -spread[each])
        return sorted(varied[: len(canvas.COLOURS)])
    if output in names:
        return [names.index(output)]
    # A label that is a number must not be taken for a position.
    if not are_classes and isinstance(output, Integral) and output in range(len(names)):
        return [int(output)]
    raise ValueError(f"`output` must be one of {names}. Received: output={output!r}")


def _quantity(estimator: "Estimator", outputs: list[int]) -> str:
    titles = AXIS_TITLES[estimator.outcome_]
    if len(outputs) > 1:
        return titles.several_outputs
    return titles.one_output.format(canvas.label(estimator.output_names_[outputs[0]], 16))


def _numbers(values: np.ndarray) -> list[str]:
    """With the digits that tell them apart, as for years."""
    rounded = ([canvas.number(value, digits) for value in values] for digits in range(3, 13))
    return max(rounded, key=lambda texts: len(set(texts)))


def _shown_of(shown: np.ndarray, categories: list[str] | None) -> str:
    if categories is None or len(shown) >= len(categories):
        return ""
    return f" ({len(shown)} of {len(categories)})"
