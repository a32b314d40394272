"""How far each feature moves the predictions of the rows."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from spinn_keras._utils import arguments
from spinn_keras._utils.types import Features
from spinn_keras.analysis.effects import Effects
from spinn_keras.core.curves import SHORTEST_RUN
from spinn_keras.export.shapley import shapley as shapley_of
from spinn_keras.plots import canvas
from spinn_keras.plots.wording import AXIS_TITLES

if TYPE_CHECKING:
    from spinn_keras.fitting.estimator import Estimator
_COLOURS = dict(zip(("Low value", "Middle", "High value"), canvas.LOW_TO_HIGH, strict=True))
_COLOURS["Label"] = canvas.COLOURS[2]


def shapley(
    estimator: "Estimator",
    X: Features | Effects,
    output: Hashable = None,
    top: int = 12,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The Shapley values of the `top` features, in up to 200 rows of `X`.

    A dot is the mean of five rows with neighbouring values, so the plot shows no one row.

    Args:
        output: With several, a class or a target. By default the case or the event of
            interest, and otherwise the one that varies most.
    """
    effects, ax = Effects.of(estimator, X), canvas.axes(ax)
    if not effects.names:
        return canvas.blank(ax, canvas.NO_FEATURES)
    values, outputs = shapley_of(estimator.predictor_, effects.rows).values, estimator.output_names_
    if output is None:
        widest = estimator.explained_names_[values.sum(axis=1).std(axis=0).argmax()]
        output = effects.case if effects.case in outputs else widest
    if output not in outputs:
        arguments.refuse("output", f"one of {outputs}", output)
    if values.shape[2] < len(outputs):
        # The log odds of the first of two classes mirror those of the second.
        values = values * [-1, 1]
    table = pd.DataFrame(values[..., outputs.index(output)], columns=effects.names)
    names = table.abs().mean().nlargest(arguments.count("top", top)).index
    dots = pd.concat(_dots(effects, name, table[name], row) for row, name in enumerate(names))
    marks = [
        ax.plot(own["shapley"], own["height"], "o", color=colour, markersize=3, label=kind)[0]
        for kind, colour in _COLOURS.items()
        if len(own := dots[dots["kind"] == kind])
    ]
    canvas.legend(ax, marks)
    ax.axvline(0, color=canvas.FAINT, linewidth=1, zorder=0)
    ax.set_yticks(range(len(names)), canvas.labels(names))
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_ylabel(canvas.top_of(len(names), len(effects.names), "features"))
    titles = AXIS_TITLES[estimator.outcome_]
    is_centred = estimator.family.target.holds_labels and len(outputs) > 2
    title = titles.centred_shapley if is_centred else titles.shapley
    ax.set_xlabel(title.format(canvas.label(output, 16)))
    return ax


def _dots(effects: Effects, name: str, values: pd.Series, row: int) -> pd.DataFrame:
    feature = pd.Series(effects.rows[:, effects.names.index(name)]).dropna().sort_values()
    rows = pd.DataFrame({"shapley": values[feature.index], "rank": feature.rank(pct=True)})
    dots = rows.groupby(np.arange(len(rows)) * (len(rows) // SHORTEST_RUN) // max(len(rows), 1))
    means = dots.mean() if len(rows) >= SHORTEST_RUN else rows[:0]
    low, high = np.sort(np.append(means["rank"], [0.5]))[[0, -1]]
    thirds = np.digitize(means["rank"], np.linspace(low, high, 4)[1:3])
    kinds = "Label" if name in effects.estimator.categories_ else np.array(list(_COLOURS))[thirds]
    return means.assign(kind=kinds, height=row + 0.25 * np.sin(2.4 * np.arange(len(means))))
