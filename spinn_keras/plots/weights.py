"""The weights of the first layer."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from spinn_keras.analysis import fitted
from spinn_keras.plots import canvas

if TYPE_CHECKING:
    import keras

    from spinn_keras.fitting.estimator import Estimator
# Grey in the middle, since white is kept for exact zeros.
_SIGNS = LinearSegmentedColormap.from_list("signs", [canvas.BLUE, canvas.FAINT, canvas.ORANGE])
_MOST_QUANTILES = 500
_UNITS_A_COLUMN = 20


def first_layer(estimator: "Estimator", *, top: int = 20, ax: Axes | None = None) -> Axes:
    """A map of the weights from the `top` inputs to the hidden units and the direct path.

    Zeros are blank, and units that are not in use are left out.
    """
    fitted.check_on_path(estimator)
    table, ax = fitted.recorded(estimator, "first_layer_"), canvas.axes(ax)
    if not table.to_numpy().any():
        return canvas.blank(ax, canvas.NO_FEATURES)
    ranks = fitted.ranking(estimator).index.get_indexer(table.index.get_level_values("feature"))
    alive = _columns(estimator, np.flatnonzero(table.any()))
    shown = table.iloc[np.argsort(ranks, kind="stable")[:top], alive]
    values = _on_one_scale(shown.to_numpy(), alive < _width(estimator))
    weights, reach = np.ma.masked_equal(values, 0), np.abs(values).max()
    image = ax.imshow(
        weights, _SIGNS, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    n_rows, n_units = shown.shape
    ax.hlines(np.arange(0.5, n_rows - 1), -0.5, n_units - 0.5, color="white", linewidth=1)
    edges = np.flatnonzero(np.diff(alive)) + 0.5
    ax.vlines(edges, -0.5, n_rows - 0.5, "white", lw=min(1, 16 / n_units))
    ax.set_yticks(range(n_rows), canvas.labels(shown.index.get_level_values("input")))
    ax.set_ylabel(canvas.top_of(n_rows, len(table), "inputs"))
    _name_columns(ax, estimator, alive)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    # An inset leaves the axes, and the rest of the caller's figure, where they are.
    scale = ax.inset_axes((1.04, 0, 0.04, 1))
    bar = ax.figure.colorbar(image, cax=scale)
    bar.set_ticks([-reach, 0, reach], labels=[canvas.number(x, 2) for x in (-reach, 0, reach)])
    bar.set_label("Weight per SD")
    scale.spines[:].set_visible(False)
    return ax


def _width(estimator: "Estimator") -> int:
    """The columns of `first_layer_` that are hidden units. Then comes one for each output."""
    weights = estimator.predictor_.weights
    return len(weights[1]) if len(weights) > 2 else 0


def _columns(estimator: "Estimator", alive: np.ndarray) -> np.ndarray:
    """Beside many units, those of the direct path are repeated, so that they can be seen."""
    is_unit = alive < _width(estimator)
    return np.repeat(alive, np.where(is_unit, 1, 1 + is_unit.sum() // _UNITS_A_COLUMN))


def _on_one_scale(values: np.ndarray, is_unit: np.ndarray) -> np.ndarray:
    """The direct path is in the output's units, and could wash out the hidden units' colours."""
    hidden, direct = (np.abs(values[:, own]).max(initial=0) for own in (is_unit, ~is_unit))
    if not (hidden and direct):
        return values
    return values * np.where(is_unit, 1, hidden / direct)


def _name_columns(ax: Axes, estimator: "Estimator", shown: np.ndarray) -> None:
    width = _width(estimator)
    n_units, outputs = int(np.sum(shown < width)), shown[shown >= width] - width
    if not n_units:
        ax.set_xticks(range(len(shown)), canvas.labels(np.array(estimator.output_names_)[outputs]))
        ax.set_xlabel("Direct path to each output (no hidden units)")
        return
    label = f"Hidden units ({n_units} of {width} in use)"
    if len(outputs):
        ax.axvline(n_units - 0.5, color=canvas.INK, linewidth=1)
        label += "; direct path, rescaled"
    ax.set(xticks=[], xlabel=label)


def weight_distribution(
    source: "Estimator | keras.Layer", kind: str = "quantiles", *, ax: Axes | None = None
) -> Axes:
    """The nonzero weights of a first layer, against a Gaussian of their mean and variance.

    Args:
        source: A fitted estimator, a Keras layer, or a Keras model, whose first kernel is taken.
        kind: `"quantiles"` for a Q-Q plot, or `"density"` for a histogram.
    """
    if kind not in ("quantiles", "density"):
        raise ValueError(f'`kind` must be "quantiles" or "density". Received: kind={kind!r}')
    kernel, ax = _kernel(source), canvas.axes(ax)
    weights = kernel[kernel != 0].astype(float)
    if not len(weights) or weights.min() == weights.max():
        return canvas.blank(ax, "Too few distinct weights for a distribution.")
    gaussian, label = NormalDist(weights.mean(), weights.std()), f"{len(weights):,} nonzero weights"
    reference: dict[str, Any] = {"color": canvas.ORANGE, "linewidth": 1.2, "label": "Gaussian"}
    if kind == "quantiles":
        ranks = _ranks(len(weights))
        expected = np.array([gaussian.inv_cdf((rank + 0.5) / len(weights)) for rank in ranks])
        found = np.sort(weights)[ranks]
        lines = ax.plot(expected, found, ".", color=canvas.BLUE, label=label, zorder=3)
        lines += ax.plot(expected[[0, -1]], expected[[0, -1]], **reference)
        ax.set(xlabel="Gaussian quantile", ylabel="Weight")
    else:
        bins = int(np.clip(np.sqrt(len(weights)), 5, 80))
        heights, edges = np.histogram(weights, bins, density=True)
        outline = np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1)
        lines = ax.plot(*outline, color=canvas.BLUE, label=label)
        reach = gaussian.mean + np.array([-3, 3]) * gaussian.stdev
        x = np.linspace(min(edges[0], reach[0]), max(edges[-1], reach[1]), 200)
        lines += ax.plot(x, [gaussian.pdf(each) for each in x], **reference)
        ax.set(xlabel="Weight", ylabel="Density", ylim=(0, None))
    canvas.legend(ax, lines, loc="upper left")
    return ax


def _ranks(count: int) -> np.ndarray:
    """All ranks, or of many, some that lie evenly along the plot and reach into both tails."""
    if count <= _MOST_QUANTILES:
        return np.arange(count)
    reach = -NormalDist().inv_cdf(0.5 / count)
    shares = [NormalDist().cdf(z) for z in np.linspace(-reach, reach, _MOST_QUANTILES)]
    return np.unique((np.array(shares) * count).astype(int))


def _kernel(source: "Estimator | keras.Layer") -> np.ndarray:
    if hasattr(source, "get_feature_names_out"):
        return fitted.recorded(source, "first_layer_").to_numpy()
    for weight in getattr(source, "weights", ()):
        # A fitted estimator's `model_` may first make ranked copies of its inputs.
        if weight.name == "kernel" and not weight.path.endswith(
            ("_ramps/kernel", "_copies/kernel")
        ):
            return np.asarray(weight.numpy())
    raise ValueError(
        "`source` must be a fitted estimator, or a built Keras model or layer with a kernel. "
        f"Received: source={source!r}"
    )
