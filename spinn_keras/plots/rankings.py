"""Which features matter, as bars."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes

from spinn_keras.analysis import fitted
from spinn_keras.plots import canvas

if TYPE_CHECKING:
    from spinn_keras.analysis.stability import Stability
    from spinn_keras.fitting.estimator import Estimator


def importances(estimator: "Estimator", *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The importance of the `top` features. Kept covariates follow in grey, ranked apart."""
    shares, ax = fitted.ranking(estimator), canvas.axes(ax)
    if shares.empty:
        return canvas.blank(ax, canvas.NO_FEATURES)
    kept = set(estimator.kept_features_)
    _bars(ax, shares, top, faded=kept, suffix=" (kept)")
    ax.set_xlabel("Share of importance")
    return ax


def stability(stability: "Stability", *, top: int = 20, ax: Axes | None = None) -> Axes:
    """How often the `top` features or their stand-ins were chosen. Unstable ones follow in grey."""
    frequencies, ax = stability.pooled, canvas.axes(ax)
    if not frequencies.any():
        return canvas.blank(ax, "No subsample selected a feature.")
    is_stable = frequencies.index.isin(stability.selected)
    # Under `fdr` a stable feature need not be among the most frequent, and must not be cut off.
    frequencies = pd.concat([frequencies[is_stable], frequencies[~is_stable]])
    unstable = set(frequencies.index).difference(stability.selected)
    _bars(ax, frequencies, min(top, (frequencies > 0).sum()), faded=unstable)
    if stability.has_threshold:
        meaning = "Threshold," if stability.fdr is None else "Tested from"
        label = f"{meaning} {stability.threshold:.0%}"
        line = ax.axvline(stability.threshold, color=canvas.ORANGE, ls="--", lw=1.2, label=label)
        canvas.legend(ax, [line], loc="lower right")
    ax.set(xlabel="Selection frequency", xlim=(0, 1), xticks=[0, 0.5, 1])
    return ax


def _bars(ax: Axes, shares: pd.Series, top: int, faded: set[str], suffix: str = "") -> None:
    shown = shares.iloc[:top]
    places = range(len(shown))
    colours = [canvas.FAINT if name in faded else canvas.BLUE for name in shown.index]
    ax.barh(places, shown.to_numpy(), height=0.7, color=colours)
    labels = zip(shown.index, canvas.labels(shown.index), strict=True)
    ax.set_yticks(places, [label + suffix * (name in faded) for name, label in labels])
    ax.tick_params(axis="y", length=0)
    # Room for four, so that a lone bar is no slab.
    ax.set_ylim(max(len(shown), 4) - 0.4, -0.6)
    ax.set_ylabel(canvas.top_of(len(shown), len(shares), "features"))
    ax.locator_params(axis="x", nbins=4, steps=[1, 2, 2.5, 5, 10])
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
