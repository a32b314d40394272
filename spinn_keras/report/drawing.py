"""From a plot on axes to an image in the page, without pyplot or a layout pass."""

import base64
import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from spinn_keras.plots import canvas

# In inches. One column of the page, and about the width of a phone.
_WIDTH, _LETTER, _ROW = 4.0, 0.068, 0.2
_LEAST_PLOT = 2.0
_STYLE: dict[Any, Any] = {
    # Text stays text, so the browser's fonts draw the scripts that Matplotlib's lack.
    "svg.fonttype": "none",
    "svg.hashsalt": "spinn",
    "text.parse_math": False,
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": canvas.GREY,
    "axes.labelcolor": canvas.INK,
    "axes.formatter.limits": (-3, 6),
    # A title's place is otherwise found by measuring everything else.
    "axes.titley": 1.0,
    "lines.linewidth": 1.8,
    **{f"{axis}tick.color": canvas.GREY for axis in "xy"},
    **{f"{axis}tick.labelcolor": canvas.INK for axis in "xy"},
}
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Picture:
    """A plot, ready for the page.

    Attributes:
        source: The SVG image, as a data URI.
        key: The label, colour and kind of mark of each entry of the legend. The page sets it as
            text, where it can wrap and covers no data.
        file: For a figure of a paper, the SVG with its legend in it.
    """

    source: str
    alt: str
    key: tuple[tuple[str, str, str], ...]
    key_title: str
    file: bytes = field(default=b"", repr=False)


@contextmanager
def style() -> Iterator[None]:
    """The report's look, whatever the user's own Matplotlib settings are."""
    with _ONE_AT_A_TIME, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


def new_axes() -> Axes:
    ax = Figure(dpi=72).add_axes((0, 0, 1, 1))
    # Ticks are most of what a plot costs.
    ax.locator_params("x", nbins=4)
    ax.locator_params("y", nbins=5)
    return ax


def picture(ax: Axes, alt: str, named_rows: bool = False, for_paper: bool = False) -> Picture:
    """Sizes the figure from the lengths of its labels, and renders it."""
    left, right, bottom, top, height = (
        0.72,
        0.15,
        0.5,
        0.17,
        2.4 if ax.get_legend() and for_paper else 1.85,
    )
    if named_rows and ax.axison:
        names = _fixed_labels(ax.yaxis)
        left = 0.18 + max(map(_inches, names)) + 0.2 * bool(ax.get_ylabel())
        right = 0.95 if ax.child_axes else 0.25
        height = _ROW * max(len(names), 5)
    if ax.xaxis.majorTicks[0].label1.get_rotation():
        bottom += 0.6 * max(map(_inches, _fixed_labels(ax.xaxis)))
    if not len(ax.get_xticks()):
        bottom -= 0.18
    # Long names widen the figure, and do not squeeze the plot.
    width, total = max(_WIDTH, left + right + _LEAST_PLOT), bottom + height + top
    figure = ax.figure
    assert isinstance(figure, Figure)
    figure.set_size_inches(width, total)
    ax.set_position((left / width, bottom / total, 1 - (left + right) / width, height / total))
    middle = ax.get_position().intervaly.mean()
    ax.yaxis.set_label_coords(0.17 / width, middle, figure.transFigure)
    for scale in ax.child_axes:
        scale.yaxis.set_label_coords(1 - 0.17 / width, middle, figure.transFigure)
    ax.xaxis.set_label_coords(ax.get_position().intervalx.mean(), 0.24 / total, figure.transFigure)
    file = _svg(figure) if for_paper else b""
    key, key_title = _take_legend(ax)
    svg = file if file and not key else _svg(figure)
    source = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
    return Picture(source, alt, key, key_title, file)


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(svg, format="svg", dpi=200, metadata=unsigned)
    return svg.getvalue()


def _inches(text: str) -> float:
    """About how long `text` will be. Only the browser knows, since it picks the font."""
    return _LETTER * (canvas.width(text) + 0.4 * sum(c.isupper() or c in "mw%@" for c in text))


def _fixed_labels(axis: Axis) -> list[str]:
    return axis.get_major_formatter().format_ticks(axis.get_majorticklocs().tolist())


def _take_legend(ax: Axes) -> tuple[tuple[tuple[str, str, str], ...], str]:
    legend = ax.get_legend()
    if legend is None:
        return (), ""
    legend.remove()
    marks = {"None": "dot", "--": "dashed"}
    key = tuple(
        (text.get_text(), to_hex(line.get_color()), marks.get(str(line.get_linestyle()), "solid"))
        for text, line in zip(legend.get_texts(), legend.get_lines(), strict=True)
    )
    return key, legend.get_title().get_text()
